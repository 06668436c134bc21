// The Hopper kernel. Blocks are persistent. In each, one warpgroup loads and two multiply: either half a tile
// each (cooperative), or every other tile (pingpong).
#pragma once

#include "../partials.cuh"
#include "../results.cuh"
#include "producer.cuh"
#include "result_queue.cuh"

namespace gemm::detail {

// Sums a tile's slices through the cluster's shared memory. The blocks share out the warps' rows; true for the
// warp that ends up with the total of its own.
template <class P>
GEMM_DEVICE bool sum_in_cluster(const Params& params, int slice, WarpPlace place, HopperSums<P>& sums) {
  const auto grid = [&](char* ring) {
    return PartialGrid<typename P::Partial>(ring, P::plan.tile.n / 8, place.row, 0);
  };
  ptx::sync_threads(1, 32 * Ring<P>::warps_on_tile); // the sums overwrite stages that other warps were reading
  const bool owns = place.warp % params.work.slices == slice;
  if (!owns) grid(shared_memory()).save(sums);
  ptx::sync_cluster();
  if (!owns) return false;
#pragma unroll(sizeof sums <= 64 ? 4 : 1)
  for (int other = 0; other < params.work.slices.value - 1; ++other)
    grid(ptx::in_block(shared_memory(), (other + (other >= slice ? 1 : 0)) * params.worker_blocks.value + place.rank))
        .add_to(sums);
  return true;
}

template <class P> GEMM_DEVICE void consume(const Params& params, const typename P::Functor& functor, int warp_index) {
  constexpr bool pingpong = Ring<P>::pingpong;
  const int consumer = warp_index / 4;
  const int first_row = pingpong ? 0 : consumer * (P::plan.tile.m / 2);
  const BlockPlace block(params);
  const WarpPlace place{first_row + warp_index % 4 * 16, 0, warp_index % Ring<P>::warps_on_tile, block.rank};
  Ring<P> ring;
  WgmmaLoop<P> loop(ring, params.variant, first_row,
                    lane() < params.worker_blocks.value ? block.first_cluster_rank + lane() : -1);
  Staging<P> staging(warp_index);
  ResultQueue<P> queue(params, staging);
  const bool in_place = can_finish_in_place<P> && params.d.in_place;
  ptx::wait_for_previous_kernel();
  const float factor = in_place ? factor_as_float<P>(params) : 0;

  Work next = params.work.at(block.worker, 0);
  for (int step = 0; const Work work = next; ++step) {
    if (pingpong && step % 2 != consumer) {
      ring.skip(work.k_tiles());
      next = params.work.at(block.worker, step + 1);
      continue;
    }
    const auto origin = [&] {
      const Position tile = block.origin(params, P::plan.tile.m, opaque(work.tile));
      return Position{tile.row + place.row, tile.column, tile.batch};
    };
    if (in_place && params.epilogue.term_count > 0) prefetch_vectors(params, origin());
    if (pingpong && step > 0) Ring<P>::turn(consumer).wait((step - 1) / 2 % 2);
    Position at;
    const auto meanwhile = [&](bool is_last) {
      if (pingpong && is_last && lane() == 0) Ring<P>::turn(1 - consumer).arrive();
      queue.drain(is_last);
      if (!is_last) return;
      at = origin(); // these take hundreds of cycles, which the last k-tile hides
      next = params.work.at(block.worker, opaque(step + 1));
    };
    HopperSums<P> sums;
    static_assert(!promotes(P::plan) || !results_can_wait(P::plan), "run_promoting leaves no time to drain the queue");
    if constexpr (promotes(P::plan)) loop.run_promoting(sums, work.k_tiles(), meanwhile);
    else loop.run(sums, work.k_tiles(), meanwhile);
    queue.forget();

    const bool finished =
        can_finish_in_place<P> && params.d.plain && factor == 1 && (work.load_slot & work.save_slot) < 0;
    if (!finished) {
      if (params.work.reduction == Reduction::cluster && !sum_in_cluster<P>(params, work.slice, place, sums)) continue;
      if (!exchange_partials<P>(params, work, place, at, sums)) continue;
      if (!in_place) {
        write_results<P>(params, functor, staging, sums, at, params.tile_columns);
        queue.forget();
        continue;
      }
    }
    if constexpr (can_finish_in_place<P>) queue.push(finish_in_place<P>(params, sums, at, factor, finished), at, !next);
  }
  queue.drain(true);
  staging.finish();
  // Other blocks may still signal this one's barriers, or read its sums.
  if (params.worker_blocks.value > 1 || params.work.reduction == Reduction::cluster) ptx::sync_cluster_relaxed();
}

template <class P> GEMM_DEVICE void prefetch_maps(const Params& params) {
  if constexpr (P::plan.loader == Loader::tma) {
    ptx::prefetch_map(params.a_maps.inner);
    ptx::prefetch_map(params.b_maps.inner);
    if (params.a_loads.edge_lines > 0) ptx::prefetch_map(params.a_maps.edge);
    if (params.b_loads.edge_lines > 0) ptx::prefetch_map(params.b_maps.edge);
  }
  if (params.d.by_tma) ptx::prefetch_map(params.d_map);
}

template <class P>
__global__ void __launch_bounds__(P::plan.threads, P::plan.blocks_per_sm)
    hopper_kernel(const __grid_constant__ Params params, const __grid_constant__ typename P::Functor functor) {
  constexpr bool tma = P::plan.loader == Loader::tma;
  const int warp_index = warp();
  if (warp_index < 4) {
    ptx::shrink_registers<P::plan.producer_registers>();
    if constexpr (!tma) {
      produce_by_cp_async<P>(params);
    } else if (warp_index < 2) {
      if (!ptx::elect()) return;
      if (warp_index == 0) produce_by_tma<P, Side::a>(params);
      else produce_by_tma<P, Side::b>(params);
    } else {
      if (params.worker_blocks.value > 1) ptx::arrive_in_cluster();
      if (params.next_starts_at_once) ptx::let_next_kernel_start();
      if (warp_index == 2 && ptx::elect()) prefetch_by_tma<P, Side::a>(params);
      if (warp_index == 3 && ptx::elect()) prefetch_by_tma<P, Side::b>(params);
      if (params.worker_blocks.value > 1) ptx::wait_in_cluster();
    }
  } else {
    if (warp_index == 4 && ptx::elect()) Ring<P>::init(params.worker_blocks.value);
    if (warp_index == 5 && ptx::elect()) prefetch_maps<P>(params);
    Ring<P>::wait_for_init(params);
    ptx::grow_registers<P::plan.registers>();
    consume<P>(params, functor, warp_index - 4);
  }
}

} // namespace gemm::detail
