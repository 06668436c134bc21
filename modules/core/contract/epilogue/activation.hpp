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

// 2^x. On a GPU, for float, it is one instruction that is good to 2 ulp.
template <std::floating_point Real> constexpr Real two_to(Real x) {
  if (std::is_constant_evaluated()) return static_cast<Real>(exp_series(0.6931471805599453 * x));
#ifdef __CUDA_ARCH__
  if constexpr (std::same_as<Real, float>) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return std::exp2(x);
}

// Every activation but ReLU is x times a factor that rises from 0 to 1.
template <class Real> struct Rise {
  Real factor;
  Real derivative; // of the whole activation
};

// SiLU, and GELU's tanh form, are both x / (1 + 2^(linear * x + cubic * x^3)).
template <std::floating_point Real> class TimesSigmoid {
public:
  constexpr explicit TimesSigmoid(Activation activation) {
    if (activation == Activation::silu || activation == Activation::swiglu) linear_ = Real(-1.4426950408889634);
    if (activation != Activation::gelu_tanh && activation != Activation::geglu_tanh) return;
    linear_ = Real(-2.302208198144325);
    cubic_ = Real(-0.1029432395800235);
  }

  // x sigmoid(slope * x)
  constexpr explicit TimesSigmoid(double slope) : linear_(Real(-1.4426950408889634 * slope)) {}

  // Whether the activation is one of those.
  constexpr explicit operator bool() const { return linear_ != 0; }

  constexpr Real operator()(Real x) const {
    if (std::is_constant_evaluated())
      return static_cast<Real>(x / (1 + exp_series(0.6931471805599453 * x * (linear_ + double{cubic_} * x * x))));
    return divide(x, 1 + two_to(power(x)));
  }

  [[nodiscard]] constexpr Rise<Real> rise(Real x) const {
    constexpr Real minus_ln2 = Real(-0.6931471805599453);
    constexpr Real far = 1000; // from there on, the sigmoid is 0 or 1
    if (std::is_constant_evaluated() && max(x, -x) > far) return x < 0 ? Rise<Real>{0, 0} : Rise<Real>{1, 1};
    const Real square = std::is_constant_evaluated() ? x * x : std::fmin(x * x, far * far); // 0 times it must be 0
    const Real exponent = x * multiply_add(cubic_, square, linear_);
    const Real sigmoid = divide(1, 1 + two_to(std::is_constant_evaluated() ? min(exponent, 120) : exponent));
    const Real slope = multiply_add(3 * minus_ln2 * cubic_, square, minus_ln2 * linear_);
    return {sigmoid, multiply_add(multiply_add(-sigmoid, sigmoid, sigmoid) * x, slope, sigmoid)};
  }

private:
  Real linear_ = 0;
  Real cubic_ = 0;

  // fmin drops 0 times infinity.
  [[nodiscard]] constexpr Real power(Real x) const { return x * std::fmin(std::fma(cubic_ * x, x, linear_), linear_); }

  static constexpr Real divide(Real x, Real by) {
#ifdef __CUDA_ARCH__
    if constexpr (std::same_as<Real, float>) { // good to 2 ulp
      if (!std::is_constant_evaluated()) {
        asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(by));
        return x * by;
      }
    }
#endif
    return x / by;
  }
};

// gpt-oss's gated activation. NaN passes through the clamps, and so does a gradient at their very ends.
template <std::floating_point Real> class ClampedSwiglu {
public:
  static constexpr Real value(Real gate, Real up) { return TimesSigmoid<Real>(slope)(min(gate, limit)) * factor(up); }

  // Replaces the inputs with their gradients.
  static constexpr void differentiate(Real gradient, Real& gate, Real& up) {
    const Real clamped = min(gate, limit);
    const Rise<Real> at = TimesSigmoid<Real>(slope).rise(clamped);
    gate = gate > limit ? 0 : gradient * factor(up) * at.derivative;
    up = up > limit || up < -limit ? 0 : gradient * (clamped * at.factor);
  }

private:
  static constexpr double slope = 1.702;
  static constexpr Real limit = 7;

  static constexpr Real factor(Real up) { return max(min(up, limit), -limit) + 1; }
};

// The normal distribution's mass below x, which GELU multiplies x by.
template <std::floating_point Real> constexpr Real normal_below(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::same_as<Real, float>) {
    if (!std::is_constant_evaluated()) {
      // A minimax fit to log2 of the tail, good to 5e-8 of the whole mass: half of erf's instructions.
      float tail = -9.5870131e-07F;
      for (const float coefficient : {1.67333015e-05F, -8.00840795e-05F, -3.84015844e-04F, 7.36740361e-03F,
                                      -5.26897127e-02F, -0.459150506F, -1.15111149F, -0.999999884F})
        tail = tail * std::abs(x) + coefficient;
      tail = two_to(tail);
      return x < 0 ? tail : 1 - tail;
    }
  }
#endif
  const Real t = x * Real(0.7071067811865476);
  return Real(0.5) * (1 + (std::is_constant_evaluated() ? static_cast<Real>(erf_series(t)) : std::erf(t)));
}

template <std::floating_point Real> constexpr Rise<Real> rise_of_gelu(Real x) {
  const Real density = two_to(multiply_add(x * Real(-0.7213475204444817), x, Real(-1.3257480647361593)));
  const Real below = normal_below(x);
  return {below, multiply_add(x, density, below)};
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
    apply([](Value x) { return x * normal_below(x); });
  }
}

// Calls `body(i, value, derivative)` with a smooth activation's at each input.
template <std::floating_point Real, int count>
constexpr void with_derivatives(Activation activation, const Real (&inputs)[count], auto body) {
  const auto apply = [&](auto rise) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Real x = inputs[i];
      const Rise<Real> at = rise(x);
      body(i, x * at.factor, at.derivative);
    }
  };
  if (const TimesSigmoid<Real> function(activation); function) apply([&](Real x) { return function.rise(x); });
  else apply([](Real x) { return rise_of_gelu(x); });
}

} // namespace gemm::detail
