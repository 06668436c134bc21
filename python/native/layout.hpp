// Turns arrays that broadcast as in torch.matmul into the library's strided batches of matrices.
#pragma once

#include "array.hpp"

#include <array>

namespace gemm::python {

// An array as one matrix for each index of the product's batch dimensions. A stride is 0 where the array repeats.
struct Operand {
  Array array;
  Index rows = 1;
  Index columns = 1;
  bool has_rows = true; // whether the array has a dimension for its rows, which a 1-D A and its product lack
  bool has_columns = true;
  bool has_batch = true; // whether it may have batch dimensions, which what the groups divide may not

  Index row_stride = 0;
  Index column_stride = 0;
  Numbers batch_strides;

  // The shape that the array broadcasts to.
  [[nodiscard]] Numbers shape(const Numbers& batch) const;
  // The array's own batch dimensions.
  [[nodiscard]] Numbers own_batch() const;
  // Sets the strides, or raises ValueError if the array does not broadcast.
  void spread(const Numbers& batch);
};

// a_blocks and b_blocks are scales in blocks. The roles from bias on are vectors.
enum Role : std::size_t {
  a,
  b,
  d,
  c,
  residual,
  gradient_at,
  pre_activation,
  a_blocks,
  b_blocks,
  out_scale,
  bias,
  a_scale,
  b_scale,
  role_count
};
using Operands = std::array<Operand, role_count>;

// The batch dimensions of the product of A and B.
Numbers broadcast_batch(const Operands& operands);

// The calls of the library that a product takes. There is one, unless the batch dimensions cannot be merged.
class Layout {
public:
  // The operands must have been spread over `batch`, which counts the groups if there are any.
  // If it `keeps_positions`, the library's rows and batches are the caller's.
  Layout(const Operands& operands, const Numbers& batch, bool keeps_positions);

  [[nodiscard]] Index calls() const;
  // Whether a view can describe the operand as it lies in memory.
  [[nodiscard]] bool describes(Role role) const;
  [[nodiscard]] gemm_view view(Role role, Index call) const;

private:
  struct Axis {
    Index extent;
    Index strides[role_count];
  };

  [[nodiscard]] bool keeps_own_rows(Role role) const;
  void fold_into_rows();
  [[nodiscard]] std::optional<gemm_view> matrix(Role role) const;

  const Operands& operands_;
  Axis rows_;
  Axis batches_{.extent = 1, .strides = {}}; // the axis that the library walks
  Axis outer_[max_dimensions];               // the axes that the calls walk
  int outer_count_ = 0;
};

// Whether one stride walks all the operand's batch dimensions.
bool has_one_batch_stride(const Operand& operand, const Numbers& batch);

} // namespace gemm::python
