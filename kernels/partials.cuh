// Split-K and stream-K: how a warp's sums leave it, and join another's. The order of every addition is fixed.
#pragma once

#include "ptx/sync.cuh"

namespace gemm::detail {

// A grid of blocks of partial sums (see partial_offset), as one lane sees it from its warp's first block.
template <class Partial> class PartialGrid {
  using Quad = Vector<Partial, 4>;

public:
  GEMM_DEVICE PartialGrid(void* grid, int block_columns, int row, int column)
      : first_(static_cast<Quad*>(grid) + (Index{row / 16} * block_columns + column / 8) * 32 + LaneLayout().lane()),
        block_columns_(block_columns) {}

  // Leaves out the blocks beyond `rows` and `columns`.
  template <class S> GEMM_DEVICE void save(const S& sums, int rows = INT32_MAX, int columns = INT32_MAX) const {
    for_each_quad<0, quad_count<S>>(sums, [&](Quad& stored, const auto* values, int row, int column) {
      if (row < rows && column < columns)
        stored = {convert<Partial>(values[0]), convert<Partial>(values[1]), convert<Partial>(values[2]),
                  convert<Partial>(values[3])};
    });
  }

  // A rolled loop over 64 registers' worth, because ptxas would spill in order to load everything at once.
  template <class S> GEMM_DEVICE void add_to(S& sums) const {
    constexpr int at_once = 256 / max(sizeof(Quad), 16U);
    constexpr int parts = ceil_div(quad_count<S>, at_once);
#pragma unroll 1
    for (int part = 0; part < parts; ++part)
      dispatch<parts>(part, [&](auto index) {
        for_each_quad<index * at_once, at_once>(sums, [&]<class Sum>(Quad quad, Sum* values, int, int) {
#pragma unroll
          for (int i = 0; i < 4; ++i) values[i] = add(convert<Sum>(quad.values[i]), values[i]);
        });
      });
  }

private:
  template <class S> static constexpr int quad_count = S::blocks * S::columns / 8;
  Quad* first_;
  int block_columns_;

  template <int first, int count, class S, class Body> GEMM_DEVICE void for_each_quad(S& sums, Body&& body) const {
#pragma unroll
    for (int index = first; index < min(first + count, quad_count<S>); ++index) {
      const int block = index / (S::columns / 8);
      const int i = index % (S::columns / 8);
      Quad* quads = first_ + Index{block * S::row_step / 16 * 32} * block_columns_;
      body(quads[i * 32], &sums.values[block][4 * i], block * S::row_step, 8 * i);
    }
  }
};

// Where a warp's sums lie in its block's tile, and which warp of which block of its worker it is.
struct WarpPlace {
  int row;
  int column;
  int warp;
  int rank;
};

// Passes sums through the workspace as `work` asks. True if they are now whole, and this warp writes them to D at `at`.
template <class P, class S>
GEMM_DEVICE bool exchange_partials(const Params& params, const Work& work, WarpPlace place, Position at, S& sums) {
  using Partial = typename P::Partial;
  constexpr Tile tile = P::plan.tile;
  const Partials& partials = params.partials;
  const auto index = [&](int slot) { return Index{slot} * params.worker_blocks.value + place.rank; };
  const auto flag = [&](int slot) { return partials.flags + index(slot) * flags_per_slot + place.warp; };
  const auto grid = [&](int slot) {
    return PartialGrid<Partial>(static_cast<Partial*>(partials.slots) + index(slot) * (tile.m * tile.n), tile.n / 8,
                                place.row, place.column);
  };
  if (work.load_slot >= 0) {
    while (ptx::load_acquire(flag(work.load_slot)) != partials.token) {
    }
    __syncwarp();
    if (lane() == 0) *flag(work.load_slot) = 0; // a graph replays the same token
    grid(work.load_slot).add_to(sums);
  }
  if (work.save_slot >= 0) {
    grid(work.save_slot).save(sums);
    __syncwarp();
    if (lane() == 0) ptx::store_release(flag(work.save_slot), partials.token);
    return false;
  }
  if (partials.slices == 0) return true;
  const Index matrix = Index{partials.slices > 1 ? work.slice : 0} * params.d.batches + at.batch;
  PartialGrid<Partial>(static_cast<Partial*>(partials.data) + matrix * partials.batch_elements, partials.block_columns,
                       at.row, at.column)
      .save(sums, params.a.extent - at.row, min(params.b.extent - at.column, params.tile_columns));
  return false;
}

} // namespace gemm::detail
