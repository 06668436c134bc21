// A kernel's compile-time description, and the accumulators that a warp holds.
#pragma once

#include "../../modules/core/contract/parts.hpp"
#include "../../modules/core/contract/planning.hpp"
#include "steering.cuh"

namespace gemm::detail {

// Kernels take this type, because nvcc cannot pass a struct to a __global__ template.
template <Config config, class UserFunctor, bool is_flexible> struct Policy {
  using Functor = UserFunctor;
  static constexpr Plan plan = make_plan(config);
  static constexpr bool flexible = is_flexible;
  static constexpr Build build{plan, flexible, !std::same_as<Functor, Identity>};
  static constexpr Variants variants{plan, flexible};
  using Partial = ElementOf<plan.accumulator>;
  using Sum = std::conditional_t<plan.accumulator == Type::f16, float, Partial>; // once the mainloop is over

  // A flexible kernel writes any type and order; for the others these fold to constants.
  static constexpr Type fixed_output = flexible ? Type::automatic : plan.d.type;
  static GEMM_DEVICE Type type(const Output& d) { return flexible ? d.type : fixed_output; }
  static GEMM_DEVICE bool row_major(const Output& d) {
    if constexpr (flexible) return d.row_major;
    else return plan.d.order == Order::row_major;
  }
};

// A warp's accumulators, in the tensor cores' layout: `blocks` blocks of 16 rows, `row_step` rows apart. Of each
// 16 x 8, a lane holds two neighbours in row lane / 4, then the two that lie 8 rows below.
template <class T, int block_count, int column_count, int block_row_step> struct WarpValues {
  using Value = T;
  static constexpr int blocks = block_count;
  static constexpr int columns = column_count;
  static constexpr int row_step = block_row_step;
  static constexpr int rows = (blocks - 1) * row_step + 16; // from the first to the last
  static constexpr int in_block = columns / 2;
  Value values[blocks * in_block];

  GEMM_DEVICE Value& at(int block, int index) { return values[block * in_block + index]; }
  [[nodiscard]] GEMM_DEVICE const Value& at(int block, int index) const { return values[block * in_block + index]; }
};

// A warpgroup's instruction spans 64 rows, of which each warp has 16.
template <class P, class Value = typename P::Sum>
using Accumulators = WarpValues<Value, P::plan.warp_tile.m / 16, P::plan.warp_tile.n,
                                P::plan.math == Math::wgmma && !widens(P::plan) ? 64 : 16>;

// Where a warp's accumulators lie in its block's tile, and which of the tile's warps it is.
struct WarpPlace {
  int row;
  int column;
  int warp;

  [[nodiscard]] GEMM_DEVICE Position in(Position tile) const {
    return {tile.row + row, tile.column + column, tile.batch};
  }
};

// A position takes about 200 ns to work out. Otherwise the compiler leaves that until the epilogue needs it.
GEMM_DEVICE Position computed_here(Position at) { return {opaque(at.row), opaque(at.column), opaque(at.batch)}; }

// It is worked out afresh at each use, or else all that follows from it would be kept in registers between jobs.
template <class Scheduler> GEMM_DEVICE BlockPlace place_of_block(const Scheduler& scheduler) {
  return scheduler.place(opaque(static_cast<int>(blockIdx.x)));
}

// Where a lane's values lie in the warp's accumulators.
class LaneLayout {
public:
  [[nodiscard]] GEMM_DEVICE int lane() const { return static_cast<int>(lane_); }
  [[nodiscard]] GEMM_DEVICE int row(int index) const { return static_cast<int>(lane_ / 4) + row_offset(index); }
  [[nodiscard]] GEMM_DEVICE int column(int index) const {
    return static_cast<int>(lane_ % 4 * 2) + column_offset(index);
  }
  [[nodiscard]] GEMM_DEVICE Position position(Position first, int index) const {
    return {first.row + row(index), first.column + column(index), first.batch};
  }

  // From the lane's first value.
  static constexpr int row_offset(int index) { return index / 2 % 2 * 8; }
  static constexpr int column_offset(int index) { return index / 4 * 8 + index % 2; }

private:
  unsigned lane_ = opaque(threadIdx.x) % 32;
};

} // namespace gemm::detail
