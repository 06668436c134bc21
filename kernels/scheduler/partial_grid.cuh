// A warp's accumulators in memory, laid out as its lanes hold them (see partial_offset).
#pragma once

#include "../support/policy.cuh"

namespace gemm::detail {

// A grid of blocks of 16 x 8 partial sums, as one lane sees it from its warp's first block.
template <class Partial, class S> class PartialGrid {
public:
  using Quad = Vector<Partial, 4>;
  static constexpr int quads = S::blocks * S::columns / 8; // of a lane

  // For a grid that holds one warp's accumulators and nothing else.
  GEMM_DEVICE explicit PartialGrid(void* grid)
      : first_(static_cast<Quad*>(grid) + LaneLayout().lane()), block_stride_(S::columns / 8 * 32) {}

  GEMM_DEVICE PartialGrid(void* grid, int block_columns, int row, int column)
      : first_(static_cast<Quad*>(grid) + (Index{row / 16} * block_columns + column / 8) * 32 + LaneLayout().lane()),
        block_stride_(Index{S::row_step / 16 * 32} * block_columns) {}

  static GEMM_DEVICE Quad quad(const S& accumulators, int index) {
    const auto* values = &accumulators.values[4 * index];
    return {convert<Partial>(values[0]), convert<Partial>(values[1]), convert<Partial>(values[2]),
            convert<Partial>(values[3])};
  }

  // Leaves out the blocks beyond `rows` and `columns`.
  GEMM_DEVICE void save(const S& accumulators, int rows = INT32_MAX, int columns = INT32_MAX) const {
#pragma unroll
    for (int index = 0; index < quads; ++index)
      if (index / in_block * S::row_step < rows && index % in_block * 8 < columns)
        stored(index) = quad(accumulators, index);
  }

  // A rolled loop over 64 registers' worth, because ptxas would spill in order to load everything at once.
  GEMM_DEVICE void add_to(S& accumulators) const {
    constexpr int at_once = (is_lean ? 64 : 256) / max(sizeof(Quad), 16U);
    constexpr int parts = ceil_div(quads, at_once);
#pragma unroll 1
    for (int part = 0; part < parts; ++part)
      dispatch<parts>(part, [&](auto known) {
#pragma unroll
        for (int index = known * at_once; index < min((known + 1) * at_once, quads); ++index) {
          const Quad loaded = stored(index);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            auto& value = accumulators.values[4 * index + i];
            value = add(convert<std::remove_reference_t<decltype(value)>>(loaded.values[i]), value);
          }
        }
      });
  }

private:
  static constexpr int in_block = S::columns / 8;
  Quad* first_;
  Index block_stride_;

  [[nodiscard]] GEMM_DEVICE Quad& stored(int index) const {
    return first_[index / in_block * block_stride_ + index % in_block * 32];
  }
};

} // namespace gemm::detail
