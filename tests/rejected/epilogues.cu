// An epilogue that does much of what one may do, and compiles as it stands. -DBREAK=case adds one thing that the GPU
// cannot do, and the build's output must then match the regular expression in that case's comment.
#include <gemm/kernel.cuh>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <stdexcept>

#ifndef BREAK
#define BREAK none
#endif

namespace cases {

using gemm::Position;

enum class Case {
  none,
  host_function,
  deep_host_function,
  host_function_by_pointer,
  library_function,
  exception,
  variable,
  constexpr_table,
  constant_by_reference,
  table_in_span,
  function_pointer,
  virtual_function,
  complex_output,
};

constexpr bool breaks(Case which) { return which == Case::BREAK; }

// Only the host has these.
inline float squash(float value) { return std::tanh(value); }
inline float gain = 2; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
inline constexpr float ceiling = 6;
inline constexpr std::array<float, 3> weights{1, 2, 3};
struct Curve {
  virtual ~Curve() = default;
  [[nodiscard]] virtual float at(float value) const = 0;
};

// The GPU has these too.
template <class T> constexpr T square(T value) { return value * value; }
constexpr float squash_if_positive(float value) { return value > 0 ? squash(value) : value; }
constexpr float apply(float (*function)(float), float value) { return value > 0 ? function(value) : value; }
constexpr float or_else(const float* given, float otherwise) { return given != nullptr ? *given : otherwise; }
GEMM_HOST_DEVICE inline float fast_exp(float value) {
#ifdef __CUDA_ARCH__
  return __expf(value);
#else
  return std::exp(value);
#endif
}

struct Busy {
  gemm::View<const float> addend;
  gemm::View<const gemm::s4> codes;
  const float* offset;
  float (*function)(float);
  const Curve* curve;
  float cap;

  constexpr float operator()(float value, Position at) const {
    if (std::is_constant_evaluated()) { // the GPU never takes this branch, so it may use the host's things
#ifdef __NVCC__
      // Clang, which lints this file, refuses a throw even here.
      if (cap < 0) throw std::domain_error("the cap is negative");
#endif
      return weights[at.batch];
    }
    constexpr std::array<float, 3> local = weights;
    value = std::clamp(std::tanh(value), -cap, cap) + std::min(std::exp(value), cap) + square(fast_exp(value));
    value += local[at.batch] * ceiling + addend(at.row, 0) + static_cast<float>(codes(0, at.column));
    value += or_else(offset, 0) + or_else(nullptr, value) + gemm::f16(value);
    return cap > 1 ? broken(value, at) : value;
  }

  template <Case which = Case::BREAK> [[nodiscard]] constexpr float broken(float value, Position at) const {
    if (cap > 2) return value + static_cast<float>(at.row);
    // output for host_function: calls a host-only function.*squash\(value\)
    if constexpr (which == Case::host_function) value = squash(value);
    // output for deep_host_function: calls a host-only function.*squash\(value\).*called from.*squash_if_positive
    if constexpr (which == Case::deep_host_function) value = squash_if_positive(value);
    // output for host_function_by_pointer: calls a host-only function.*apply\(squash, value\)
    if constexpr (which == Case::host_function_by_pointer) value = apply(squash, value);
    // output for library_function: calls a host-only function.*out_of_range.*\.at\(at.row\)
    if constexpr (which == Case::library_function) value = std::array{value, cap}.at(at.row);
    // output for exception: or throws.*throw std::range_error
    if constexpr (which == Case::exception) value = value > 0 ? value : throw std::range_error("negative");
    // output for variable: a variable in host memory.*gain
    if constexpr (which == Case::variable) value *= gain;
    // output for constexpr_table: a variable in host memory.*weights\[at.row\]
    if constexpr (which == Case::constexpr_table) value *= weights[at.row];
    // output for constant_by_reference: a variable in host memory.*std::min\(value, ceiling\)
    if constexpr (which == Case::constant_by_reference) value = std::min(value, ceiling);
    // output for table_in_span: a variable in host memory.*std::span\(weights\)
    if constexpr (which == Case::table_in_span) value *= std::span(weights)[at.row];
    // output for function_pointer: a pointer to a host function.*function\(value\)
    if constexpr (which == Case::function_pointer) value = function(value);
    // output for virtual_function: cannot call a virtual function.*curve->at
    if constexpr (which == Case::virtual_function) value = curve->at(value);
    return value;
  }
};

// This one is not constexpr, and computes in another type.
struct Rotate {
  // output for complex_output: calls a host-only function.*squash_if_positive
  GEMM_HOST_DEVICE gemm::c32 operator()(gemm::c32 value, Position /*at*/) const {
    if constexpr (breaks(Case::complex_output)) value.real = squash_if_positive(value.real);
    return value * gemm::c32(0, fast_exp(value.real));
  }
};

// The smallest kernel, which is the quickest to compile.
constexpr gemm::Config of(gemm::Type type) { return {.a = {type}, .b = {type}, .d = {type}, .tile = {32, 16, 4}}; }

} // namespace cases

GEMM_KERNEL(cases::of(gemm::Type::f32), cases::Busy);
GEMM_KERNEL(cases::of(gemm::Type::c32), cases::Rotate);
