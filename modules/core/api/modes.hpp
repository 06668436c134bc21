// The options that kernels read too.
#pragma once

#include "type.hpp"

namespace gemm {

// The gated forms read B as gate columns followed by as many up columns, and write activation(gate) * up.
enum class Activation {
  none = 0,
  relu = 1,
  gelu = 2,
  gelu_tanh = 3,
  silu = 4,
  swiglu = 5,
  geglu = 6,
  geglu_tanh = 7,
  clamped_swiglu = 8, // gpt-oss's: (u + 1) g sigmoid(1.702 g), with g = min(gate, 7) and u = clamp(up, -7, 7)
};

// The side of a product that is cut into groups, whose ends lie in device memory.
enum class Groups {
  none = 0,
  along_m = 1, // each group of A's and D's rows has its own batch of B
  along_k = 2, // each group of K has its own batch of D
};

// How the slices of K are summed. Each gives the same bits on every run.
enum class Reduction {
  automatic = 0,
  parallel = 1, // partial sums in the workspace, then a second kernel
  serial = 2,   // in one kernel: each slice hands its sum to the next
  cluster = 3,  // through the shared memory of a Hopper cluster; no workspace
  stream_k = 4, // as serial, but K is cut wherever that gives every block equal work
};

// What is counted when 1-bit operands are multiplied.
enum class Popcount { of_and = 0, of_xor = 1 };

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

constexpr bool is_gated(Activation activation) {
  using enum Activation;
  return activation == swiglu || activation == geglu || activation == geglu_tanh || activation == clamped_swiglu;
}

// Whether an epilogue that computes in `value` can apply an activation.
constexpr bool can_activate(Activation activation, Type value) {
  if (value == Type::f32 || value == Type::f64) return true;
  return activation == Activation::none || (activation == Activation::relu && value == Type::s32);
}

} // namespace detail
} // namespace gemm
