// The producer warpgroup of a kernel that TMA feeds. Warp i loads entry i of each stage, from one thread.
#pragma once

#include "../ptx/copy.cuh"
#include "pipeline.cuh"

namespace gemm::detail {

GEMM_DEVICE int producers(const TmaLoads& arguments) { return arguments.entry_count; }

// Sends a block's share of a tile. A lone thread is slow, so all that is the same for every k-tile is worked out once.
template <class P> class TmaSender {
public:
  GEMM_DEVICE TmaSender(const TmaLoads& arguments, const Loads& loads, const BlockPlace& place, const Job& job)
      : atom_bytes_(loads.atom_bytes), row_elements_(1 << loads.row_elements_log2), k_major_(loads.k_major),
        policy_(loads.evicts_first ? ptx::evict_first : ptx::evict_normal) {
    const int start = loads.is_b ? job.origin.column << loads.shift : job.origin.row;
    const int outer = loads.first + start;
    const int k = job.k_begin * P::plan.tile.k;
    if (P::plan.groups == Groups::along_m && !loads.is_b) share_ = loads.share_in_group(start, job.group.end, place.n);
    else share_ = loads.share(start, loads.is_b ? place.m : place.n);
    const InputMaps& maps = arguments.maps[loads.is_b ? 1 : 0];
    map_ = share_.is_edge ? &maps.edge : &maps.inner;
    box_ = {k_major_ ? k : outer, (k_major_ ? outer : k) + share_.line, loads.batched ? job.origin.batch : 0};
    if constexpr (P::plan.groups == Groups::along_k)
      box_ = Box::in_group(outer, share_.line, job.group, job.k_tiles() * P::plan.tile.k);
    offset_ = loads.offset + share_.line * loads.row_bytes;
    receivers_ = loads.receivers << (ptx::cluster_rank() - (loads.is_b ? place.m : place.rank - place.m));
  }

  [[nodiscard]] GEMM_DEVICE int coordinates() const { return box_.along_line | box_.line | share_.bytes; }

  // Fills the pipeline's stage, and moves on along K.
  GEMM_DEVICE void send(const Pipeline<P>& pipeline) {
    pipeline.full().arrive_expecting(share_.bytes);
    std::uint32_t to = ptx::shared_address(pipeline.stage()) + offset_;
    for_each_box(box_, [&](Box box) {
      ptx::tma_load(to, *map_, box, pipeline.full(), static_cast<std::uint16_t>(receivers_), policy_);
      to += atom_bytes_;
    });
  }

  // L2 is coherent, so k-tiles can be fetched into it while the previous kernel may still write the operand.
  GEMM_DEVICE void prefetch(int k_tiles) const {
    Box first = box_;
#pragma unroll 1
    for (; k_tiles > 0; --k_tiles) for_each_box(first, [&](Box box) { ptx::tma_prefetch(*map_, box); });
  }

private:
  int atom_bytes_;
  int row_elements_;
  bool k_major_;
  std::uint64_t policy_;
  Share share_;
  const TensorMap* map_;
  Box box_;
  int offset_;
  int receivers_;

  // Of the k-tile that starts at `first`, which then moves on to the next.
  template <class Body> GEMM_DEVICE void for_each_box(Box& first, Body&& body) const {
    Box box = first;
#pragma unroll 1
    for (int left = share_.boxes; left > 0; --left, box.along_line += row_elements_) body(box);
    first.along_line += k_major_ ? P::plan.tile.k : 0;
    first.line += k_major_ ? 0 : P::plan.tile.k;
  }
};

template <class P, class Jobs, class Scheduler>
GEMM_DEVICE void produce(const TmaLoads& arguments, const Scheduler& scheduler, int warp_index) {
  constexpr bool alone = !Jobs::reads_memory; // the thread needs no other lane, and can find its first job early
  if (alone && !ptx::elect()) return;
  if (warp_index == TmaLoads::max_entries) {
    ptx::prefetch_map(arguments.maps[0].inner);
    ptx::prefetch_map(arguments.maps[1].inner);
  }
  const int blocks = place_of_block(scheduler).blocks;
  if (warp_index >= 2 && warp_index >= arguments.entry_count) return Barriers<P>::wait_until_initialised(blocks);
  if constexpr (!alone) {
    Barriers<P>::wait_until_initialised(blocks);
    ptx::wait_for_previous_kernel();
  }

  Pipeline<P> pipeline(arguments);
  Jobs jobs(scheduler);
#pragma unroll 1
  for (int step = 0;; ++step) {
    const BlockPlace place = place_of_block(scheduler);
    const Job job = jobs.at(place, step);
    if (!job) break;
    const Loads& loads = arguments.entries[opaque(warp_index)];
    TmaSender<P> sender(arguments, loads, place, job);
    if (alone && step == 0)
      compute_before_waiting(sender.coordinates(), [&] {
        Barriers<P>::wait_until_initialised(blocks);
        if constexpr (packs_stages(P::build)) sender.prefetch(min(loads.prefetched_k_tiles, job.k_tiles()));
        ptx::wait_for_previous_kernel();
      });
#pragma unroll 1
    for (int left = job.k_tiles(); left > 0; --left, pipeline.advance()) {
      pipeline.wait_until_empty();
      if (alone || ptx::elect()) sender.send(pipeline);
    }
  }
  ptx::let_next_kernel_start();
  // The worker's other blocks signal this one's barriers until they have read every stage, so it must stay that long.
#pragma unroll 1
  for (int left = blocks > 1 ? pipeline.stages.count : 0; left > 0; --left, pipeline.advance())
    pipeline.wait_until_empty();
}

} // namespace gemm::detail
