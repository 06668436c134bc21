// Packing a checkpoint's tensors, and writing packed weights out again.
#pragma once

#include "array.hpp"

namespace gemm::python {

// An array, or a gemm._weights.Operand as an array of K x N that no strides describe.
Array read_operand(const Framework& framework, const char* name, PyObject* object);

// The arguments are in gemm/_native.pyi.
Object pack(Arguments arguments);
Object dequantize(Arguments arguments);

} // namespace gemm::python
