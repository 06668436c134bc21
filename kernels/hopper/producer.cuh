// The producer warpgroup fills the ring: by TMA from one thread, or by cp.async from all 128.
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

  GEMM_DEVICE void load(Position tile, int k, const char* stage, ptx::Mbarrier full) const {
    const std::uint32_t shared = ptx::shared_address(stage) + (side == Side::a ? 0 : P::plan.shared.a_bytes);
    for_each_box(tile, k, [&](ptx::Box box, int offset) {
      ptx::tma_load(shared + offset, map_, box, full, static_cast<std::uint16_t>(receivers_), input_.cache_policy);
    });
  }

  GEMM_DEVICE void prefetch(Position tile, int k) const {
    for_each_box(tile, k, [&](ptx::Box box, int) { ptx::tma_prefetch(map_, box); });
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

  template <class Body> GEMM_DEVICE void for_each_box(Position tile, int k, Body&& body) const {
    const int batch = input_.batch_stride_bytes == 0 ? 0 : tile.batch;
    with_order<P, side>(params_, [&](auto k_major) {
      constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
      const auto send = [&](int line) {
#pragma unroll
        for (int atom = 0; atom < layout.atoms(); ++atom) {
          const int along = atom * layout.row_elements();
          body(k_major ? ptx::Box{k + along, outer(tile, line), batch} : ptx::Box{outer(tile, along), k + line, batch},
               atom * layout.atom_bytes() + line * layout.row_bytes);
        }
      };
      send(first_line_);
      if (side == Side::b && k_major && input_.boxes == 2) send(input_.box_lines);
    });
  }
};

// Calls `fill(tile, k, ring)` for every stage that the block multiplies, once the stage is free.
template <class P, class Fill> GEMM_DEVICE void fill_ring(const Params& params, const BlockPlace& place, Fill&& fill) {
  Ring<P> ring;
  Work work = params.work.at(place.worker, 0);
  Position tile = place.origin(params, P::plan.tile.m, work.tile);
  ptx::wait_for_previous_kernel();
  for (int step = 1; work; ++step) {
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, ring.advance()) {
      ring.wait_until_empty();
      fill(tile, k_tile * P::plan.tile.k, ring);
    }
    work = params.work.at(place.worker, step);
    tile = place.origin(params, P::plan.tile.m, work.tile);
  }
  ptx::let_next_kernel_start();
}

template <class P> GEMM_DEVICE void produce_by_tma(const Params& params, int warp_index) {
  if (warp_index > 1 || !ptx::elect()) return;
  constexpr Tile tile = P::plan.tile;
  const BlockPlace place(params);
  const TmaShare<P, Side::a> a(params, place);
  const TmaShare<P, Side::b> b(params, place);
  if (warp_index == 0) {
    return fill_ring<P>(params, place, [&](Position at, int k, const Ring<P>& ring) {
      ring.full().arrive_expecting((tile.m + tile.n) * tile.k * sizeof(ElementOf<P::plan.a.type>));
      a.load(at, k, ring.stage(), ring.full());
      b.load(at, k, ring.stage(), ring.full());
    });
  }
  // L2 is coherent, so it can be warmed while the previous kernel may still write the operands.
  const Work work = params.work.at(place.worker, 0);
  const Position at = place.origin(params, tile.m, work.tile);
#pragma unroll 1
  for (int k_tile = work.k_begin; k_tile < min(work.k_end, work.k_begin + params.prefetch_k_tiles); ++k_tile) {
    if (params.a.prefetches(at.column)) a.prefetch(at, k_tile * tile.k);
    if (params.b.prefetches(at.row)) b.prefetch(at, k_tile * tile.k);
  }
}

template <class P> GEMM_DEVICE void produce_by_cp_async(const Params& params) {
  fill_ring<P>(params, BlockPlace(params), [&](Position at, int k, const Ring<P>& ring) {
    with_order<P, Side::a>(
        params, [&](auto k_major) { TileCopy<P, Side::a, k_major, 128>(params, at, k).start(ring.stage()); });
    with_order<P, Side::b>(params, [&](auto k_major) {
      TileCopy<P, Side::b, k_major, 128>(params, at, k).start(ring.stage() + P::plan.shared.a_bytes);
    });
    ring.full().arrive_after_cp_async();
  });
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
