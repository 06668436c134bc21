#include "layout.hpp"

#include <algorithm>

namespace gemm::python {

Numbers Operand::shape(const Numbers& batch) const {
  Numbers all = has_batch ? batch : Numbers();
  if (has_rows) all.push_back(rows);
  if (has_columns) all.push_back(columns);
  return all;
}

Numbers Operand::own_batch() const {
  Numbers batch;
  for (int i = 0; i < array.dimensions() - int{has_rows} - int{has_columns}; ++i) batch.push_back(array.shape[i]);
  return batch;
}

void Operand::spread(const Numbers& batch) {
  const Numbers target = shape(batch);
  const int missing = target.size() - array.dimensions();
  Numbers strides;
  bool fits = missing >= 0;
  for (int i = 0; fits && i < target.size(); ++i) {
    const Index extent = i < missing ? 1 : array.shape[i - missing];
    fits = extent == 1 || extent == target[i];
    strides.push_back(extent == 1 ? 0 : array.strides[i - missing]);
  }
  if (!fits) raise(PyExc_ValueError, array.name, " has shape ", array.shape, ", which does not broadcast to ", target);
  batch_strides = has_batch ? strides : Numbers(batch.size());
  row_stride = has_rows ? strides[has_batch ? batch.size() : 0] : 0;
  column_stride = has_columns ? strides[target.size() - 1] : 0;
}

Numbers broadcast_batch(const Operands& operands) {
  Numbers longer = operands[a].own_batch();
  Numbers shorter = operands[b].own_batch();
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  for (int i = 0; i < shorter.size(); ++i) {
    Index& extent = longer[longer.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (shorter[i] != 1 && shorter[i] != extent)
      raise(PyExc_ValueError, "a has shape ", operands[a].array.shape, " and b has shape ", operands[b].array.shape,
            ": their batch dimensions do not broadcast");
  }
  return longer;
}

bool has_one_batch_stride(const Operand& operand, const Numbers& batch) {
  std::optional<Index> expected;
  for (int i = batch.size() - 1; i >= 0; --i) {
    if (batch[i] == 1) continue;
    if (expected && operand.batch_strides[i] != *expected) return false;
    expected = operand.batch_strides[i] * batch[i];
  }
  return true;
}

Layout::Layout(const Operands& operands, const Numbers& batch, bool keeps_positions)
    : operands_(operands), rows_{.extent = operands[d].rows, .strides = {}} {
  for (std::size_t role = 0; role < role_count; ++role) rows_.strides[role] = operands[role].row_stride;
  for (int i = 0; i < batch.size(); ++i) {
    if (batch[i] == 0) {
      batches_.extent = outer_count_ = 0;
      return;
    }
    if (batch[i] == 1) continue;
    Axis axis{.extent = batch[i], .strides = {}};
    bool merges = outer_count_ > 0;
    for (std::size_t role = 0; role < role_count; ++role) {
      axis.strides[role] = operands[role].batch_strides[i];
      merges = merges && outer_[outer_count_ - 1].strides[role] == axis.strides[role] * axis.extent;
    }
    if (merges) axis.extent *= outer_[--outer_count_].extent;
    outer_[outer_count_++] = axis;
  }
  if (outer_count_ > 0 && operands[a].has_batch && !keeps_positions) fold_into_rows();
  if (outer_count_ == 0) return;
  Axis& longest = *std::ranges::max_element(outer_, outer_ + outer_count_, {}, &Axis::extent);
  batches_ = std::exchange(longest, outer_[outer_count_ - 1]);
  --outer_count_;
}

// Whether an operand's rows are other than the result's.
bool Layout::keeps_own_rows(Role role) const {
  return role == b || role == b_blocks || !operands_[role].has_batch ||
         (role == a_blocks && operands_[role].rows != operands_[d].rows);
}

// When every batch has the same B, one tall product fills the GPU better than a batch of short ones, and reads B once.
void Layout::fold_into_rows() {
  const Axis& inner = outer_[outer_count_ - 1];
  if (inner.strides[b] != 0 || inner.strides[b_scale] != 0 || inner.strides[b_blocks] != 0 || keeps_own_rows(a_blocks))
    return;
  if (inner.strides[bias] != 0 && operands_[bias].columns != 1) return; // The bias would no longer be a vector.
  constexpr Role follow_rows[] = {a, d, c, residual, gradient_at, pre_activation, a_blocks, out_scale, bias, a_scale};
  const auto continues = [&](Role role) { return inner.strides[role] == rows_.strides[role] * rows_.extent; };
  if (rows_.extent != 1 && !std::ranges::all_of(follow_rows, continues)) return;
  if (rows_.extent == 1)
    for (const Role role : follow_rows) rows_.strides[role] = inner.strides[role];
  rows_.extent *= inner.extent;
  --outer_count_;
}

Index Layout::calls() const {
  Index count = 1;
  for (int i = 0; i < outer_count_; ++i) count *= outer_[i].extent;
  return count;
}

std::optional<gemm_view> Layout::matrix(Role role) const {
  const Operand& operand = operands_[role];
  const Index row_stride = rows_.strides[role];
  const Index column_stride = operand.column_stride;
  const bool repeats_one_row = role >= bias && row_stride == 0;
  const Index rows = keeps_own_rows(role) ? operand.rows : repeats_one_row ? 1 : rows_.extent;
  const Index columns = operand.columns;
  const auto view = [&](gemm_order order, Index pitch) {
    return gemm_make_view(operand.array.type, operand.array.data, rows, columns, order, pitch);
  };
  if (operand.array.packing != 0) return view(GEMM_COLUMN_MAJOR, 0);
  if (rows == 0 || columns == 0 || batches_.extent == 0) return view(GEMM_ROW_MAJOR, columns);
  if (row_stride < 0 || column_stride < 0 || batches_.strides[role] < 0) return {};
  if (column_stride == 1) return view(GEMM_ROW_MAJOR, rows == 1 ? columns : row_stride);
  if (row_stride == 1) return view(GEMM_COLUMN_MAJOR, columns == 1 ? rows : column_stride);
  if (columns == 1) return view(GEMM_ROW_MAJOR, rows == 1 ? 1 : row_stride);
  if (rows == 1) return view(GEMM_COLUMN_MAJOR, column_stride);
  return {};
}

bool Layout::describes(Role role) const {
  return matrix(role).has_value() && (!operands_[role].array.conjugated || role == a || role == b);
}

gemm_view Layout::view(Role role, Index call) const {
  const Array& array = operands_[role].array;
  Index offset = 0;
  for (int i = 0; i < outer_count_; call /= outer_[i++].extent)
    offset += call % outer_[i].extent * outer_[i].strides[role];
  gemm_view view = matrix(role).value();
  view.data = array.data + offset * array.element_bytes;
  view.packing = array.packing;
  view.conjugate = array.conjugated ? 1 : 0;
  view.batch_stride = batches_.strides[role];
  const bool is_written = role == d || role == pre_activation || role == out_scale;
  view.batches = (is_written && operands_[role].has_batch) || view.batch_stride != 0 ? batches_.extent : 1;
  return view;
}

} // namespace gemm::python
