#include "weights.hpp"

#include "options.hpp"
#include "product.hpp"

namespace gemm::python {
namespace {

// Of a contiguous array of up to three dimensions. A 1-D one is a row.
gemm_view view_of(const Array& array) {
  const Index rows = array.extent_from_end(2);
  const Index columns = array.extent_from_end(1);
  gemm_view view = gemm_make_view(array.type, array.data, rows, columns, GEMM_ROW_MAJOR, columns);
  view.batches = array.extent_from_end(3);
  view.batch_stride = rows * columns;
  return view;
}

} // namespace

Array read_operand(const Framework& framework, const char* name, PyObject* object) {
  if (PyTuple_Check(object) == 0 || PyTuple_CheckExact(object) != 0) return framework.read(name, object);
  PyObject* memory = nullptr;
  PyObject* shape = nullptr;
  long long batch_stride = 0;
  long long packing = 0;
  int dimensions = 0;
  if (PyArg_ParseTuple(object, "OO!LLi", &memory, &PyTuple_Type, &shape, &batch_stride, &packing, &dimensions) == 0)
    throw Raised{};
  if (dimensions != PyTuple_Size(shape) || dimensions < 2 || dimensions > 3)
    raise(PyExc_TypeError, name, " is a tuple, not an array");
  Array array = framework.read(name, memory);
  array.shape = array.strides = Numbers(dimensions);
  for (int i = 0; i < dimensions; ++i) array.shape[i] = read_count(name, PyTuple_GetItem(shape, i));
  array.strides[0] = batch_stride;
  array.strides[dimensions - 2] = 1;
  array.packing = static_cast<std::uint64_t>(packing);
  return array;
}

Object pack(Arguments arguments) {
  const Framework framework(arguments[0]);
  constexpr const char* names[] = {"codes", "scales", "zero_points", "group_index", "global_scale"};
  Array arrays[std::size(names)];
  gemm_view views[std::size(names)];
  const Array& codes = arrays[0];
  const auto read = [&](std::size_t index) -> const gemm_view* {
    Array& array = arrays[index] = framework.read(names[index], arguments[index + 1]);
    if (!array.given()) return nullptr;
    if (array.dimensions() > 3) raise(PyExc_ValueError, array.name, " has shape ", array.shape, ": the limit is 3-D");
    array.require_beside(codes);
    if (!array.contiguous() || framework.is_negated(array)) array = framework.copy(array, array.shape);
    return &(views[index] = view_of(array));
  };
  const gemm_stored_weights stored{
      .size = sizeof(gemm_stored_weights),
      .type = choose("type", arguments[6], {"int4", "mxfp4", "nvfp4", "int8", "e4m3"}),
      .format = choose("format", arguments[7],
                       {"gptq", "gptq_v2", "awq", "compressed_tensors", "dense", "dense_with_zero_points"}),
      .group_size = read_count("group_size", arguments[8]),
      .codes = read(0),
      .scales = read(1),
      .zero_points = read(2),
      .group_index = read(3),
      .global_scale = read(4),
      .k = read_count("K", arguments[9]),
      .global_scale_divides = read_flag(arguments[10])};
  std::size_t bytes = 0;
  require(gemm_packed_bytes(&stored, &bytes));
  Numbers shape(1);
  shape[0] = static_cast<Index>(bytes);
  const Array memory = framework.empty("the packed weights", codes, shape, Object(PyUnicode_FromString("uint8")).get());
  gemm_view packed = gemm_make_view(GEMM_U8, nullptr, 0, 0, GEMM_ROW_MAJOR, 0);
  run_beside(framework, codes,
             [&](CUstream_st* stream) { return gemm_pack(&stored, memory.data, bytes, &packed, stream); });
  const Index extents[] = {packed.batches, packed.rows, packed.columns};
  return Object(Py_BuildValue("OOLL", memory.object.get(),
                              tuple_of(std::span(extents).last(codes.dimensions() == 3 ? 3 : 2)).get(),
                              static_cast<long long>(packed.batch_stride), static_cast<long long>(packed.packing)));
}

Object dequantize(Arguments arguments) {
  const Framework framework(arguments[0]);
  const Array weights = read_operand(framework, "the weights", arguments[1]);
  Numbers shape = weights.shape;
  const int last = shape.size() - 1;
  std::swap(shape[last - 1], shape[last]);
  Array result = framework.empty("the result", weights, shape, arguments[2]);
  gemm_view to = view_of(result);
  std::swap(to.rows, to.columns);
  to.order = GEMM_COLUMN_MAJOR;
  gemm_view packed = gemm_make_view(GEMM_U8, weights.data, to.rows, to.columns, GEMM_COLUMN_MAJOR, 0);
  packed.batches = to.batches;
  packed.batch_stride = last == 2 ? weights.strides[0] : 0;
  packed.packing = weights.packing;
  run_beside(framework, weights, [&](CUstream_st* stream) { return gemm_dequantize(&packed, &to, stream); });
  return std::move(result.object);
}

} // namespace gemm::python
