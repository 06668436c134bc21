// Activation functions that run in a kernel, on the host and in constant expressions.
#pragma once

#include "../../api/modes.hpp"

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

// SiLU, and GELU's tanh form, are both x / (1 + 2^(linear * x + cubic * x^3)).
template <std::floating_point Real> class TimesSigmoid {
public:
  constexpr explicit TimesSigmoid(Activation activation) {
    if (activation == Activation::silu || activation == Activation::swiglu) linear_ = Real(-1.4426950408889634);
    if (activation != Activation::gelu_tanh && activation != Activation::geglu_tanh) return;
    linear_ = Real(-2.302208198144325);
    cubic_ = Real(-0.1029432395800235);
  }

  // Whether the activation is one of those.
  constexpr explicit operator bool() const { return linear_ != 0; }

  constexpr Real operator()(Real x) const {
    if (std::is_constant_evaluated())
      return static_cast<Real>(x / (1 + exp_series(0.6931471805599453 * x * (linear_ + double{cubic_} * x * x))));
    const Real power = x * std::fmin(std::fma(cubic_ * x, x, linear_), linear_); // fmin drops 0 times infinity
#ifdef __CUDA_ARCH__
    if constexpr (std::same_as<Real, float>) { // two instructions, each good to 2 ulp
      float factor = 0;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(factor) : "f"(power));
      asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(factor) : "f"(1 + factor));
      return x * factor;
    }
#endif
    return x / (1 + std::exp2(power));
  }

private:
  Real linear_ = 0;
  Real cubic_ = 0;
};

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
    if (const TimesSigmoid<Value> function(activation); function) return apply(function);
    apply([](Value x) { return detail::gelu(x); });
  }
}

} // namespace gemm::detail
