// How the direct kernels move a tile between global and shared memory: see Runs.
#pragma once

#include "../../modules/core/contract/direct.hpp"
#include "../ptx/copy.cuh"

namespace gemm::detail {

class TileOfRuns {
public:
  // The tile at `at`, as far as it lies inside its matrix.
  GEMM_DEVICE TileOfRuns(const Runs& runs, Position at, int rows, int columns, int batches)
      : r_(runs), first_batch_(at.batch), in_batch_(static_cast<unsigned>(at.row) * runs.row_stride +
                                                    static_cast<unsigned>(at.column) * runs.column_stride),
        run_(runs.element_bytes + runs.run_bytes.to(rows - 1, columns - 1, batches - 1)),
        last_line_(runs.runs.to(rows - 1, columns - 1, 0)), last_run_(last_line_ + (batches - 1) * runs.runs.batch) {}

  [[nodiscard]] GEMM_DEVICE char* element(int row, int column, int batch) const {
    return shared_memory() +
           (r_.offset + r_.shared.to(row, column, batch) + skew(start(r_.runs.batch == 0 ? 0 : batch)));
  }

  // It also reads what precedes a run in its first chunk, which always belongs to the same allocation.
  GEMM_DEVICE void start_loading() const {
    for_each_run([&](char* shared, const char* global, int lane) {
#if __CUDA_ARCH__ >= 800
      int byte = lane * 16 - skew(global);
#pragma unroll 1
      for (; byte <= run_ - 16; byte += 16 << r_.lanes_log2) ptx::cp_async<16>(shared + byte, global + byte);
      if (byte < run_) ptx::cp_async<16>(shared + byte, global + byte, run_ - byte);
#else
      copy(shared, global, skew(global), lane);
#endif
    });
  }

  static GEMM_DEVICE void finish_loading() {
#if __CUDA_ARCH__ >= 800
    ptx::commit_cp_async();
    ptx::wait_for_cp_async<0>();
#endif
    __syncthreads();
  }

  GEMM_DEVICE void store() const {
    for_each_run([&](const char* shared, char* global, int lane) {
      __builtin_assume(__isGlobal(global));
      copy(global, shared, skew(global), lane);
    });
  }

private:
  const Runs& r_;
  int first_batch_;
  Index in_batch_;
  int run_;
  int last_line_;
  int last_run_;

  [[nodiscard]] GEMM_DEVICE char* start(int batch) const {
    return const_cast<char*>(r_.matrices[first_batch_ + batch]) + in_batch_;
  }
  static GEMM_DEVICE int skew(const char* address) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % 16);
  }

  // A lane's share of a run: its whole chunks, and then the elements before and after them.
  GEMM_DEVICE void copy(char* to, const char* from, int skewed_by, int lane) const {
    const int head = min(-skewed_by & 15, run_);
    const int ends = head + ((run_ - head) & 15);
#pragma unroll 1
    for (int byte = head + lane * 16; byte <= run_ - 16; byte += 16 << r_.lanes_log2)
      *reinterpret_cast<Chunk*>(to + byte) = *reinterpret_cast<const Chunk*>(from + byte);
    const auto copy_ends = [&]<class Unit>(Unit) {
#pragma unroll 1
      for (int index = lane * int{sizeof(Unit)}; index < ends; index += int{sizeof(Unit)} << r_.lanes_log2) {
        const int byte = index < head ? index : index + run_ - ends;
        *reinterpret_cast<Unit*>(to + byte) = *reinterpret_cast<const Unit*>(from + byte);
      }
    };
    if (ends == 0) return;
    if (r_.element_bytes >= 4) copy_ends(std::uint32_t{});
    else if (r_.element_bytes == 2) copy_ends(std::uint16_t{});
    else copy_ends(std::uint8_t{});
  }

  // Calls `move(shared, global, lane)` with the start of each run that this thread has a share in.
  template <class Move> GEMM_DEVICE void for_each_run(Move&& move) const {
    const auto lane = static_cast<int>(threadIdx.x) & ((1 << r_.lanes_log2) - 1);
#pragma unroll 1
    for (auto run = static_cast<int>(threadIdx.x >> r_.lanes_log2); run <= last_run_;
         run += direct_threads >> r_.lanes_log2) {
      const int batch = run / r_.runs_in_batch;
      const int line = run % r_.runs_in_batch;
      char* const of_batch = start(batch);
      if (line <= last_line_)
        move(shared_memory() + (r_.offset + batch * r_.shared.batch + skew(of_batch) + line * r_.line_step),
             of_batch + static_cast<unsigned>(line) * r_.line_stride, lane);
    }
  }
};

} // namespace gemm::detail
