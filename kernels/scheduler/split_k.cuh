// Split-K and stream-K: how a warp's accumulators leave it, and join another's. The order of every addition is fixed.
#pragma once

#include "../support/barriers.cuh"
#include "jobs.cuh"
#include "partial_grid.cuh"

namespace gemm::detail {

template <class P> GEMM_DEVICE void set_up_reduction(const SplitK& scheduler, int warp_index) {
  if (scheduler.work.split != Split::cluster || !ptx::elect()) return;
  Barriers<P>::of_scheduler(warp_index).init(1);
  ptx::fence_barrier_init();
}

// The slices' blocks share out the tile's warps, and each warp pushes its accumulators into the stages of the block
// that owns it. A push does not wait for an answer as a remote load would, and its block is then free to exit.
template <class P>
GEMM_DEVICE bool sum_in_cluster(const SplitK& scheduler, const SplitJob& job, WarpPlace place,
                                Accumulators<P>& accumulators) {
  using Grid = PartialGrid<typename P::Partial, Accumulators<P>>;
  constexpr int quad_bytes = sizeof(typename Grid::Quad);
  constexpr int warp_bytes = Grid::quads * 32 * quad_bytes;
  const int owner = place.warp % scheduler.cluster_slices;
  const int sender = job.slice - (job.slice > owner ? 1 : 0);
  const int senders = scheduler.work.slices - 1;
  const int at_once = scheduler.senders_at_once;
  const bool has_rows = job.origin.row + place.row < scheduler.slices.rows;
  const ptx::Mbarrier received = Barriers<P>::of_scheduler(place.warp);
  char* const room = shared_memory() + place.warp / scheduler.cluster_slices * at_once * warp_bytes;
  const bool owns = has_rows && job.slice == owner;
#pragma unroll 1
  for (int first = 0, phase = 0; first < senders; first += at_once, phase ^= 1) {
    ptx::sync_cluster(); // every block has finished with what its stages held
    const int count = min(at_once, senders - first);
    if (has_rows && !owns && sender >= first && sender < first + count) {
      const BlockPlace block = place_of_block(scheduler);
      const int rank = owner * block.blocks + block.rank;
      const std::uint32_t to =
          ptx::in_block(ptx::shared_address(room) + (sender - first) * warp_bytes + lane() * quad_bytes, rank);
      const ptx::Mbarrier signal = received.in_block(rank);
#pragma unroll
      for (int index = 0; index < Grid::quads; ++index)
        ptx::push(to + index * 32 * quad_bytes, Grid::quad(accumulators, index), signal);
    }
    if (owns) {
      if (lane() == 0) received.arrive_expecting(count * warp_bytes);
      received.wait(phase);
    }
#pragma unroll 1
    for (int index = 0; index < (owns ? count : 0); ++index) Grid(room + index * warp_bytes).add_to(accumulators);
  }
  return owns;
}

// Hands accumulators from worker to worker through the workspace. True unless they were passed on.
template <class P>
GEMM_DEVICE bool hand_over(const SplitK& scheduler, const SplitJob& job, WarpPlace place,
                           Accumulators<P>& accumulators) {
  using Partial = typename P::Partial;
  constexpr Tile tile = P::plan.tile;
  const auto index = [&](int slot) {
    const BlockPlace block = place_of_block(scheduler);
    return Index{slot} * block.blocks + block.rank;
  };
  const auto flag = [&](int slot) {
    return static_cast<std::uint64_t*>(scheduler.flags) + index(slot) * flags_per_slot + place.warp;
  };
  const auto grid = [&](int slot) {
    return PartialGrid<Partial, Accumulators<P>>(
        static_cast<Partial*>(scheduler.slots) + index(slot) * (tile.m * tile.n), tile.n / 8, place.row, place.column);
  };
  if (job.load_slot >= 0) {
    while (ptx::load_acquire(flag(job.load_slot)) != scheduler.token) {
    }
    __syncwarp();
    if (lane() == 0) *flag(job.load_slot) = 0; // a graph replays the same token
    grid(job.load_slot).add_to(accumulators);
  }
  if (job.save_slot < 0) return true;
  grid(job.save_slot).save(accumulators);
  __syncwarp();
  if (lane() == 0) ptx::store_release(flag(job.save_slot), scheduler.token);
  return false;
}

// The same, and then to the reducing kernel if that runs.
template <class P>
GEMM_DEVICE bool pass_on(const SplitK& scheduler, const SplitJob& job, WarpPlace place, Accumulators<P>& accumulators) {
  if (!hand_over<P>(scheduler, job, place, accumulators)) return false;
  const Slices& slices = scheduler.slices;
  if (slices.count == 0) return true;

  using Partial = typename P::Partial;
  const Position at = place.in(job.origin);
  const Index matrix = Index{slices.count > 1 ? job.slice : 0} * slices.batches + at.batch;
  PartialGrid<Partial, Accumulators<P>>(static_cast<Partial*>(slices.data) + matrix * slices.batch_elements,
                                        slices.block_columns, at.row, at.column)
      .save(accumulators, slices.rows - at.row, min(slices.columns - at.column, scheduler.columns_of_warp));
  return false;
}

// True if the accumulators are now whole, and this warp writes them to D.
template <class P>
GEMM_DEVICE bool reduce(const SplitK& scheduler, const SplitJob& job, WarpPlace place, Accumulators<P>& accumulators) {
  if constexpr (P::plan.math == Math::wgmma) {
    if (scheduler.work.split == Split::cluster && !sum_in_cluster<P>(scheduler, job, place, accumulators)) return false;
  }
  if constexpr (widens(P::plan)) // it has no parallel slices, and a thin one is in a hurry
    return __builtin_expect((job.load_slot & job.save_slot) < 0, true) ||
           hand_over<P>(scheduler, job, place, accumulators);
  else return pass_on<P>(scheduler, job, place, accumulators);
}

} // namespace gemm::detail
