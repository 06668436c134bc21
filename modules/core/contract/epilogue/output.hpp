// D, as every epilogue sees it.
#pragma once

#include "../launch.hpp"
#include "../tile_layout.hpp"

namespace gemm::detail {

struct Output {
  Matrices matrices;
  Index pitch_bytes;
  int rows;
  int columns; // of each half, if it holds the gradients of gate and up
  int batches;
  int columns_of_warp; // that its accumulators cover
  Type type;
  int element_bytes;
  bool row_major;
  bool by_tma; // it can store the subtiles that do not cross a ragged end of a line

  explicit Output(const Launch& launch)
      : matrices(launch.d), pitch_bytes(detail::pitch_bytes(launch.d)), rows(static_cast<int>(launch.d.rows)),
        columns(static_cast<int>(launch.d.columns / launch.shape.halves_of_d())),
        batches(static_cast<int>(launch.d.batches)), columns_of_warp(warp_columns(launch.build.plan, launch.tiling)),
        type(launch.d.type), element_bytes(bytes(type)), row_major(launch.shape.d_row_major),
        by_tma(suits_tma(launch.build.plan, launch.shape, launch.tiling)) {}

  // A box must start on 16 bytes, which a group inside a line does not. A kernel that leaves its slices to the reducing
  // kernel stores nothing.
  static constexpr bool suits_tma(const Plan& plan, const Shape& shape, const Tiling& tiling) {
    return plan.store == Store::tma && shape.d_aligned && tiling.reduced_slices == 0 &&
           (shape.d_row_major ? warp_columns(plan, tiling) * bytes(shape.d_type) % 16 == 0
                              : shape.groups != Groups::along_m);
  }

  // A narrowed tile may fall short only in its last subtile, and TMA clips lines only in whole 16 bytes.
  static constexpr bool suits_straight_stores(const Plan& plan, const Shape& shape, const Tiling& tiling) {
    const int size = bytes(shape.d_type);
    return suits_tma(plan, shape, tiling) &&
           warp_columns(plan, tiling) > ((plan.warp_tile.n - 1) & -subtile_columns(plan, size)) &&
           (shape.d_row_major ? shape.n : shape.m) * size % 16 == 0;
  }

  [[nodiscard]] constexpr bool contains(Position first, int row_count = 1, int column_count = 1) const {
    return row_count <= rows - first.row && column_count <= columns - first.column;
  }

  // A row-major tensor of the formula that has an element for each of these.
  [[nodiscard]] AnyView view_of(const Term& term) const {
    return AnyView(term.type, std::bit_cast<const void*>(term.data), rows, columns, Order::row_major, term.row_stride)
        .batched(batches, term.batch_stride);
  }

  [[nodiscard]] constexpr Position nearest(Position at) const { return nearest(at, rows); }
  [[nodiscard]] constexpr Position nearest(Position at, int rows_end) const {
    return {min(at.row, rows_end - 1), min(at.column, columns - 1), at.batch};
  }

  // The order and the size are arguments, because most kernels know them at compile time.
  [[nodiscard]] constexpr char* address(Position at, bool by_rows, Index size) const {
    return const_cast<char*>(matrices[at.batch]) + (by_rows ? at.row : at.column) * pitch_bytes +
           (by_rows ? at.column : at.row) * size;
  }
};

// D for an epilogue that stages it in subtiles of `columns`.
struct StagedOutput : Output {
  TensorMap map;

  StagedOutput(const Launch& launch, int columns) : Output(launch) {
    const SubtileLayout subtile{columns, element_bytes, row_major};
    if (by_tma) launch.maps.encode(map, launch.d, type, {subtile.line_bytes(), row_major ? 16 : columns});
  }
};

} // namespace gemm::detail
