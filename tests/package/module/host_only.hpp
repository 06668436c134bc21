// An epilogue that nvcc accepts, though its helper does not exist on the GPU.
#pragma once

#include "kernels.hpp"

#include <cmath>

inline float squash(float value) { return std::tanh(value); }

struct SoftCap {
  float cap;
  constexpr float operator()(float value, gemm::Position /*at*/) const {
    return cap > 0 ? cap * squash(value / cap) : value;
  }
};
