// Configs go in a header, because nvcc reads them too and cannot import a module.
#pragma once

#include <gemm/config.hpp>

inline constexpr gemm::Config small_tiles{.a = {gemm::Type::f16, gemm::Order::row_major},
                                          .b = {gemm::Type::f16, gemm::Order::column_major},
                                          .d = {gemm::Type::f16, gemm::Order::row_major},
                                          .accumulator = gemm::Type::f32,
                                          .tile = {64, 64, 64},
                                          .stages = 2};
static_assert(gemm::Valid<small_tiles>);
