#include "own.hpp"

#include "options.hpp"
#include "product.hpp"

namespace gemm::python {
namespace {

// A side along which the array repeats has one element.
std::optional<gemm_view> view_of(const Operand& operand, const Numbers& batch) {
  const Index rows = operand.row_stride == 0 ? 1 : operand.rows;
  const Index columns = operand.column_stride == 0 ? 1 : operand.columns;
  const bool by_rows = columns <= 1 || operand.column_stride == 1;
  gemm_view view = gemm_make_view(operand.array.type, operand.array.data, rows, columns,
                                  by_rows ? GEMM_ROW_MAJOR : GEMM_COLUMN_MAJOR,
                                  by_rows ? operand.row_stride : operand.column_stride);
  for (int i = 0; i < batch.size(); ++i) {
    view.batches *= batch[i];
    if (batch[i] != 1) view.batch_stride = operand.batch_strides[i];
  }
  const bool has_lines = by_rows || rows <= 1 || operand.row_stride == 1;
  if (has_lines && view.pitch >= 0 && view.batch_stride >= 0 && has_one_batch_stride(operand, batch)) return view;
  return {};
}

} // namespace

Own::Own(const Framework& framework, PyObject* tuple)
    : config_(read_name("config", item(tuple, 0))), epilogue_(read_name("epilogue", item(tuple, 1))) {
  PyObject* pairs = item(tuple, 2);
  for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); ++index) {
    const char* name = read_name("an argument's name", item(item(pairs, index), 0));
    PyObject* value = item(item(pairs, index), 1);
    const bool is_integer = PyLong_Check(value) != 0;
    const bool is_number = is_integer || PyFloat_Check(value) != 0;
    const double number = !is_number ? 0 : is_integer ? read_count(name, value) : PyFloat_AsDouble(value);
    arguments_.push_back({sizeof(gemm_argument), is_integer ? 1 : 0, name, nullptr, number});
    arrays_.push_back(is_number ? Array{} : framework.read(name, value, Booleans::as_bytes));
  }
  views_.resize(arrays_.size());
}

void Own::spread(const Framework& framework, const Operand& result, const Numbers& batch) {
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    if (!arrays_[index].given()) continue;
    Operand operand{std::move(arrays_[index]),
                    result.rows,
                    result.columns,
                    result.has_rows,
                    result.has_columns,
                    result.has_batch,
                    0,
                    0,
                    {}};
    Array& array = operand.array;
    array.require_beside(result.array);
    const Numbers batches = result.has_batch ? batch : Numbers();
    operand.spread(batches);
    if (!view_of(operand, batches) || array.conjugated || framework.is_negated(array)) {
      array = framework.copy(array, operand.shape(batches));
      operand.spread(batches);
    }
    arguments_[index].tensor = &(views_[index] = view_of(operand, batches).value());
    arrays_[index] = std::move(array);
  }
}

void Own::add_to(gemm_options& options) const {
  options.config = config_;
  options.epilogue = epilogue_;
  options.arguments = arguments_.data();
  options.argument_count = std::ssize(arguments_);
}

Object plan(Arguments arguments) {
  char words[2048];
  require(gemm_plan(read_name("config", arguments[0]), words, sizeof words));
  return Object(PyUnicode_FromString(words));
}

Object compile(Arguments arguments) {
  const char* config = read_name("config", arguments[0]);
  require(without_gil([&] { return gemm_compile(config); }));
  return share(Py_None);
}

} // namespace gemm::python
