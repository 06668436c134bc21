// The producer warpgroup of a kernel that gathers A's rows. TMA would need an instruction for each row, so two warps
// copy them by cp.async: the one that would load A by TMA, and the spare one. They copy any block scales too.
#pragma once

#include "scale_copy.cuh"
#include "tma_producer.cuh"

namespace gemm::detail {

GEMM_DEVICE int producers(const GatheringLoads& arguments) {
  return arguments.entry_count - 1 + 32 * GatheringLoads::warps;
}

// Copies a warp's half of a tile's rows. Lane l holds the indices of rows l, l + 32, ..., and shuffles bring each to
// the lanes that copy its row. The rows past the group's end feed only results that are never stored.
template <class P> class RowGatherer {
  static constexpr TileLayout shape = tile_layout(P::plan, Side::a, true);
  static constexpr int rows = P::plan.tile.m / GatheringLoads::warps;
  static constexpr int lanes_on_row = shape.row_bytes / 16;
  static constexpr int rows_in_pass = 32 / lanes_on_row;
  static constexpr int element_bytes = bytes(P::plan.a.type);

public:
  GEMM_DEVICE RowGatherer(const GatheringLoads& arguments, const Job& job, int half)
      : a_(arguments.a), from_(arguments.a.matrices[0] + first_byte()), k_left_(arguments.k),
        rows_left_(job.group.end - job.origin.row - half * rows), first_line_(half * rows + lane() / lanes_on_row) {
#pragma unroll
    for (int i = 0; i < rows / 32; ++i) {
      indices_[i] = 32 * i + lane() < rows_left_ ? arguments.rows[job.origin.row + half * rows + 32 * i + lane()] : 0;
      is_plain_ = is_plain_ && __all_sync(~0U, indices_[i] >= 0);
    }
  }

  // Each call takes the next k-tile. A lone warp is slow, so the usual one has only three instructions for each copy.
  GEMM_DEVICE void start(char* stage) {
    if (is_plain_ && k_left_ >= P::plan.tile.k) {
      for_each_chunk(stage, [&](char* to, int index, int byte) {
        ptx::cp_async<16>(
            to, from_ + std::uint64_t{static_cast<unsigned>(index)} * static_cast<unsigned>(a_.pitch_bytes) + byte);
      });
    } else {
      const int bytes_left = min(k_left_, P::plan.tile.k) * element_bytes - first_byte();
      for_each_chunk(stage, [&](char* to, int index, int byte) {
        const int present = index < 0 ? 0 : max(min(bytes_left - byte, 16), 0);
        ptx::cp_async<16>(to, present > 0 ? from_ + index * a_.pitch_bytes + byte : a_.somewhere(), present);
      });
    }
    from_ += P::plan.tile.k * element_bytes;
    k_left_ -= P::plan.tile.k;
  }

private:
  const Input& a_;
  const char* from_;
  int k_left_;
  int rows_left_;
  int first_line_;
  int indices_[rows / 32];
  bool is_plain_ = a_.pitch_bytes <= UINT32_MAX; // and no row is zeros

  static GEMM_DEVICE int first_byte() { return lane() % lanes_on_row * 16; }

  // Calls `copy(to, index, byte)`, where `byte` counts from the lane's first chunk of a row.
  template <class Copy> GEMM_DEVICE void for_each_chunk(char* stage, Copy&& copy) const {
    constexpr TileLayout layout = shape;
#pragma unroll
    for (int row = 0; row < rows; row += rows_in_pass) {
      if ((row == 16 || row % 32 == 0) && row >= rows_left_) break;
      const int index = __shfl_sync(~0U, indices_[row / 32], row % 32 + lane() / lanes_on_row);
      // The swizzle repeats every 8 lines, so most of the offset is an immediate.
      char* to = stage + layout.offset(first_line_ + row % 8, first_byte()) + row / 8 * 8 * layout.row_bytes;
#pragma unroll
      for (int atom = 0; atom < layout.atoms(); ++atom)
        copy(to + atom * layout.atom_bytes(), index, atom * layout.row_bytes);
    }
  }
};

template <class P, class Jobs, class Scheduler, std::derived_from<GatheringLoads> Arguments>
GEMM_DEVICE void produce(const Arguments& arguments, const Scheduler& scheduler, int warp_index) {
  if (warp_index != 0 && warp_index != TmaLoads::max_entries)
    return produce<P, Jobs>(static_cast<const TmaLoads&>(arguments), scheduler, warp_index);
  if (warp_index == 0) ptx::prefetch_map(arguments.maps[1].inner);
  Barriers<P>::wait_until_initialised(place_of_block(scheduler).blocks);
  ptx::wait_for_previous_kernel();
  Pipeline<P> pipeline(arguments);
  Jobs jobs(scheduler);
#pragma unroll 1
  for (int step = 0; const Job job = jobs.at(place_of_block(scheduler), step); ++step) {
    RowGatherer<P> gatherer(arguments, job, warp_index == 0 ? 0 : 1);
    ScaleCopy<P, Arguments, 32 * GatheringLoads::warps> scales(arguments, job, (warp_index == 0 ? 0 : 32) + lane());
#pragma unroll 1
    for (int left = job.k_tiles(); left > 0; --left, pipeline.advance()) {
      pipeline.wait_until_empty();
      gatherer.start(pipeline.stage());
      scales.start(pipeline.index());
      pipeline.full().arrive_after_cp_async();
    }
  }
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
