// Activation functions that run in a kernel, on the host and in constant expressions.
#pragma once

#include "options.hpp"

#include <cmath>

namespace gemm::detail {

// <cmath> is not constexpr in C++20, so constant evaluation sums these series.
constexpr double exp_series(double x) {
  const double small = max(min(x, 700.0), -700.0) / 1024;
  double sum = 1;
  for (int n = 24; n > 0; --n) sum = 1 + sum * small / n;
  for (int doubling = 0; doubling < 10; ++doubling) sum *= sum;
  return sum;
}

constexpr double erf_series(double x) {
  if (x * x > 36) return x > 0 ? 1 : -1;
  double sum = 1;
  for (int n = 150; n > 0; --n) sum = 1 + sum * 2 * x * x / (2 * n + 1);
  return 1.1283791670955126 * x * exp_series(-x * x) * sum;
}

// x / (1 + e^-t)
template <std::floating_point Real> constexpr Real times_sigmoid(Real x, Real t) {
  if (std::is_constant_evaluated()) return static_cast<Real>(x / (1 + exp_series(-t)));
#ifdef __CUDA_ARCH__
  if constexpr (std::same_as<Real, float>) { // two instructions, each good to 2 ulp
    float factor = 0;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(factor) : "f"(t * -1.44269504F));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(factor) : "f"(1 + factor));
    return x * factor;
  }
#endif
  return x / (1 + std::exp(-t));
}

template <std::floating_point Real> constexpr Real gelu(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::same_as<Real, float>) {
    if (!std::is_constant_evaluated()) {
      // A minimax fit to log2 of the normal distribution's tail, good to 5e-8 of its mass: half of erf's instructions.
      float tail = -9.5870131e-07F;
      for (const float coefficient : {1.67333015e-05F, -8.00840795e-05F, -3.84015844e-04F, 7.36740361e-03F,
                                      -5.26897127e-02F, -0.459150506F, -1.15111149F, -0.999999884F})
        tail = tail * std::abs(x) + coefficient;
      asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
      return x * (x < 0 ? tail : 1 - tail);
    }
  }
#endif
  const Real t = x * Real(0.7071067811865476);
  return Real(0.5) * x * (1 + (std::is_constant_evaluated() ? static_cast<Real>(erf_series(t)) : std::erf(t)));
}

// Takes several values, so that a kernel branches on the activation once for all of them.
template <class Value, int count> constexpr void activate(Activation activation, Value (&values)[count]) {
  using enum Activation;
  const auto apply = [&](auto function) {
#pragma unroll
    for (Value& value : values) value = function(value);
  };
  if (activation == none) return;
  if constexpr (!IsComplex<Value>) {
    if (activation == relu) return apply([](Value x) { return x < 0 ? 0 : x; });
  }
  if constexpr (std::floating_point<Value>) {
    if (activation == silu || activation == swiglu) return apply([](Value x) { return times_sigmoid(x, x); });
    if (activation == gelu_tanh || activation == geglu_tanh) // (1 + tanh u) / 2 is the sigmoid of 2u
      return apply([](Value x) {
        return times_sigmoid(x, x * (Value(1.5957691216057308) + Value(0.07135481627260025) * x * x));
      });
    apply([](Value x) { return detail::gelu(x); });
  }
}

} // namespace gemm::detail
