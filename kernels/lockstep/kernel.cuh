// The kernel of the mma, wmma and simt policies. Blocks are persistent, and every warp both loads and multiplies.
#pragma once

#include "../results.cuh"
#include "simt.cuh"
#include "wmma.cuh"

namespace gemm::detail {

template <class P, Variant variant> GEMM_DEVICE auto make_multiplier(const Params& params, Tile first) {
  if constexpr (P::plan.math == Math::simt) return SimtMultiplier<P>(params, first);
  else if constexpr (P::plan.math == Math::wmma) return WmmaMultiplier<P, variant>(params, first);
  else if constexpr (bits(variant.a) >= 64) return WideMultiplier<P, variant>(params, first);
  else return MmaMultiplier<P, variant>(params, first);
}

template <class P, Side side, bool k_major>
using CopyOf = std::conditional_t<P::plan.math == Math::simt, ElementCopy<P, side, k_major, P::plan.threads>,
                                  TileCopy<P, side, k_major, P::plan.threads>>;

// Loads run stages - 1 k-tiles ahead of the multiplies, and operands reach the registers one step ahead.
template <class P, Variant variant>
GEMM_DEVICE void lockstep_mainloop(const Params& params, const Work& work, Position tile, Tile first,
                                   LockstepSums<P>& sums) {
  constexpr int stages = P::plan.stages;
  constexpr bool asynchronous = P::plan.loader == Loader::cp_async;
  const auto stage = [](int index) { return shared_memory() + index * P::plan.shared.stage_bytes; };
  CopyOf<P, Side::a, variant.a_k_major> a(params, tile, work.k_begin * P::plan.tile.k);
  CopyOf<P, Side::b, variant.b_k_major> b(params, tile, work.k_begin * P::plan.tile.k);
  const auto start_loading = [&](bool exists, int index) {
    if (exists) {
      a.start(stage(index));
      b.start(stage(index) + P::plan.shared.a_bytes);
    }
    if constexpr (asynchronous) ptx::commit_cp_async();
  };
  const auto finish_loading = [&](bool exists, int index) {
    if constexpr (asynchronous) {
      ptx::wait_for_cp_async<stages - 2>();
    } else if (exists) {
      a.finish(stage(index));
      b.finish(stage(index) + P::plan.shared.a_bytes);
    }
    __syncthreads(); // also frees the stage before: every warp has its last operands in registers
  };

  auto multiplier = make_multiplier<P, variant>(params, first);
  using Multiplier = decltype(multiplier);
  typename Multiplier::Operands next;
#pragma unroll 1
  for (int index = 0; index < stages - 1; ++index) start_loading(index < work.k_tiles(), index);
  finish_loading(true, 0);
  multiplier.load(next, stage(0), 0);
#pragma unroll 1
  for (int left = work.k_tiles(), index = 0; left > 0; --left) {
    start_loading(left >= stages, index == 0 ? stages - 1 : index - 1);
#pragma unroll
    for (int step = 1; step <= Multiplier::steps; ++step) {
      const typename Multiplier::Operands current = next;
      if (step == Multiplier::steps) {
        index = index == stages - 1 ? 0 : index + 1;
        finish_loading(left > 1, index);
      }
      multiplier.load(next, stage(index), step % Multiplier::steps);
      multiplier.multiply(current);
    }
  }
  __syncthreads(); // the ring becomes scratch memory
  multiplier.finish(sums, shared_memory() + threadIdx.x / 32 * 2 * staging_buffer_bytes);
}

// The warps that split K add their sums, in turn, to those of the first.
template <class P> GEMM_DEVICE void sum_across_warps(Tile first, LockstepSums<P>& sums) {
  const PartialGrid<typename P::Sum> grid(shared_memory() + P::plan.shared.staging_bytes, P::plan.tile.n / 8, first.m,
                                          first.n);
#pragma unroll 1
  for (int k = P::plan.warp_tile.k; k < P::plan.tile.k; k += P::plan.warp_tile.k) {
    if (first.k == k) grid.save(sums);
    __syncthreads();
    if (first.k == 0) grid.add_to(sums);
    __syncthreads();
  }
}

template <class P>
__global__ void __launch_bounds__(P::plan.threads, 1)
    lockstep_kernel(const __grid_constant__ Params params, const __grid_constant__ typename P::Functor functor) {
  constexpr Tile grid = warp_grid(P::plan);
  constexpr Tile part = P::plan.warp_tile;
  ptx::wait_for_previous_kernel();
  Work work;
  Position tile;
  int warp_index = 0;
  Tile first;
  const auto find_work = [&](int step) {
    warp_index = warp();
    first = {warp_index % grid.m * part.m, warp_index / grid.m % grid.n * part.n,
             grid.k == 1 ? 0 : warp_index / (grid.m * grid.n) * part.k};
    work = params.work.at(static_cast<int>(blockIdx.x), step);
    const TileIndex index = params.order.locate(work.tile);
    tile = {index.m * P::plan.tile.m, index.n * P::plan.tile.n, index.batch};
    return static_cast<bool>(work);
  };
  for (int step = 0; find_work(step); ++step) {
    LockstepSums<P> sums;
    dispatch<P::variants.count>(params.variant, [&](auto variant) {
      lockstep_mainloop<P, P::variants.list[variant]>(params, work, tile, first, sums);
    });
    find_work(opaque(step)); // again, so that it takes no registers from the mainloop
    sum_across_warps<P>(first, sums);
    Staging<P> staging(warp_index);
    const Position at{tile.row + first.m, tile.column + first.n, tile.batch};
    if (first.k == 0 && exchange_partials<P>(params, work, {first.m, first.n, warp_index, 0}, at, sums))
      write_results<P>(params, functor, staging, sums, at, part.n);
    __syncthreads(); // the next tile's stages overwrite the staging buffers
  }
}

} // namespace gemm::detail
