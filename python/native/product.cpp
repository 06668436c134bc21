#include "product.hpp"

#include "device.hpp"

#include <algorithm>

namespace gemm::python {
namespace {

// Beyond this many calls, it is quicker to copy the operands so that one call will do.
constexpr Index max_calls = 16;

constexpr Role inputs[] = {a, b, c, residual, gradient_at, a_blocks, b_blocks, bias, a_scale, b_scale};

bool is_gated(gemm_activation activation) {
  return activation == GEMM_ACTIVATION_SWIGLU || activation == GEMM_ACTIVATION_GEGLU ||
         activation == GEMM_ACTIVATION_GEGLU_TANH || activation == GEMM_ACTIVATION_CLAMPED_SWIGLU;
}

// Gives a vector the extents that its own last dimensions have, where the operand has such dimensions at all.
void take_extents(Operand& operand, const Array& array) {
  const auto repeats = [&](int dimension) { return dimension < 0 || array.shape[dimension] == 1; };
  const int last = array.dimensions() - 1;
  if (operand.has_columns && repeats(last)) operand.columns = 1;
  if (operand.has_rows && repeats(operand.has_columns ? last - 1 : last)) operand.rows = 1;
}

// A 1-D array is a row.
gemm_view view_of_tally(const Array& array) {
  const int last = array.dimensions() - 1;
  if (last == 1 && array.shape[1] == 1)
    return gemm_make_view(array.type, array.data, array.shape[0], 1, GEMM_ROW_MAJOR, array.strides[0]);
  if (last < 0) return gemm_make_view(array.type, array.data, 1, 1, GEMM_ROW_MAJOR, 1);
  return gemm_make_view(array.type, array.data, 1, array.shape[last], GEMM_COLUMN_MAJOR, array.strides[last]);
}

gemm_view view_of_indices(const Array& array) {
  return gemm_make_view(array.type, array.data, 1, array.shape[0], GEMM_ROW_MAJOR, array.shape[0]);
}

} // namespace

void require(gemm_status status) {
  switch (status) {
  case GEMM_OK: return;
  case GEMM_INVALID_ARGUMENT:
  case GEMM_WORKSPACE_TOO_SMALL: raise(PyExc_ValueError, gemm_last_error());
  case GEMM_UNSUPPORTED: raise(PyExc_TypeError, gemm_last_error());
  case GEMM_OUT_OF_MEMORY: raise(PyExc_MemoryError, gemm_last_error());
  default: raise(PyExc_RuntimeError, gemm_last_error());
  }
}

Product::Product(const Framework& framework, Array left, Array right, const gemm_options& options, Training training,
                 Groups groups)
    : framework_(framework), options_(options), sums_(std::move(training.sums)), amax_(std::move(training.amax)),
      groups_(std::move(groups)) {
  for (const Array* array : {&left, &right}) {
    if (!array->given()) raise(PyExc_TypeError, array->name, " is None, not an array");
    if (array->dimensions() == 0) raise(PyExc_ValueError, array->name, " has no dimensions: it needs at least one");
  }
  const bool has_rows = left.dimensions() > 1;
  const bool has_columns = right.dimensions() > 1;
  const Index m = left.extent_from_end(2);
  const Index n = has_columns ? right.extent_from_end(1) : 1;
  const Index k = left.extent_from_end(1);
  if (const Index depth = right.extent_from_end(has_columns ? 2 : 1); depth != k)
    raise(PyExc_ValueError, left.name, " has shape ", left.shape, ", so K is ", k, ", but ", right.name, "'s K is ",
          depth);
  const bool doubles = is_gated(options.activation) && training.gradient_at.given();
  const bool gated = is_gated(options.activation) && !doubles;
  if (doubles && !has_columns) raise(PyExc_ValueError, "a gated activation's gradient needs a matrix as ", right.name);
  if (gated && n % 2 != 0) raise(PyExc_ValueError, "N is ", n, ", but a gated activation needs two equal halves");

  for (Operand& operand : operands_) {
    operand.rows = m;
    operand.columns = gated ? n / 2 : doubles ? 2 * n : n;
    operand.has_rows = has_rows;
    operand.has_columns = has_columns;
  }
  operands_[a].columns = operands_[b].rows = k;
  operands_[a].has_columns = operands_[b].has_rows = true;
  operands_[b].columns = operands_[pre_activation].columns = operands_[bias].columns = operands_[b_scale].columns = n;
  operands_[out_scale].columns = blocks_in(operands_[d].columns);
  operands_[a].array = std::move(left);
  operands_[b].array = std::move(right);
  batch_ = broadcast_batch(operands_);
  if (groups_.ends.given()) divide_into_groups();
  for (const Role role : {a, b}) add(role, std::move(operands_[role].array));
  add_matrix(gradient_at, std::move(training.gradient_at));
  add_matrix(pre_activation, std::move(training.pre_activation));
  add_matrix(out_scale, std::move(training.out_scale));
}

// The groups are the one batch dimension. gemm._groups has checked the shapes.
void Product::divide_into_groups() {
  for (Array* indices : {&groups_.ends, &groups_.gather}) {
    if (!indices->given()) continue;
    indices->require_beside(operands_[a].array);
    if (!indices->contiguous() || framework_.is_negated(*indices)) *indices = framework_.copy(*indices, indices->shape);
  }
  batch_ = groups_.ends.shape;
  operands_[a].has_batch = false;
  if (operands_[b].array.dimensions() == 2) {
    options_.groups = GEMM_GROUPS_ALONG_K;
    operands_[b].has_batch = false;
    return;
  }
  options_.groups = GEMM_GROUPS_ALONG_M;
  for (const Role role : {d, c, residual, a_scale, a_blocks, out_scale}) operands_[role].has_batch = false;
  if (groups_.gather.given())
    for (const Role role : {d, c, residual, a_scale, bias, out_scale}) operands_[role].rows = groups_.gather.shape[0];
}

void Product::add(Role role, Array array) {
  if (role != a) array.require_beside(operands_[a].array);
  operands_[role].array = std::move(array);
  operands_[role].spread(batch_);
}

void Product::add_matrix(Role role, Array array) {
  if (!array.given()) return;
  if (role == d || role == pre_activation || role == out_scale) {
    const Numbers shape = operands_[role].shape(batch_);
    if (!std::ranges::equal(std::span<const Index>(array.shape), std::span<const Index>(shape)))
      raise(PyExc_ValueError, array.name, " has shape ", array.shape,
            role == d           ? ", but the result has shape "
            : role == out_scale ? ", but the result's scales have shape "
                                : ", but the product has shape ",
            shape);
    if (array.read_only) raise(PyExc_ValueError, array.name, " is read-only");
  }
  add(role, std::move(array));
}

void Product::add_bias(Array array) {
  if (!array.given()) return;
  Operand& operand = operands_[bias];
  take_extents(operand, array);
  add(bias, std::move(array));
  if (operand.rows != 1 && operand.columns != 1)
    raise(PyExc_ValueError, "bias has shape ", operand.array.shape,
          ", but must be a row or a column: pass a matrix as c");
}

void Product::add_scale(Role role, Array array) {
  if (!array.given()) return;
  Operand& operand = operands_[role];
  (role == a_scale ? operand.columns : operand.rows) = 1;
  operand.has_rows = true;
  operand.has_columns = role == b_scale || array.dimensions() > 1; // A 1-D scale of A runs down its rows.
  take_extents(operand, array);
  add(role, std::move(array));
}

// Scales that differ along K are in blocks. When K is one block, it is those that no row or column of scales could be.
bool Product::are_in_blocks(const Array& of_a, const Array& of_b) const {
  const Operand& left = operands_[a];
  if (const Index blocks = blocks_in(left.columns); blocks != 1)
    return ((of_a.dimensions() > 1 || (of_a.dimensions() == 1 && !left.has_rows)) &&
            of_a.extent_from_end(1) == blocks) ||
           (of_b.dimensions() > 1 && of_b.extent_from_end(2) == blocks);
  const auto counts_blocks = [](Index count, Index extent) { return count > 1 && count == blocks_in(extent); };
  const bool is_fp8 = left.array.type == GEMM_E4M3 || left.array.type == GEMM_E5M2;
  if (!is_fp8 || !of_a.given() || !of_b.given()) return false;
  if (of_b.dimensions() > 1 && counts_blocks(of_b.extent_from_end(1), operands_[b].columns)) return true;
  const Index rows = of_a.extent_from_end(2);
  if (!groups_.gather.given()) return counts_blocks(rows, left.rows);
  if (rows > 1 && rows == left.rows && rows == operands_[d].rows)
    raise(PyExc_ValueError, "a_scale has shape ", of_a.shape,
          ", which with a K of one block fits both a's rows and the ",
          "result's: give a 1-D a_scale in the result's order, such as a_scale[gather, 0]");
  return rows != operands_[d].rows && (rows == left.rows || counts_blocks(rows, left.rows));
}

void Product::add_scales(Array of_a, Array of_b) {
  if (!are_in_blocks(of_a, of_b)) {
    add_scale(a_scale, std::move(of_a));
    return add_scale(b_scale, std::move(of_b));
  }
  if (!of_a.given() || !of_b.given())
    raise(PyExc_ValueError, (of_a.given() ? of_a : of_b).name, " has scales in blocks, so there must be ",
          (of_a.given() ? of_b : of_a).name, " too");
  if (of_a.dimensions() == 1 && operands_[a].has_rows && of_a.shape[0] != 1)
    raise(PyExc_ValueError, "a_scale has shape ", of_a.shape,
          ", but beside scales in blocks it needs rows and columns");
  const Index m = operands_[a].rows;
  const Index n = operands_[b].columns;
  const bool is_tall = m > 128 && operands_[a].has_rows && of_a.extent_from_end(2) == blocks_in(m);
  operands_[a_blocks].rows = is_tall ? blocks_in(m) : m;
  operands_[a_blocks].columns = operands_[b_blocks].rows = blocks_in(operands_[a].columns);
  operands_[b_blocks].columns = of_b.extent_from_end(1) == n ? n : blocks_in(n);
  operands_[a_blocks].has_columns = operands_[b_blocks].has_rows = operands_[b_blocks].has_columns = true;
  operands_[a_blocks].has_rows = operands_[a].has_rows || of_a.dimensions() > 1;
  add(a_blocks, std::move(of_a));
  add(b_blocks, std::move(of_b));
}

void Product::allocate_result(PyObject* dtype) {
  const Array& first = operands_[a].array;
  Object chosen = share(dtype);
  if (dtype == Py_None && operands_[out_scale].array.given()) chosen = Object(PyUnicode_FromString("float8_e4m3fn"));
  else if (dtype == Py_None && first.element_bytes == 1)
    chosen = Object(PyUnicode_FromString(first.type == GEMM_S8 || first.type == GEMM_U8 ? "int32" : "bfloat16"));
  options_.zero_ungrouped_rows = options_.groups == GEMM_GROUPS_ALONG_M ? 1 : 0;
  add(d, framework_.empty("the result", first, operands_[d].shape(batch_), chosen.get()));
}

// Puts a contiguous array with these batch dimensions in an operand's place.
void Product::replace(Role role, const Numbers& batch) {
  Operand& operand = operands_[role];
  if (operand.array.packing != 0)
    raise(PyExc_ValueError, "packed weights cannot be copied, which these batch dimensions need: merge them into one");
  copied_ += text(copied_.empty() ? "" : ", ", operand.array.name);
  if (role != d) return add(role, framework_.copy(operand.array, operand.shape(batch)));
  destination_ = std::move(operand.array);
  const bool keeps_rows = options_.groups == GEMM_GROUPS_ALONG_M; // those past the last group
  const Numbers shape = operand.shape(batch_);
  add(d, keeps_rows ? framework_.copy(destination_, shape) : framework_.empty("out", destination_, shape, Py_None));
}

Layout Product::arrange(PyObject* dtype) {
  const auto given = [&](Role role) { return operands_[role].array.given(); };
  for (const Role role : inputs)
    if (given(role) && framework_.is_negated(operands_[role].array)) replace(role, operands_[role].own_batch());
  bool callers_result = given(d);
  if (!callers_result) allocate_result(dtype);

  const bool has_epilogue = own_ && own_->has_epilogue();
  if (own_) {
    own_->spread(framework_, operands_[d], batch_);
    own_->add_to(options_);
  }

  // A copy can let dimensions merge, which changes what the other operands' views must express. An operand is copied
  // at most twice, since the second copy has all the batch dimensions, and that suits every layout.
  for (int copies[role_count] = {};;) {
    const Layout layout(operands_, batch_, has_epilogue);
    // The library looks for overlap between D and the inputs within one call, so several calls write to a temporary.
    if (callers_result && (!layout.describes(d) || layout.calls() > 1 || framework_.is_negated(operands_[d].array))) {
      replace(d, batch_);
      callers_result = false;
      continue;
    }
    const bool too_many =
        layout.calls() > (given(pre_activation) || given(out_scale) || amax_.given() || has_epilogue ? 1 : max_calls);
    const Role* next = std::ranges::find_if(inputs, [&](Role role) {
      return given(role) && (!layout.describes(role) || (too_many && !has_one_batch_stride(operands_[role], batch_)));
    });
    if (next == std::end(inputs)) return check_training(layout), layout;
    if (++copies[*next] > 2) raise(PyExc_RuntimeError, "the framework's new arrays are not contiguous");
    replace(*next, copies[*next] == 2 || layout.describes(*next) ? batch_ : operands_[*next].own_batch());
  }
}

// These outputs are never filled from a temporary.
void Product::check_training(const Layout& layout) const {
  const Array& kept = operands_[pre_activation].array;
  const Array& scales = operands_[out_scale].array;
  for (const Array* output : {&kept, &scales, &sums_, &amax_}) {
    if (!output->given()) continue;
    output->require_beside(operands_[a].array);
    if (output->read_only || framework_.is_negated(*output) || (output == &kept && !layout.describes(pre_activation)) ||
        (output == &scales && !layout.describes(out_scale)))
      raise(PyExc_ValueError, output->name,
            " must be writable as it lies, with a stride of 1 along its rows or columns");
    if (layout.calls() > 1) raise(PyExc_ValueError, output->name, " needs batch dimensions that one stride can walk");
  }
  if (sums_.given() && batch_.size() > 0)
    raise(PyExc_ValueError, "sums needs a result with no batch dimensions: reshape the operands to matrices");
  for (const Array* tally : {&sums_, &amax_})
    if (tally->dimensions() > 2 || (tally->extent_from_end(1) != 1 && tally->extent_from_end(2) != 1))
      raise(PyExc_ValueError, tally->name, " has shape ", tally->shape, ", but must be a row or a column");
}

// Hands the views and options of one call to `function`.
gemm_status Product::call(const Layout& layout, Index index, auto function) const {
  gemm_view views[role_count];
  const auto view = [&](Role role) -> const gemm_view* {
    return operands_[role].array.given() ? &(views[role] = layout.view(role, index)) : nullptr;
  };
  gemm_options options = options_;
  options.c = view(c);
  options.residual = view(residual);
  options.gradient_at = view(gradient_at);
  options.pre_activation = view(pre_activation);
  gemm_view tallies[2];
  options.sums = sums_.given() ? &(tallies[0] = view_of_tally(sums_)) : nullptr;
  options.amax = amax_.given() ? &(tallies[1] = view_of_tally(amax_)) : nullptr;
  gemm_view indices[2];
  options.ends = groups_.ends.given() ? &(indices[0] = view_of_indices(groups_.ends)) : nullptr;
  options.gather = groups_.gather.given() ? &(indices[1] = view_of_indices(groups_.gather)) : nullptr;
  options.bias = view(bias);
  options.row_scale = view(a_scale);
  options.column_scale = view(b_scale);
  options.a_block_scales = view(a_blocks);
  options.b_block_scales = view(b_blocks);
  options.d_block_scales = view(out_scale);
  return function(view(a), view(b), view(d), &options);
}

// Queues the calls, up to the first that fails. It does not need the GIL.
gemm_status Product::launch(const Layout& layout, CUstream_st* stream) {
  options_.stream = stream;
  gemm_status status = GEMM_OK;
  for (Index index = 0; status == GEMM_OK && index < layout.calls(); ++index) status = call(layout, index, gemm_matmul);
  return status;
}

Object Product::run(PyObject* dtype) {
  const Layout layout = arrange(dtype);
  run_beside(framework_, operands_[a].array, [&](CUstream_st* stream) { return launch(layout, stream); });
  if (!destination_.given()) return std::move(operands_[d].array.object);
  framework_.assign(destination_, operands_[d].array);
  return std::move(destination_.object);
}

Object Product::time(PyObject* dtype) {
  const Layout layout = arrange(dtype);
  const device::Guard guard(operands_[a].array.device);
  const double microseconds = device::microseconds([&](CUstream_st* stream) { require(launch(layout, stream)); });
  return Object(PyFloat_FromDouble(microseconds));
}

Object Product::explain(PyObject* dtype) {
  const Layout layout = arrange(dtype);
  options_.stream = framework_.stream(operands_[a].array).value_or(nullptr);
  const device::Guard guard(operands_[a].array.device);
  char why[1024];
  require(call(layout, 0, [&](auto... arguments) { return gemm_explain(arguments..., why, sizeof why); }));
  const gemm_view result = layout.view(d, 0);
  std::string lines = text("M ", result.rows, ", N ", operands_[b].columns, ", K ", operands_[a].columns);
  if (groups_.ends.given()) lines += text(", ", batch_[0], " groups");
  else if (result.batches != 1) lines += text(", ", result.batches, " batches");
  if (layout.calls() > 1) lines += text(", in each of ", layout.calls(), " calls");
  lines += text("\n", why);
  if (!copied_.empty()) lines += text("\ncopied, because no view expresses the strides: ", copied_);
  return Object(PyUnicode_FromString(lines.c_str()));
}

} // namespace gemm::python
