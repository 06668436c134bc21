#pragma once

#include <gemm/config.hpp>

#include <limits>

// Attention scores with a causal mask, and ALiBi's penalty for distance. Each batch is a head.
struct CausalAlibi {
  gemm::View<const float> slopes; // 1 x heads

  constexpr float operator()(float score, gemm::Position at) const {
    if (at.column > at.row) return -std::numeric_limits<float>::infinity();
    return score - slopes(0, at.batch) * static_cast<float>(at.row - at.column);
  }
};
static_assert(gemm::Epilogue<CausalAlibi>);

inline constexpr gemm::Config scores{.a = {gemm::Type::f16, gemm::Order::row_major},
                                     .b = {gemm::Type::f16, gemm::Order::column_major},
                                     .d = {gemm::Type::f16, gemm::Order::row_major},
                                     .tile = {128, 64, 64}};
