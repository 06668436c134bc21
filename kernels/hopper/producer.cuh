// The producer warpgroup fills the ring: by TMA from one thread for each operand, or by cp.async from all 128.
#pragma once

#include "../tile_copy.cuh"
#include "ring.cuh"

namespace gemm::detail {

// Calls `body` with the operand's order as a compile-time "is K-major".
template <class P, Side side, class Body> GEMM_DEVICE void with_order(const Params& params, Body&& body) {
  constexpr Variant first = P::variants.list[0];
  if constexpr (!P::flexible || bits(first.a) != 16)
    body(std::bool_constant<side == Side::a ? first.a_k_major : first.b_k_major>{});
  else if ((side == Side::a ? params.a : params.b).k_major) body(std::true_type{});
  else body(std::false_type{});
}

// This block's share of an operand's tiles. The blocks that need the same tile each send some of its lines to all.
template <class P, Side side> class TmaShare {
public:
  GEMM_DEVICE TmaShare(const Params& params, const BlockPlace& place)
      : params_(params), input_(side == Side::a ? params.a : params.b),
        map_(side == Side::a ? params.a_map : params.b_map) {
    const int m = place.rank % params.cluster_m;
    const int n = place.rank / params.cluster_m;
    first_line_ = (side == Side::a ? n : m) * input_.boxes * input_.box_lines;
    receivers_ = input_.receivers << (place.first_cluster_rank + (side == Side::a ? m : place.rank - m));
  }

  // Calls `body(load, prefetch)`, which take a k. What depends only on the tile stays out of the loop over K.
  template <class Body> GEMM_DEVICE void for_tile(Position tile, Body&& body) const {
    const bool prefetches = input_.prefetches(side == Side::a ? tile.column : tile.row);
    if (input_.batch_stride_bytes == 0) tile.batch = 0;
    with_order<P, side>(params_, [&](auto k_major) {
      const auto load = [&](int k, const Ring<P>& ring) {
        const std::uint32_t shared = ptx::shared_address(ring.stage()) + (side == Side::a ? 0 : P::plan.shared.a_bytes);
        for_each_box<k_major>(tile, k, [&](ptx::Box box, int offset) {
          ptx::tma_load(shared + offset, map_, box, ring.full(), static_cast<std::uint16_t>(receivers_),
                        input_.cache_policy);
        });
      };
      const auto prefetch = [&](int k) {
        if (prefetches) for_each_box<k_major>(tile, k, [&](ptx::Box box, int) { ptx::tma_prefetch(map_, box); });
      };
      body(load, prefetch);
    });
  }

private:
  const Params& params_;
  const Input& input_;
  const TensorMap& map_;
  int first_line_;
  int receivers_;

  // From a row or column of the tile to the operand's. A gated tile's second half holds the up columns.
  [[nodiscard]] GEMM_DEVICE int outer(Position tile, int local) const {
    if constexpr (side == Side::a) return tile.row + local;
    else
      return tile.column + local +
             (local < params_.tile_columns ? 0 : params_.epilogue.up_offset - params_.tile_columns);
  }

  template <bool k_major, class Body> GEMM_DEVICE void for_each_box(Position tile, int k, Body&& body) const {
    constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
    const auto send = [&](int line) {
#pragma unroll(layout.atoms() <= 4 ? 4 : 1)
      for (int atom = 0; atom < layout.atoms(); ++atom) {
        const int along = atom * layout.row_elements();
        body(k_major ? ptx::Box{k + along, outer(tile, line), tile.batch}
                     : ptx::Box{outer(tile, along), k + line, tile.batch},
             atom * layout.atom_bytes() + line * layout.row_bytes);
      }
    };
    send(first_line_);
    if (side == Side::b && k_major && can_gate(P::plan) && input_.boxes == 2) send(input_.box_lines);
  }
};

// Calls `body(tile, work, step)` for each of the block's tiles, until it returns false.
template <class P, class Body>
GEMM_DEVICE void for_each_tile(const Params& params, const BlockPlace& place, Body&& body) {
#pragma unroll 1
  for (int step = 0; const Work work = params.work.at(place.worker, step); ++step)
    if (!body(place.origin(params, P::plan.tile.m, work.tile), work, step)) return;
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

template <class P, Side side> GEMM_DEVICE void produce_by_tma(const Params& params, bool only_prefetches) {
  constexpr int tile_k = P::plan.tile.k;
  const BlockPlace place(params);
  const TmaShare<P, side> share(params, place);
  Ring<P> ring;
  for_each_tile<P>(params, place, [&](Position tile, const Work& work, int step) {
    share.for_tile(tile, [&](auto load, auto prefetch) {
      // L2 is coherent, so it can be warmed while the previous kernel may still write the operands.
      if (only_prefetches) {
#pragma unroll 1
        for (int k_tile = work.k_begin; k_tile < min(work.k_end, work.k_begin + P::plan.stages); ++k_tile)
          prefetch(k_tile * tile_k);
        return;
      }
      if (step == 0) ptx::wait_for_previous_kernel(tile.row | tile.column);
      fill_ring(ring, work, [&](int k_tile) {
        if (side == Side::a) ring.full().arrive_expecting(params.stage_bytes);
        load(k_tile * tile_k, ring);
      });
    });
    return !only_prefetches;
  });
}

template <class P> GEMM_DEVICE void produce_by_cp_async(const Params& params) {
  Ring<P> ring;
  ptx::wait_for_previous_kernel();
  for_each_tile<P>(params, BlockPlace(params), [&](Position at, const Work& work, int) {
    fill_ring(ring, work, [&](int k_tile) {
      const int k = k_tile * P::plan.tile.k;
      with_order<P, Side::a>(
          params, [&](auto k_major) { TileCopy<P, Side::a, k_major, 128>(params, at, k).start(ring.stage()); });
      with_order<P, Side::b>(params, [&](auto k_major) {
        TileCopy<P, Side::b, k_major, 128>(params, at, k).start(ring.stage() + P::plan.shared.a_bytes);
      });
      ring.full().arrive_after_cp_async();
    });
    return true;
  });
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
