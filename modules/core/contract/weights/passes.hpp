// The Arguments of the kernels that prepare the operands of a product with packed weights.
#pragma once

#include "../epilogue/formula.hpp"
#include "../launch.hpp"
#include "layout.hpp"

namespace gemm::detail {

inline constexpr int weight_pass_threads = 256;

// Expands some strips of some matrices to column-major 16-bit weights, whose columns are whole k-tiles long.
struct ExpandArguments {
  static constexpr int k_tiles_at_once = 4;
  PackedLayout layout;
  Type type;
  const std::uint8_t* packed;
  Index packed_stride;
  int first_column; // of the packed matrix
  int columns;
  int skipped_columns; // between the two halves of those, which are then a gate's and its up projection's
  int batches;
  char* expanded;
  // The same columns of two f32 vectors: each factor times its column_scale, and the bias unless that is null.
  int vector_batches;
  float* scales;
  float* biases;
  Term column_scale;
  Term bias;

  [[nodiscard]] constexpr int column(int index) const {
    return first_column + index + (index >= columns / 2 ? skipped_columns : 0);
  }
};

// Copies A's rows into aligned ones, in the order of `rows`, and each in the order of `columns`. Either may be null.
struct ArrangeArguments {
  Matrices from;
  Index row_stride;
  Index column_stride;
  int source_rows;
  const std::int32_t* rows;
  const std::int32_t* columns;
  int m;
  int k;
  int batches;
  char* to;
  Index to_pitch_bytes;
};

enum class WeightPass { pack_scales, pack_codes, dequantize, expand, arrange };
const void* weight_pass_address(WeightPass pass);

} // namespace gemm::detail
