#pragma once

#include <gemm/config.hpp>

// Only the operands must be stated. The defaults give a good kernel for the architecture being built.
inline constexpr gemm::Config demo_config{.a = {gemm::Type::f16, gemm::Order::row_major},
                                          .b = {gemm::Type::f16, gemm::Order::column_major},
                                          .d = {gemm::Type::f16, gemm::Order::row_major}};
