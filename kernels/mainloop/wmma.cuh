// A warp's multiplier on WMMA fragments.
#pragma once

#include "../../include/gemm/warp.cuh"
#include "mma.cuh"

namespace gemm::detail {

template <class P, Variant variant> class WmmaMultiplier {
  using T = ElementOf<variant.a>;
  static constexpr int m = P::plan.instruction.m;
  static constexpr int n = P::plan.instruction.n;
  static constexpr int down = P::plan.warp_tile.m / m;
  static constexpr int across = P::plan.warp_tile.n / n;
  using Part = WarpMultiply<T, m, n, 16, P::plan.a.order, P::plan.b.order, typename P::Partial>;

public:
  static constexpr int steps = P::plan.warp_tile.k / 16;
  struct Operands {
    typename Part::A a[down];
    typename Part::B b[across];
  };

  GEMM_DEVICE WmmaMultiplier(const ThreadLoads& /*arguments*/, Tile first) : first_(first) {}

  GEMM_DEVICE void load(Operands& operands, const char* stage, int step) const {
    load_side<Side::a, variant.a_k_major, m>(operands.a, stage, first_.m, step);
    load_side<Side::b, variant.b_k_major, n>(operands.b, stage + P::plan.stage[1].offset, first_.n, step);
  }

  GEMM_DEVICE void multiply(const Operands& operands) {
#pragma unroll
    for (int i = 0; i < down * across; ++i)
      parts_[i / across][i % across].multiply_add(operands.a[i / across], operands.b[i % across]);
  }

  // A fragment's layout is not documented, so the accumulators pass through shared memory, 32 x 32 at a time.
  GEMM_DEVICE void finish(Accumulators<P>& accumulators, char* scratch) const {
    const LaneLayout lane;
    auto* square = reinterpret_cast<typename P::Partial*>(scratch);
#pragma unroll
    for (int row = 0; row < down * m; row += 32) {
#pragma unroll
      for (int column = 0; column < across * n; column += 32) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int part_row = i / (32 / n) * m;
          const int part_column = i % (32 / n) * n;
          parts_[(row + part_row) / m][(column + part_column) / n].store(square + part_row * 32 + part_column, 32);
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 32; ++i)
          accumulators.at(row / 16 + i / 16, column / 2 + i % 16) =
              square[(i / 16 * 16 + lane.row(i)) * 32 + lane.column(i % 16)];
        __syncwarp();
      }
    }
  }

private:
  Tile first_;
  Part parts_[down][across];

  template <Side side, bool k_major, int extent, class Fragment, int count>
  GEMM_DEVICE void load_side(Fragment (&to)[count], const char* tile, int first_outer, int step) const {
    constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
    const char* first = tile + layout.element_offset(first_outer, first_.k);
#pragma unroll
    for (int i = 0; i < count; ++i)
      Part::load(to[i], reinterpret_cast<const T*>(first + layout.element_offset(i * extent, 16 * step)),
                 layout.row_elements());
  }
};

} // namespace gemm::detail
