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
    for_each_quad(sums, [&](Quad& stored, const auto* values, int row, int column) {
      if (row < rows && column < columns)
        stored = {convert<Partial>(values[0]), convert<Partial>(values[1]), convert<Partial>(values[2]),
                  convert<Partial>(values[3])};
    });
  }

  template <class S> GEMM_DEVICE void add_to(S& sums) const {
    for_each_quad(sums, [&]<class Sum>(Quad quad, Sum* values, int, int) {
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = add(convert<Sum>(quad.values[i]), values[i]);
    });
  }

private:
  Quad* first_;
  int block_columns_;

  template <class S, class Body> GEMM_DEVICE void for_each_quad(S& sums, Body&& body) const {
#pragma unroll
    for (int block = 0; block < S::blocks; ++block) {
      Quad* quads = first_ + Index{block * S::row_step / 16 * 32} * block_columns_;
#pragma unroll
      for (int i = 0; i < S::columns / 8; ++i)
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
      .save(sums, params.a.extent - at.row, params.b.extent - at.column);
  return false;
}

} // namespace gemm::detail
