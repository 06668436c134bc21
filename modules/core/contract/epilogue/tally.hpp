// The sums along a side of D, and its largest magnitude. Each warp leaves its part in the workspace, and one more
// kernel combines the parts in a fixed order.
#pragma once

#include "output.hpp"

namespace gemm::detail {

inline constexpr int max_reducing_warps = 8192;

// Where the parts lie. They have the type that the epilogue computes in.
struct Tally {
  static constexpr int rows_in_part = 16; // of the sum of a column
  // Of the sum of a row:
  static constexpr int columns_in_reduced_part = 8; // from the reducing kernel
  static constexpr int columns_in_tile_part = 32;   // from the tile epilogue

  void* sums = nullptr;    // batches x parts x length
  void* largest = nullptr; // one for each warp
  Sums side = Sums::none;
  int parts = 0;
  int length = 0;

  constexpr Tally() = default;

  constexpr Tally(const Shape& shape, int columns_in_part) : side(shape.sums) {
    const auto columns = static_cast<int>(shape.gated() ? shape.n / 2 : shape.n);
    const auto rows = static_cast<int>(shape.m);
    if (side == Sums::none) return;
    parts = side == Sums::of_columns ? ceil_div(rows, rows_in_part)
                                     : ceil_div(columns, columns_in_part) * shape.halves_of_d();
    length = side == Sums::of_columns ? columns * shape.halves_of_d() : rows;
  }

  Tally(const Launch& launch, int columns_in_part) : Tally(launch.shape, columns_in_part) {
    if (!launch.shape.tallies()) return;
    sums = launch.scratch + launch.tiling.tally_offset;
    if (launch.shape.amax) largest = static_cast<char*>(sums) + sums_bytes(launch.shape);
  }

  [[nodiscard]] constexpr Index sums_bytes(const Shape& shape) const {
    return round_up(shape.batches * parts * length * bytes(value_type(shape.d_type)), 16);
  }

  [[nodiscard]] constexpr Index workspace_bytes(const Shape& shape, Index warps) const {
    return sums_bytes(shape) + (shape.amax ? warps * bytes(value_type(shape.d_type)) : 0);
  }
};

// The Arguments of the kernel that combines the parts. A block takes `width` sums at a time.
struct TotalArguments {
  static constexpr int width = 16;
  static constexpr int threads = 32 * width;
  Tally tally;
  Index groups; // of `width` sums, in all batches
  int warps;    // that left a largest magnitude
  Term sums;
  Term amax;
};

// For an epilogue that computes in f32 or f64.
const void* total_kernel_address(Type value);

} // namespace gemm::detail
