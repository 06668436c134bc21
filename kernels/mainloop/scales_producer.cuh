// The producer warpgroup of a kernel with block scales that TMA feeds. Its spare warp copies the scales.
#pragma once

#include "scale_copy.cuh"
#include "tma_producer.cuh"

namespace gemm::detail {

GEMM_DEVICE int producers(const WithScales<TmaLoads>& arguments) { return arguments.entry_count + 32; }

template <class P, class Jobs, class Scheduler>
GEMM_DEVICE void produce(const WithScales<TmaLoads>& arguments, const Scheduler& scheduler, int warp_index) {
  if (warp_index != TmaLoads::max_entries)
    return produce<P, Jobs>(static_cast<const TmaLoads&>(arguments), scheduler, warp_index);
  if (ptx::elect()) {
    ptx::prefetch_map(arguments.maps[0].inner);
    ptx::prefetch_map(arguments.maps[1].inner);
  }
  Barriers<P>::wait_until_initialised(place_of_block(scheduler).blocks);
  ptx::wait_for_previous_kernel();
  Pipeline<P> pipeline(arguments);
  Jobs jobs(scheduler);
#pragma unroll 1
  for (int step = 0; const Job job = jobs.at(place_of_block(scheduler), step); ++step) {
    ScaleCopy<P, WithScales<TmaLoads>, 32> scales(arguments, job,
                                                  static_cast<int>(thread_from_here_on()) - 32 * warp_index);
#pragma unroll 1
    for (int left = job.k_tiles(); left > 0; --left, pipeline.advance()) {
      pipeline.wait_until_empty();
      scales.start(pipeline.index());
      pipeline.full().arrive_after_cp_async();
    }
  }
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
