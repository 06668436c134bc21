#pragma once

#include <gemm/config.hpp>

inline constexpr gemm::Config small{
    .a = {gemm::Type::f16}, .b = {gemm::Type::f16}, .d = {gemm::Type::f32}, .tile = {64, 64, 32}};

struct Negate {
  constexpr float operator()(float value, gemm::Position /*at*/) const { return -value; }
};
