// Scales in blocks, as kernels and the reference address them, and the arithmetic that makes them.
#pragma once

#include "plan.hpp"

namespace gemm::detail {

// Of one matrix, whose `outer` side is A's or D's rows, or B's columns. Validation keeps a batch's offsets in 32 bits.
template <class Float> struct ScalesOf {
  Float* data = nullptr;
  Index batch_stride = 0;
  int outer_stride = 0;
  int block_stride = 0; // to the next 128 along the other side
  int shift = 0;        // 7 if 128 rows or columns share a scale

  [[nodiscard]] constexpr int offset(int outer) const { return (outer >> shift) * outer_stride; }
  [[nodiscard]] constexpr Float* first(int batch, int block) const {
    return data + batch * batch_stride + Index{block} * block_stride;
  }
  [[nodiscard]] constexpr Float& at(int batch, int outer, int block) const {
    return first(batch, block)[offset(outer)];
  }
};

struct ProductScales {
  ScalesOf<const float> a;
  ScalesOf<const float> b;
  ScalesOf<float> d;
};

// NaN does not count, since it stays NaN as an element.
constexpr float larger_magnitude(float largest, float value) {
#ifdef __CUDA_ARCH__
  if (!std::is_constant_evaluated()) return fmaxf(largest, fabsf(value));
#endif
  return max(largest, value < 0 ? -value : value);
}

// Takes a block's largest magnitude to e4m3's. The scale is never below the least normal float, so zeros stay zeros.
class Quantizer {
public:
  constexpr explicit Quantizer(float largest) : scale_(max(largest / 448, 0x1p-126F)), reciprocal_(1 / scale_) {}

  [[nodiscard]] constexpr float scale() const { return scale_; }

  [[nodiscard]] constexpr float operator()(float value) const {
#ifdef __CUDA_ARCH__
    if (!std::is_constant_evaluated()) { // one correction gives the quotient, in a third of a division's instructions
      const float rough = value * reciprocal_;
      return fmaf(-fmaf(rough, scale_, -value), reciprocal_, rough);
    }
#endif
    return value / scale_;
  }

private:
  float scale_;
  [[maybe_unused]] float reciprocal_;
};

} // namespace gemm::detail
