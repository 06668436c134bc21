// The producer warpgroup of a kernel with packed weights. One thread of its first warp loads the weights, and one of
// its second loads A.
#pragma once

#include "../../modules/core/contract/mainloop/packed_loads.hpp"
#include "../ptx/copy.cuh"
#include "pipeline.cuh"

namespace gemm::detail {

GEMM_DEVICE int producers(const PackedLoads& /*arguments*/) { return 2; }

// A tile's strips are one run of bytes in each k-tile, or two if gate and up columns lie apart.
template <class P> class StripSender {
public:
  GEMM_DEVICE StripSender(const PackedLoads& arguments, const Job& job) : arguments_(arguments) {
    constexpr int in_tile = P::plan.tile.n / strip_columns;
    const PackedLayout& layout = arguments.layout;
    const int first = job.origin.column * arguments.columns_of_result / strip_columns;
    bytes_ = layout.strip_bytes * (arguments.up_strips > 0 ? min(in_tile / 2, arguments.up_strips - first)
                                                           : min(in_tile, layout.strips - first));
    from_ = arguments.weights + job.origin.batch * arguments.batch_bytes + job.k_begin * layout.k_tile_bytes() +
            Index{first} * layout.strip_bytes;
  }

  [[nodiscard]] GEMM_DEVICE int coordinates() const {
    return bytes_ | static_cast<int>(reinterpret<Index>(from_) & 255);
  }

  GEMM_DEVICE void send(const Pipeline<P>& pipeline) const {
    const std::uint64_t policy = arguments_.evicts_first ? ptx::evict_first : ptx::evict_normal;
    const std::uint32_t to = ptx::shared_address(pipeline.stage()) + P::plan.stage[1].offset;
    pipeline.full().arrive_expecting(arguments_.up_strips > 0 ? 2 * bytes_ : bytes_);
    ptx::bulk_load(to, from_, bytes_, pipeline.full(), policy);
    if (arguments_.up_strips > 0)
      ptx::bulk_load(to + P::plan.tile.n / 2 / strip_columns * arguments_.layout.strip_bytes, from_ + up_bytes(),
                     bytes_, pipeline.full(), policy);
  }

  GEMM_DEVICE void advance() { from_ += arguments_.layout.k_tile_bytes(); }

  // L2 is coherent, so k-tiles can be fetched into it while the previous kernel may still write them.
  GEMM_DEVICE void prefetch(int k_tiles) const {
#pragma unroll 1
    for (const char* from = from_; k_tiles > 0; --k_tiles, from += arguments_.layout.k_tile_bytes()) {
      ptx::bulk_prefetch(from, bytes_);
      if (arguments_.up_strips > 0) ptx::bulk_prefetch(from + up_bytes(), bytes_);
    }
  }

private:
  const PackedLoads& arguments_;
  const char* from_;
  int bytes_;

  [[nodiscard]] GEMM_DEVICE Index up_bytes() const {
    return Index{arguments_.up_strips} * arguments_.layout.strip_bytes;
  }
};

template <class P> class ActivationSender {
public:
  GEMM_DEVICE ActivationSender(const PackedLoads& arguments, const Job& job)
      : arguments_(arguments),
        box_{job.k_begin * packed_k, job.origin.row, arguments.a_batched ? job.origin.batch : 0} {}

  [[nodiscard]] GEMM_DEVICE int coordinates() const { return box_.along_line | box_.line; }

  GEMM_DEVICE void send(const Pipeline<P>& pipeline) const {
    constexpr TileLayout layout = tile_layout(P::plan, Side::a, true);
    pipeline.full().arrive_expecting(arguments_.a_bytes);
#pragma unroll
    for (int atom = 0; atom < layout.atoms(); ++atom)
      ptx::tma_load(ptx::shared_address(pipeline.stage()) + atom * layout.atom_bytes(), arguments_.a,
                    {box_.along_line + atom * layout.row_elements(), box_.line, box_.batch}, pipeline.full(), 0,
                    ptx::evict_normal);
  }

  GEMM_DEVICE void advance() { box_.along_line += packed_k; }
  GEMM_DEVICE void prefetch(int /*k_tiles*/) const {}

private:
  const PackedLoads& arguments_;
  Box box_;
};

template <class P, class Sender, class Jobs, class Scheduler>
GEMM_DEVICE void send_stages(const PackedLoads& arguments, const Scheduler& scheduler) {
  constexpr bool alone = !Jobs::reads_memory; // the thread needs no other lane, and can find its first job early
  if constexpr (!alone) {
    Barriers<P>::wait_until_initialised(1);
    ptx::wait_for_previous_kernel();
  }
  Pipeline<P> pipeline(arguments);
  Jobs jobs(scheduler);
#pragma unroll 1
  for (int step = 0; const Job job = jobs.at(place_of_block(scheduler), step); ++step) {
    Sender sender(arguments, job);
    if (alone && step == 0)
      compute_before_waiting(sender.coordinates(), [&] {
        sender.prefetch(min(arguments.prefetched_k_tiles, job.k_tiles()));
        Barriers<P>::wait_until_initialised(1);
        ptx::wait_for_previous_kernel();
      });
#pragma unroll 1
    for (int left = job.k_tiles(); left > 0; --left, pipeline.advance(), sender.advance()) {
      pipeline.wait_until_empty();
      if (alone || ptx::elect()) sender.send(pipeline);
    }
  }
  ptx::let_next_kernel_start();
}

template <class P, class Jobs, class Scheduler>
GEMM_DEVICE void produce(const PackedLoads& arguments, const Scheduler& scheduler, int warp_index) {
  if (!Jobs::reads_memory && !ptx::elect()) return;
  if (warp_index == 0) return send_stages<P, StripSender<P>, Jobs>(arguments, scheduler);
  if (warp_index == 1) return send_stages<P, ActivationSender<P>, Jobs>(arguments, scheduler);
  if (warp_index == 2) ptx::prefetch_map(arguments.a);
  Barriers<P>::wait_until_initialised(1);
}

} // namespace gemm::detail
