// The producer warpgroup fills the ring: by TMA from one thread for each operand, or by cp.async from all 128.
#pragma once

#include "../tile_copy.cuh"
#include "ring.cuh"

namespace gemm::detail {

// Calls `body` with the operand's order as a compile-time "is K-major".
template <class P, Side side, class Body> GEMM_DEVICE void with_order(const Params& params, Body&& body) {
  if constexpr (!P::variants.reads(side, false)) body(std::true_type{});
  else if constexpr (!P::variants.reads(side, true)) body(std::false_type{});
  else if ((side == Side::a ? params.a_loads : params.b_loads).k_major) body(std::true_type{});
  else body(std::false_type{});
}

// Sends this block's share of a tile. A lone thread is slow, so all that is the same for every k is worked out once.
template <class P, Side side, bool k_major> class TmaShare {
  static constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
  static constexpr bool may_gate = side == Side::b && can_gate(P::plan);
  static constexpr int half = P::plan.tile.n / 2;

public:
  GEMM_DEVICE TmaShare(const Params& params, const BlockPlace& place, Position tile)
      : loads_(side == Side::a ? params.a_loads : params.b_loads) {
    const InputMaps& maps = side == Side::a ? params.a_maps : params.b_maps;
    const int start = side == Side::a ? tile.row : tile.column;
    constexpr TileLayout shape = layout;
    share_ = loads_.share(shape, start, side == Side::a ? place.n : place.m);
    map_ = share_.is_edge ? &maps.edge : &maps.inner;
    batch_ = loads_.batched ? tile.batch : 0;
    receivers_ = loads_.receivers << (place.first_cluster_rank + (side == Side::a ? place.m : place.rank - place.m));
    const int gap = may_gate ? loads_.gap : 0;
    first_ = start + (k_major ? share_.line + (share_.line >= half ? gap : 0) : 0);
    second_ = start + half + gap;
  }

  [[nodiscard]] GEMM_DEVICE bool multicasts() const { return receivers_ != 0; }

  template <bool multicast> GEMM_DEVICE void load(int k, const Ring<P>& ring) const {
    const std::uint32_t shared = ptx::shared_address(ring.stage()) + (side == Side::a ? 0 : P::plan.shared.a_bytes);
    ring.full().arrive_expecting(share_.bytes);
    for_each_box(k, [&](ptx::Box box, int offset) {
      ptx::tma_load<multicast>(shared + offset, *map_, box, ring.full(), static_cast<std::uint16_t>(receivers_),
                               loads_.cache_policy);
    });
  }

  GEMM_DEVICE void prefetch(int k) const {
    for_each_box(k, [&](ptx::Box box, int) { ptx::tma_prefetch(*map_, box); });
  }

private:
  const Loads& loads_;
  const TensorMap* map_;
  Share share_;
  int batch_;
  int receivers_;
  int first_;  // the operand's row or column where the share starts
  int second_; // and where the tile's second half does

  template <class Body> GEMM_DEVICE void for_each_box(int k, Body&& body) const {
    constexpr TileLayout shape = layout;
    const auto send = [&](int line, int outer) {
#pragma unroll(shape.atoms() <= 4 ? 4 : 1)
      for (int atom = 0; atom < shape.atoms(); ++atom) {
        const int along = atom * shape.row_elements();
        if (k_major || atom < share_.boxes)
          body(k_major ? ptx::Box{k + along, outer, batch_}
                       : ptx::Box{may_gate && along >= half ? second_ + along - half : outer + along, k + line, batch_},
               atom * shape.atom_bytes() + line * shape.row_bytes);
      }
    };
    if (!k_major || share_.boxes > 0) send(share_.line, first_);
    if (may_gate && k_major && share_.boxes == 2) send(half, second_);
  }
};

// Calls `body(tile, work, step)` for each of the block's tiles.
template <class P, class Body>
GEMM_DEVICE void for_each_tile(const Params& params, const BlockPlace& place, Body&& body) {
#pragma unroll 1
  for (int step = 0; const Work work = params.work.at(place.worker, step); ++step)
    body(place.origin(params, P::plan.tile.m, work.tile), work, step);
  ptx::let_next_kernel_start();
}

// Calls `fill(k_tile)` for each stage of a tile, once the stage is free.
template <class P, class Fill> GEMM_DEVICE void fill_ring(Ring<P>& ring, const Work& work, Fill&& fill) {
#pragma unroll 1
  for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, ring.advance()) {
    ring.wait_until_empty();
    fill(k_tile);
  }
}

template <class P, Side side> GEMM_DEVICE void produce_by_tma(const Params& params) {
  const BlockPlace place(params);
  Ring<P> ring;
  with_order<P, side>(params, [&](auto k_major) {
    for_each_tile<P>(params, place, [&](Position tile, const Work& work, int step) {
      const TmaShare<P, side, k_major> share(params, place, tile);
      if (step == 0) {
        if ((tile.row | tile.column) >= 0) Ring<P>::wait_for_init(params); // always, but ptxas must know them first
        ptx::wait_for_previous_kernel();
      }
      dispatch<2>(share.multicasts(), [&](auto multicast) {
        fill_ring(ring, work, [&](int k_tile) { share.template load<multicast>(k_tile * P::plan.tile.k, ring); });
      });
    });
  });
}

// L2 is coherent, so the first stages can be fetched into it while the previous kernel may still write the operands.
template <class P, Side side> GEMM_DEVICE void prefetch_by_tma(const Params& params) {
  const BlockPlace place(params);
  const Work work = params.work.at(place.worker, 0);
  const Position tile = place.origin(params, P::plan.tile.m, work.tile);
  if (!(side == Side::a ? params.a_loads.prefetches(tile.column) : params.b_loads.prefetches(tile.row))) return;
  with_order<P, side>(params, [&](auto k_major) {
    const TmaShare<P, side, k_major> share(params, place, tile);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < min(work.k_end, work.k_begin + P::plan.stages); ++k_tile)
      share.prefetch(k_tile * P::plan.tile.k);
  });
}

template <class P> GEMM_DEVICE void produce_by_cp_async(const Params& params) {
  Ring<P> ring;
  Ring<P>::wait_for_init(params);
  ptx::wait_for_previous_kernel();
  for_each_tile<P>(params, BlockPlace(params), [&](Position at, const Work& work, int) {
    const int k = work.k_begin * P::plan.tile.k;
    with_order<P, Side::a>(params, [&](auto a_k_major) {
      with_order<P, Side::b>(params, [&](auto b_k_major) {
        TileCopy<P, Side::a, a_k_major, 128> a(params, at, k);
        TileCopy<P, Side::b, b_k_major, 128> b(params, at, k);
        fill_ring(ring, work, [&](int) {
          a.start(ring.stage());
          b.start(ring.stage() + P::plan.shared.a_bytes);
          ring.full().arrive_after_cp_async();
        });
      });
    });
  });
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
