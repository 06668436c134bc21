// CPython's stable ABI, with references that free themselves and errors that unwind.
#pragma once

#include <Python.h>

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace gemm::python {

using Index = std::int64_t;

// Thrown once Python's error indicator is set.
struct Raised {};

class Object {
public:
  Object() = default;
  // Takes the new reference that a CPython function returned, or passes its error on.
  explicit Object(PyObject* reference) : pointer_(reference) {
    if (reference == nullptr) throw Raised{};
  }
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  Object& operator=(Object&& other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Object() { Py_XDECREF(pointer_); }

  [[nodiscard]] PyObject* get() const { return pointer_; }
  PyObject* release() { return std::exchange(pointer_, nullptr); }

private:
  PyObject* pointer_ = nullptr;
};

inline Object share(PyObject* borrowed) { return Object(Py_NewRef(borrowed)); }

template <std::same_as<PyObject>... Arguments>
Object call_method(PyObject* self, PyObject* name, Arguments*... arguments) {
  return Object(PyObject_CallMethodObjArgs(self, name, arguments..., nullptr));
}

// A borrowed reference.
inline PyObject* item(PyObject* tuple, Py_ssize_t index) {
  PyObject* found = PyTuple_GetItem(tuple, index);
  if (found == nullptr) throw Raised{};
  return found;
}

inline Object tuple_of(std::span<const Index> numbers) {
  Object tuple(PyTuple_New(std::ssize(numbers)));
  for (Py_ssize_t i = 0; i < std::ssize(numbers); ++i)
    PyTuple_SetItem(tuple.get(), i, Object(PyLong_FromLongLong(numbers[i])).release());
  return tuple;
}

inline void append(std::string& out, std::string_view part) { out += part; }
inline void append(std::string& out, Index number) { out += std::to_string(number); }
inline void append(std::string& out, PyObject* object) {
  const Object spelled(PyObject_Repr(object));
  const char* characters = PyUnicode_AsUTF8AndSize(spelled.get(), nullptr);
  if (characters == nullptr) throw Raised{};
  out += characters;
}
inline void append(std::string& out, std::span<const Index> shape) { append(out, tuple_of(shape).get()); }

std::string text(const auto&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

[[noreturn]] void raise(PyObject* kind, const auto&... parts) {
  PyErr_SetString(kind, text(parts...).c_str());
  throw Raised{};
}

// Lets other threads run while this one may wait for the GPU.
auto without_gil(auto function) {
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> saved(PyEval_SaveThread(), PyEval_RestoreThread);
  return function();
}

using Arguments = std::span<PyObject* const>;

// Makes a METH_FASTCALL function of `function`, which takes exactly `count` arguments.
template <Object (*function)(Arguments), Py_ssize_t count>
PyObject* entry_point(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t given) noexcept {
  try {
    if (given != count) raise(PyExc_TypeError, "this function takes ", count, " arguments, not ", given);
    return function(Arguments(arguments, count)).release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

} // namespace gemm::python
