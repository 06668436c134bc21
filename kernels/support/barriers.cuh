// Who owns which of a Hopper block's barriers in shared memory.
#pragma once

#include "../ptx/sync.cuh"
#include "policy.cuh"

namespace gemm::detail {

template <class P> class Barriers {
public:
  static GEMM_DEVICE ptx::Mbarrier full(int stage) { return at(stage); }
  static GEMM_DEVICE ptx::Mbarrier empty(int stage) { return at(max_stages + stage); }
  static GEMM_DEVICE ptx::Mbarrier turn(int consumer) { return at(2 * max_stages + consumer); }
  static GEMM_DEVICE ptx::Mbarrier of_scheduler(int warp_index) { return at(2 * max_stages + 2 + warp_index); }
  static GEMM_DEVICE ptx::Mbarrier of_epilogue(int warp_index, int buffer) {
    static_assert(8 * (2 * max_stages + 2 + 3 * hopper_consumer_warps) <= used_barrier_bytes);
    return of_scheduler(hopper_consumer_warps + 2 * warp_index + buffer);
  }

  // By every warp of the block: until the pipeline's barriers exist in all `blocks` of its worker.
  static GEMM_DEVICE void wait_until_initialised(int blocks) {
    if (blocks > 1) ptx::sync_cluster();
    else ptx::sync_threads(1, P::plan.threads);
  }

private:
  static GEMM_DEVICE ptx::Mbarrier at(int index) {
    return {ptx::shared_address(shared_memory()) + P::plan.shared.barrier_offset + 8 * index};
  }
};

} // namespace gemm::detail
