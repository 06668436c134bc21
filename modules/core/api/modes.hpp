// The options that kernels read too.
#pragma once

#include "type.hpp"

namespace gemm {

// The gated forms read B as gate columns followed by as many up columns, and write activation(gate) * up.
enum class Activation { none, relu, gelu, gelu_tanh, silu, swiglu, geglu, geglu_tanh };

// How the slices of K are summed. Each gives the same bits on every run.
enum class Reduction {
  automatic,
  parallel, // partial sums in the workspace, then a second kernel
  serial,   // in one kernel: each slice hands its sum to the next
  cluster,  // through the shared memory of a Hopper cluster; no workspace
  stream_k, // as serial, but K is cut wherever that gives every block equal work
};

// What is counted when 1-bit operands are multiplied.
enum class Popcount { of_and, of_xor };

// Alpha or beta: a number, or a pointer to one that is read when the product runs.
struct Scalar {
  c64 value = 0;
  Type pointee = Type::automatic; // while there is no pointer
  detail::AnyPointer pointer;

  template <class Number>
    requires std::convertible_to<Number, double> || detail::IsComplex<Number>
  constexpr Scalar(Number number) : value(detail::convert<c64>(number)) {}
  constexpr Scalar(double real, double imaginary) : value(real, imaginary) {}
  template <Element T> constexpr Scalar(const T* address) : pointee(type_of<T>), pointer(address) {}

  [[nodiscard]] constexpr bool is_pointer() const { return pointee != Type::automatic; }
  [[nodiscard]] constexpr bool is_known_zero() const { return !is_pointer() && value == c64(0); }
  template <class Value> [[nodiscard]] constexpr Value read() const {
    return is_pointer() ? *pointer.as<Value>() : detail::convert<Value>(value);
  }
};

namespace detail {

constexpr bool is_gated(Activation activation) { return activation >= Activation::swiglu; }

} // namespace detail
} // namespace gemm
