// The kernel of the mma, wmma and simt policies. Blocks are persistent, and every warp both loads and multiplies.
#pragma once

#include "epilogue/general.cuh"
#include "mainloop/multistage.cuh"
#include "scheduler/groups.cuh"
#include "scheduler/split_k.cuh"
#include "support/target.cuh"

namespace gemm::detail {

// The warps that split K hand their accumulators to the first, as many at a time as the stages have room for.
template <class P> GEMM_DEVICE void sum_across_warps(Tile first, Accumulators<P>& accumulators) {
  constexpr int others = warp_grid(P::plan).k - 1;
  constexpr int tile_bytes = P::plan.tile.m * P::plan.tile.n * sizeof(typename P::Sum);
  constexpr int at_once = max(min(others, (P::plan.shared.total_bytes - P::plan.shared.staging_bytes) / tile_bytes), 1);
  const auto grid = [&](int index) {
    return PartialGrid<typename P::Sum, Accumulators<P>>(
        shared_memory() + P::plan.shared.staging_bytes + index * tile_bytes, P::plan.tile.n / 8, first.m, first.n);
  };
#pragma unroll 1
  for (int done = 0; done < others; done += at_once) {
    if (done > 0) __syncthreads();
    const int own = first.k / P::plan.warp_tile.k - 1 - done;
    if (own >= 0 && own < at_once) grid(own).save(accumulators);
    __syncthreads();
#pragma unroll 1
    for (int index = 0; index < (first.k == 0 ? min(at_once, others - done) : 0); ++index)
      grid(index).add_to(accumulators);
  }
}

// Where a warp's part of the tile starts.
template <class P> GEMM_DEVICE Tile first_of_warp(int warp_index) {
  constexpr Tile grid = warp_grid(P::plan);
  constexpr Tile part = P::plan.warp_tile;
  return {warp_index % grid.m * part.m, warp_index / grid.m % grid.n * part.n,
          grid.k == 1 ? 0 : warp_index / (grid.m * grid.n) * part.k};
}

template <class P, class Scheduler, class Mainloop, class Epilogue>
__global__ void __launch_bounds__(P::plan.threads, P::plan.blocks_per_sm)
    multistage_kernel(const __grid_constant__ Scheduler scheduler, const __grid_constant__ Mainloop mainloop,
                      const __grid_constant__ Epilogue arguments, const __grid_constant__ typename P::Functor functor) {
  if (is_left_out<P>) return __trap();
  ptx::wait_for_previous_kernel();
  Jobs<Scheduler> jobs(scheduler);
  for (int step = 0; auto job = jobs.at(place_of_block(scheduler), step); ++step) {
    Accumulators<P> accumulators;
    Tile first = first_of_warp<P>(warp());
    if constexpr (Unstaged<P>::fits)
      Unstaged<P>(arguments.formula, arguments.d).prefetch(WarpPlace{first.m, first.n, 0}.in(job.origin));
    dispatch<P::variants.count>(mainloop.variant, [&](auto variant) {
      if constexpr (!is_left_out<P>) // WMMA's types do not even exist for an older GPU
        multistage_mainloop<P, P::variants.list[variant]>(mainloop, job, first, accumulators);
    });

    // The job and the warp's place are worked out again, so that they take no registers from the mainloop.
    job = jobs.at(place_of_block(scheduler), opaque(step));
    const int warp_index = warp();
    first = first_of_warp<P>(warp_index);
    const WarpPlace place{first.m, first.n, warp_index};
    sum_across_warps<P>(first, accumulators);
    if (first.k == 0 && reduce<P>(scheduler, job, place, accumulators)) {
      DeviceEpilogue<P, Epilogue> epilogue(arguments, functor, warp_index);
      epilogue.prepare(place.in(job.origin), job.group);
      epilogue.finish(place.in(job.origin), accumulators);
    }
    __syncthreads(); // the next tile's stages overwrite the staging buffers
  }
  jobs.close(warp(), P::plan.threads / 32);
}

} // namespace gemm::detail
