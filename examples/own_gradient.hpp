#pragma once

#include <gemm/config.hpp>

// The backward pass of squared ReLU, an activation that the library lacks. It does what Options::gradient_at does.
struct SquaredReluGradient {
  gemm::View<const gemm::f16> saved; // the activation's input

  constexpr float operator()(float gradient, gemm::Position at) const {
    const float input = saved(at.row, at.column);
    return input > 0 ? 2 * input * gradient : 0;
  }
};

inline constexpr gemm::Config backward{.a = {gemm::Type::f16, gemm::Order::row_major},
                                       .b = {gemm::Type::f16, gemm::Order::row_major},
                                       .d = {gemm::Type::f16, gemm::Order::row_major},
                                       .tile = {128, 64, 64}};
