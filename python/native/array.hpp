// Reading a framework's arrays, and asking it for new ones.
#pragma once

#include "dlpack.hpp"
#include "python.hpp"

#include <gemm.h>

#include <optional>

namespace gemm::python {

inline constexpr int max_dimensions = 16;

// A shape, or strides.
class Numbers {
public:
  Numbers() = default;
  explicit Numbers(int zeros) : size_(zeros) {}
  void push_back(Index number) { numbers_[size_++] = number; }
  [[nodiscard]] int size() const { return size_; }
  Index& operator[](int i) { return numbers_[i]; }
  Index operator[](int i) const { return numbers_[i]; }
  operator std::span<const Index>() const { return {numbers_, static_cast<std::size_t>(size_)}; }

private:
  Index numbers_[max_dimensions]{};
  int size_ = 0;
};

struct Array {
  const char* name = ""; // the argument's, for messages
  Object object;
  Object capsule; // It keeps the memory alive, if the array came through __dlpack__.
  char* data = nullptr;
  gemm_type type = GEMM_F32;
  int element_bytes = 0;
  int device = 0;
  bool conjugated = false;
  bool read_only = false;
  bool transposed = false;   // whether this matrix is the transpose of `object`
  std::uint64_t packing = 0; // of packed weights, whose memory `object` is
  Numbers shape;
  Numbers strides;

  [[nodiscard]] bool given() const { return object.get() != nullptr; }
  [[nodiscard]] int dimensions() const { return shape.size(); }
  // Along the last dimension if `position` is 1, and so on. A dimension that the array lacks is 1.
  [[nodiscard]] Index extent_from_end(int position) const {
    return dimensions() < position ? 1 : shape[dimensions() - position];
  }
  [[nodiscard]] bool contiguous() const;
  void require_beside(const Array& other) const; // raises ValueError unless both are on one GPU
  void transpose();
  void flatten_rows(); // makes a matrix of a contiguous array
};

// Only an epilogue takes arrays of bool.
enum class Booleans { refused, as_bytes };

// One of the adapters in gemm/_frameworks.py, which says what each method does.
class Framework {
public:
  explicit Framework(PyObject* adapter);

  // None gives an Array that is not given().
  [[nodiscard]] Array read(const char* name, PyObject* object, Booleans booleans = Booleans::refused) const;
  // A tuple of arrays as their concatenation, if they already lie in memory that way. Other objects are just read.
  [[nodiscard]] std::optional<Array> read_stack(const char* name, PyObject* object) const;

  [[nodiscard]] Array empty(const char* name, const Array& like, const Numbers& shape, PyObject* dtype) const;
  [[nodiscard]] Array copy(const Array& array, const Numbers& shape) const;
  [[nodiscard]] bool is_negated(const Array& array) const;
  void assign(const Array& to, const Array& from) const;
  // A framework with no current stream gives none.
  [[nodiscard]] std::optional<CUstream_st*> stream(const Array& array) const;

private:
  PyObject* adapter_;
  Object array_type_;
  const dlpack::ExchangeTable* table_ = nullptr;
};

// The tensor in a capsule that __dlpack__ returned. The capsule stays its owner.
const dlpack::Tensor& open_capsule(PyObject* capsule, bool& read_only);

} // namespace gemm::python
