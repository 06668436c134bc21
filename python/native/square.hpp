// A square bf16 matrix on the GPU, so that `python -m gemm` needs no framework.
#pragma once

#include "array.hpp"
#include "device.hpp"

#include <memory>
#include <tuple>

namespace gemm::python {

struct Square {
  dlpack::Tensor tensor{}; // It comes first, as a capsule named "dltensor" requires.
  Index shape[2] = {};

  Square() = default;
  Square(const Square&) = delete;
  ~Square() { device::release(tensor.data); }
};

// (size, elements as bytes) -> a DLPack capsule
inline Object upload_square(Arguments arguments) {
  const Index size = PyLong_AsLongLong(arguments[0]);
  char* elements = nullptr;
  Py_ssize_t bytes = 0;
  if (PyErr_Occurred() != nullptr || PyBytes_AsStringAndSize(arguments[1], &elements, &bytes) != 0) throw Raised{};
  if (size < 1 || bytes / 2 / size != size) raise(PyExc_ValueError, bytes, " bytes are no square of size ", size);
  auto square = std::make_unique<Square>();
  square->shape[0] = square->shape[1] = size;
  square->tensor = {nullptr, {device::type, device::current()}, 2, {dlpack::Kind::bfloat, 16}, square->shape, nullptr,
                    0};
  square->tensor.data = device::allocate(bytes);
  device::copy(square->tensor.data, elements, bytes);
  const auto destroy = [](PyObject* capsule) {
    delete static_cast<Square*>(PyCapsule_GetPointer(capsule, "dltensor"));
  };
  Object capsule(PyCapsule_New(square.get(), "dltensor", destroy));
  std::ignore = square.release();
  return capsule;
}

// (a capsule from upload_square) -> its elements as bytes
inline Object download_square(Arguments arguments) {
  bool read_only = false;
  const dlpack::Tensor& tensor = open_capsule(arguments[0], read_only);
  const Index bytes = 2 * tensor.shape[0] * tensor.shape[1];
  Object elements(PyBytes_FromStringAndSize(nullptr, bytes));
  device::copy(PyBytes_AsString(elements.get()), tensor.data, bytes);
  return elements;
}

} // namespace gemm::python
