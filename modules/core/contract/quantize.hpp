// The Arguments of the kernels that quantise: a matrix in memory, or the sums that a product left in the workspace.
#pragma once

#include "reduce.hpp"

namespace gemm::detail {

// Of a matrix whose lines are its rows. Half a warp takes 128 elements of a row, 8 in each lane.
struct QuantizeArguments {
  static constexpr int threads = 256;
  static constexpr int runs_in_pass = threads / 16; // of 128 elements

  Term from;
  Term values;
  Term scales;
  int rows;
  int columns;
  Divisor runs_in_row;
  Divisor bands;  // in a batch: rows, or 128 rows each if blocks are tall
  int items;      // runs of a band
  bool wide;      // a block has 128 columns, and not one
  bool in_chunks; // the rows of `from` and `values` are contiguous, and aligned for a lane's 8 elements
};

// A block of threads takes 16 x 128 of D, and each of its warps 16 x 8.
struct QuantizingReduceArguments : ReduceArguments {
  static constexpr int threads = 32 * scale_block / 8;
  ScalesOf<float> scales;
  GroupTiles blocks; // its ends are null without groups along M
  Divisor block_rows;
  UngroupedRows ungrouped;

  explicit QuantizingReduceArguments(const Launch& launch)
      : ReduceArguments(launch), scales(launch.scales.d),
        blocks{launch.shape.groups == Groups::along_m ? launch.ends : GroupEnds{}, Divisor(16),
               Divisor(ceil_div(d.columns, scale_block))},
        block_rows(ceil_div(d.rows, 16)), ungrouped(launch) {}

  // With groups there may be more, since each starts a new row of them.
  [[nodiscard]] constexpr int count() const { return block_rows.value * blocks.columns.value * d.batches; }
};

// Host addresses of __global__ functions, which take those Arguments.
const void* quantize_kernel_address(Type from, bool tall);
const void* quantizing_reduce_kernel_address();

} // namespace gemm::detail
