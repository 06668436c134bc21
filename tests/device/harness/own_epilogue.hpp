// The user's epilogue that the tests run. Its result depends on all three coordinates and on both members.
#pragma once

#include <gemm/config.hpp>

namespace harness {

struct MaskedSum {
  gemm::View<const float> addend; // as large as D
  float masked = -7;

  constexpr float operator()(float value, gemm::Position at) const {
    if ((at.row + 2 * at.column + 3 * at.batch) % 11 == 0) return masked;
    return value + addend(at.row, at.column, at.batch);
  }
};
static_assert(gemm::Epilogue<MaskedSum>);

} // namespace harness
