// What a call can ask for besides its three operands.
#pragma once

#include "any_view.hpp"

#include <cstddef>

struct CUstream_st;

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

constexpr std::string_view name(Activation activation) {
  return detail::name_in({"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh"}, activation);
}
constexpr std::string_view name(Reduction reduction) {
  return detail::name_in({"automatic", "parallel", "serial", "cluster", "stream_k"}, reduction);
}
constexpr std::string_view name(Popcount popcount) { return detail::name_in({"of_and", "of_xor"}, popcount); }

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

// Device memory that a call may overwrite, aligned to 16 bytes. Its contents do not matter.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

// D = activation(alpha * row_scale * column_scale * (A B) + beta * C + bias)
struct Options {
  Scalar alpha = 1;
  Scalar beta = 0;
  AnyView c{};            // D's type and extents; may be D itself; not read when beta is 0
  AnyView bias{};         // 1 x N for each column, or M x 1 for each row
  AnyView row_scale{};    // f32: M x 1, or 1 x 1 for all of A
  AnyView column_scale{}; // f32: 1 x N, or 1 x 1 for all of B
  Activation activation = Activation::none;
  CUstream_st* stream = nullptr;
  int split_k = 0; // slices of K; 0 leaves it to matmul, and means 1 to run
  Reduction reduction = Reduction::automatic;
  Workspace workspace{};        // without one, scratch memory comes from a stream-ordered pool
  bool batch_invariant = false; // a row's bits do not depend on M or on the batch count
  int max_sms = 0;              // 0 uses every SM
  Popcount popcount = Popcount::of_and;
  // For matmul. A Config states these itself.
  bool tf32 = false;              // multiply f32 operands as tf32
  bool fast_accumulation = false; // leave fp8 sums in the tensor cores' short accumulator
  std::string_view kernel{};      // the name of the built-in kernel to use
};

namespace detail {

constexpr bool is_gated(Activation activation) { return activation >= Activation::swiglu; }

// The arguments of one call.
struct Problem {
  AnyView a;
  AnyView b;
  AnyMutableView d;
  Options options;

  [[nodiscard]] constexpr Index m() const { return a.rows; }
  [[nodiscard]] constexpr Index n() const { return b.columns; } // twice D's when gated
  [[nodiscard]] constexpr Index k() const { return a.columns; }
  [[nodiscard]] constexpr bool gated() const { return is_gated(options.activation); }
  [[nodiscard]] constexpr bool reads_operands() const { return k() > 0 && !options.alpha.is_known_zero(); }
};

} // namespace detail
} // namespace gemm
