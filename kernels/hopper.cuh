// The Hopper kernel. Blocks are persistent. In each, one warpgroup loads and two multiply: either half a tile
// each (cooperative), or every other tile (pingpong).
#pragma once

#include "epilogue/general.cuh"
#include "epilogue/plain.cuh"
#include "epilogue/quantizing.cuh"
#include "epilogue/registers.cuh"
#include "epilogue/tiles.cuh"
#include "epilogue/transposed.cuh"
#include "mainloop/copy_producer.cuh"
#include "mainloop/gathering_producer.cuh"
#include "mainloop/packed.cuh"
#include "mainloop/packed_producer.cuh"
#include "mainloop/scales_producer.cuh"
#include "mainloop/split_precision.cuh"
#include "mainloop/wgmma.cuh"
#include "scheduler/groups.cuh"
#include "scheduler/split_k.cuh"
#include "support/target.cuh"

namespace gemm::detail {

template <class P, class Scheduler, class Mainloop, class Epilogue>
GEMM_DEVICE void consume(const Scheduler& scheduler, const Mainloop& mainloop, const Epilogue& arguments,
                         const typename P::Functor& functor, int warp_index) {
  // Nothing can be loaded until the barriers exist, so they come first.
  const BlockPlace block = place_of_block(scheduler);
  if (ptx::elect()) {
    Pipeline<P>(mainloop).initialise(warp_index, producers(mainloop), block.blocks);
    if (warp_index >= hopper_consumer_warps - 2) Turns<P>::initialise(warp_index % 2);
    ptx::fence_barrier_init();
  }
  Barriers<P>::wait_until_initialised(block.blocks);
  ptx::grow_registers<P::plan.registers>();

  // The rest of the set-up happens while the first stage is on its way.
  const int group = warp_index / 4;
  const WarpPlace place = widens(P::plan)
                              ? WarpPlace{0, warp_index * P::plan.warp_tile.n, warp_index}
                              : WarpPlace{group * Consumer<P>::group_rows + warp_index % 4 * 16,
                                          group * Consumer<P>::group_columns, warp_index % warps_on_tile(P::plan)};
  Consumer<P> consumer(mainloop, block, group);
  set_up_reduction<P>(scheduler, warp_index);
  ptx::wait_for_previous_kernel();
  DeviceEpilogue<P, Epilogue> epilogue(arguments, functor, warp_index);
  Jobs<Scheduler> jobs(scheduler);

#pragma unroll 1
  for (int step = 0; const auto job = jobs.at(place_of_block(scheduler), step); ++step) {
    if (P::plan.schedule == Schedule::pingpong && step % 2 != group) {
      consumer.pipeline.skip(job.k_tiles());
      continue;
    }
    if constexpr (P::plan.groups == Groups::along_m) {
      if (scheduler.skips && job.origin.row + group * Consumer<P>::group_rows >= job.group.end) {
        pass_over(consumer, job.k_tiles());
        continue;
      }
    }
    const Position at = computed_here(place.in(job.origin));
    epilogue.prepare(at, job.group);
    Accumulators<P> accumulators;
    if constexpr (widens(P::plan))
      PackedMainloop<P>(mainloop, warp_index).multiply(consumer, job.k_tiles(), accumulators);
    else
      multiply(consumer, mainloop.variant, job.k_tiles(), accumulators,
               [&](int left) { epilogue.meanwhile(at, left); });
    if (reduce<P>(scheduler, job, place, accumulators)) epilogue.finish(at, accumulators);
  }
  jobs.close(warp_index, hopper_consumer_warps);
  epilogue.close();
}

template <class P, class Scheduler, class Mainloop, class Epilogue>
__global__ void __launch_bounds__(P::plan.threads, P::plan.blocks_per_sm)
    hopper_kernel(const __grid_constant__ Scheduler scheduler, const __grid_constant__ Mainloop mainloop,
                  const __grid_constant__ Epilogue epilogue, const __grid_constant__ typename P::Functor functor) {
  if (is_left_out<P>) return __trap();
  const int warp_index = warp();
  if (warp_index < 4) {
    ptx::shrink_registers<P::plan.producer_registers>();
    produce<P, Jobs<Scheduler>>(mainloop, scheduler, warp_index);
  } else {
    consume<P>(scheduler, mainloop, epilogue, functor, warp_index - 4);
  }
}

} // namespace gemm::detail
