// gemm.quantize: the new arrays, and the call of the library.
#pragma once

#include "options.hpp"
#include "product.hpp"

namespace gemm::python {

// Whether a view can describe an array as rows, in batches.
inline bool lies_in_rows(const Array& array) {
  return array.contiguous() || (array.dimensions() == 2 && array.strides[1] == 1 && array.strides[0] >= 0);
}

// Transposes an array's matrices if that makes it lie in rows.
inline bool turn_into_rows(Array& array) {
  const int last = array.dimensions() - 1;
  if (last < 1 || lies_in_rows(array)) return false;
  const auto turn = [&] {
    std::swap(array.shape[last], array.shape[last - 1]);
    std::swap(array.strides[last], array.strides[last - 1]);
  };
  turn();
  if (lies_in_rows(array)) return true;
  turn();
  return false;
}

// gemm/_native.pyi describes the arguments and the result.
inline Object quantize(Arguments arguments) {
  const Framework framework(arguments[0]);
  Array x = framework.read("x", arguments[1]);
  bool tall = read_flag(arguments[2]) != 0;
  bool wide = read_flag(arguments[3]) != 0;
  if (!x.given()) raise(PyExc_TypeError, "x is None, not an array");
  if (x.dimensions() < (tall ? 2 : 1))
    raise(PyExc_ValueError, "x has shape ", x.shape, ", but these blocks need ", tall ? "a matrix" : "a dimension");
  const bool negated = framework.is_negated(x);
  const bool turned = !negated && turn_into_rows(x);
  if (turned) std::swap(tall, wide);
  if (negated || !lies_in_rows(x)) x = framework.copy(x, x.shape);

  // Blocks of one row make all rows one matrix, and their scales column-major with columns that start on 16 bytes.
  const int last = x.dimensions() - 1;
  const Index columns = x.shape[last];
  const Index scale_columns = wide ? blocks_in(columns) : columns;
  Index rows = 1;
  Index batches = 1;
  Numbers scales_shape;
  for (int i = 0; i < last; ++i) {
    const bool is_batch = tall && i < last - 1;
    (is_batch ? batches : rows) *= x.shape[i];
    if (tall) scales_shape.push_back(is_batch ? x.shape[i] : blocks_in(rows));
  }
  const Index padded_rows = (rows + 3) / 4 * 4;
  scales_shape.push_back(scale_columns);
  if (!tall) scales_shape.push_back(padded_rows);
  const Array values = framework.empty("values", x, x.shape, Object(PyUnicode_FromString("float8_e4m3fn")).get());
  const Array scales = framework.empty("scales", x, scales_shape, Object(PyUnicode_FromString("float32")).get());

  const auto view_of = [&](const Array& array, Index height, Index width, gemm_order order, Index pitch) {
    gemm_view view = gemm_make_view(array.type, array.data, height, width, order, pitch);
    view.batches = batches;
    view.batch_stride = height * width;
    return view;
  };
  const gemm_view views[] = {view_of(x, rows, columns, GEMM_ROW_MAJOR, x.contiguous() ? columns : x.strides[0]),
                             view_of(values, rows, columns, GEMM_ROW_MAJOR, columns),
                             tall ? view_of(scales, blocks_in(rows), scale_columns, GEMM_ROW_MAJOR, scale_columns)
                                  : view_of(scales, rows, scale_columns, GEMM_COLUMN_MAJOR, padded_rows)};
  run_beside(framework, x, [&](CUstream_st* stream) { return gemm_quantize(&views[0], &views[1], &views[2], stream); });
  return Object(PyTuple_Pack(3, values.object.get(), scales.object.get(), turned ? Py_True : Py_False));
}

} // namespace gemm::python
