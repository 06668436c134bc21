// A warp's two staging buffers, as the tile epilogues use them. If there is an input, TMA loads it into the second and
// stores from the first. Otherwise stores take turns in both.
#pragma once

#include "../support/barriers.cuh"
#include "subtile.cuh"

namespace gemm::detail {

template <class P, TileForm form> class TileBuffers {
  using Arguments = TileEpilogue<form>;
  static constexpr int buffer_bytes = Arguments::buffer_bytes(P::plan);
  static constexpr int half_bytes = buffer_bytes / Arguments::halves;

public:
  GEMM_DEVICE TileBuffers(const Arguments& arguments, int warp_index) : arguments_(arguments), warp_(warp_index) {
    if (ptx::elect()) {
      loaded().init(1);
      ptx::fence_barrier_init();
      ptx::fence_async_proxy();
      if (warp_index == 0 && arguments.d.by_tma) ptx::prefetch_map(arguments.outputs[0]);
    }
    __syncwarp();
  }

  [[nodiscard]] GEMM_DEVICE bool loads() const {
    return form == TileForm::gated_gradient || (form == TileForm::single && arguments_.loads);
  }

  // Starts to load the input's subtile at `at`, over the last one. TMA fills what lies beyond the edge with zeros.
  GEMM_DEVICE void request(Position at) {
    ptx::fence_async_proxy(); // the reads of the last one must be over
    __syncwarp();
    is_pending_ = true;
    if (!ptx::elect()) return;
    loaded().arrive_expecting(Arguments::halves * 16 * arguments_.width * arguments_.d.element_bytes);
#pragma unroll
    for (int half = 0; half < Arguments::halves; ++half)
      ptx::tma_load(ptx::shared_address(input(half)), arguments_.inputs[half], input_box(at), loaded(), 0,
                    ptx::evict_normal);
  }

  // Into L2.
  GEMM_DEVICE void prefetch(Position at) const {
    if (!ptx::elect()) return;
#pragma unroll
    for (int half = 0; half < Arguments::halves; ++half) ptx::tma_prefetch(arguments_.inputs[half], input_box(at));
  }

  GEMM_DEVICE void wait_for_input() {
    if (!is_pending_) return;
    loaded().wait(phase_);
    phase_ ^= 1;
    is_pending_ = false;
  }

  [[nodiscard]] GEMM_DEVICE char* input(int half) const { return buffer(1) + half * half_bytes; }

  // Waits until no earlier store is still reading the output buffer.
  GEMM_DEVICE void acquire() {
    if (loads()) {
      ptx::wait_for_tma_reads<0>();
    } else {
      turn_ ^= 1;
      ptx::wait_for_tma_reads<1>();
    }
    __syncwarp();
  }

  [[nodiscard]] GEMM_DEVICE char* output(int half) const { return buffer(turn_) + half * half_bytes; }

  // Stores each half of the output buffer at `at` of a tensor, from `maps` on.
  GEMM_DEVICE void send(const TensorMap* maps, Position at) const {
    ptx::fence_async_proxy();
    __syncwarp();
    if (ptx::elect()) {
#pragma unroll
      for (int half = 0; half < Arguments::halves; ++half)
        ptx::tma_store(maps[half], {at.column, at.row, at.batch}, output(half));
    }
    ptx::commit_tma_stores();
  }

  // Shared memory must outlive the copies into it and out of it.
  GEMM_DEVICE void close() {
    wait_for_input();
    ptx::wait_for_tma_reads<0>();
  }

private:
  const Arguments& arguments_;
  int warp_;
  int turn_ = 0;
  int phase_ = 0;
  bool is_pending_ = false;

  [[nodiscard]] GEMM_DEVICE ptx::Mbarrier loaded() const { return Barriers<P>::of_epilogue(warp_, 0); }

  [[nodiscard]] GEMM_DEVICE char* buffer(int index) const {
    return shared_memory() + P::plan.shared.staging_offset + (2 * warp_ + index) * buffer_bytes;
  }

  [[nodiscard]] GEMM_DEVICE Box input_box(Position at) const {
    return {at.column, at.row, arguments_.input_batched ? at.batch : 0};
  }
};

} // namespace gemm::detail
