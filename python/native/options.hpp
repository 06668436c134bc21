// Python's values for the fields of gemm_options.
#pragma once

#include "python.hpp"

#include <gemm.h>

namespace gemm::python {

// The position of `value` among `names`, counting from 1. None is 0.
inline int choose(const char* label, PyObject* value, std::initializer_list<const char*> names) {
  if (value == Py_None) return 0;
  int position = 1;
  if (PyUnicode_Check(value) != 0)
    for (const char* name : names) {
      if (PyUnicode_CompareWithASCIIString(value, name) == 0) return position;
      ++position;
    }
  std::string choices = "None";
  for (const char* name : names) choices += text(", '", name, "'");
  raise(PyUnicode_Check(value) != 0 ? PyExc_ValueError : PyExc_TypeError, label, " is ", value, ": it must be one of ",
        choices);
}

inline gemm_activation read_activation(PyObject* value) {
  static_assert(GEMM_ACTIVATION_RELU == 1 && GEMM_ACTIVATION_CLAMPED_SWIGLU == 8);
  return choose("activation", value,
                {"relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"});
}

inline gemm_reduction read_reduction(PyObject* value) {
  static_assert(GEMM_REDUCTION_PARALLEL == 1 && GEMM_REDUCTION_STREAM_K == 4);
  return choose("reduction", value, {"parallel", "serial", "cluster", "stream_k"});
}

inline void read_precision(PyObject* value, gemm_options& options) {
  const int precision = choose("precision", value, {"tf32", "split"});
  options.tf32 = precision == 1 ? 1 : 0;
  options.split_precision = precision == 2 ? 1 : 0;
}

// An array is refused, because turning it into a number would wait for the GPU.
inline void read_scalar(const char* label, PyObject* value, double& real, double& imaginary) {
  const bool is_complex = PyComplex_Check(value) != 0;
  const bool is_builtin = is_complex || PyFloat_Check(value) != 0 || PyLong_Check(value) != 0;
  if (!is_builtin && (PyNumber_Check(value) == 0 || PyObject_HasAttrString(value, "__dlpack__") != 0))
    raise(PyExc_TypeError, label, " is a ", reinterpret_cast<PyObject*>(Py_TYPE(value)), ": it must be a number");
  real = is_complex ? PyComplex_RealAsDouble(value) : PyFloat_AsDouble(value);
  imaginary = is_complex ? PyComplex_ImagAsDouble(value) : 0;
  if (PyErr_Occurred() != nullptr) throw Raised{};
}

inline std::int32_t read_count(const char* label, PyObject* value) {
  if (PyIndex_Check(value) == 0) raise(PyExc_TypeError, label, " is ", value, ": it must be an integer");
  const Py_ssize_t count = PyNumber_AsSsize_t(value, nullptr);
  if (PyErr_Occurred() != nullptr) throw Raised{};
  if (!std::in_range<std::int32_t>(count)) raise(PyExc_ValueError, label, " is ", value, ": it must fit in 32 bits");
  return static_cast<std::int32_t>(count);
}

inline std::int32_t read_flag(PyObject* value) {
  const int flag = PyObject_IsTrue(value);
  if (flag < 0) throw Raised{};
  return flag;
}

// The characters last as long as `value`.
inline const char* read_name(const char* label, PyObject* value) {
  if (value == Py_None) return nullptr;
  if (PyUnicode_Check(value) == 0) raise(PyExc_TypeError, label, " is ", value, ": it must be a string");
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(value, &size);
  if (characters == nullptr) throw Raised{};
  if (std::ssize(std::string_view(characters)) != size) raise(PyExc_ValueError, label, " holds a null character");
  return characters;
}

} // namespace gemm::python
