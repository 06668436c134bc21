// Weights that are narrower than the activations, as a Config and a view know them.
#pragma once

#include "type.hpp"

namespace gemm {

// The values that a weight's code can have. mxfp4 and nvfp4 are e2m1, with a scale for each 32 or 16 of K.
enum class WeightType { none = 0, int4 = 1, mxfp4 = 2, nvfp4 = 3, int8 = 4, e4m3 = 5 };

namespace detail {

constexpr int code_bits(WeightType type) { return type == WeightType::int8 || type == WeightType::e4m3 ? 8 : 4; }
constexpr bool is_fp4(WeightType type) { return type == WeightType::mxfp4 || type == WeightType::nvfp4; }
constexpr bool is_integer(WeightType type) { return type == WeightType::int4 || type == WeightType::int8; }

inline constexpr Index max_packed_extent = (1 << 24) - 1;

// What pack() has put behind a view. It is all zeros in any other view, and fits the 64 bits that C keeps for it.
struct Packing {
  std::uint32_t k : 24 = 0;
  std::uint32_t weight_type : 4 = 0;
  std::uint32_t scale_type : 4 = 0; // f16, bf16, e4m3, or u8 for e8m0
  std::uint32_t n : 24 = 0;
  std::uint32_t groups_log2 : 2 = 0; // in a k-tile
  std::uint32_t zero_points : 1 = 0;
  std::uint32_t permuted : 1 = 0; // K was sorted by group
  std::uint32_t unused : 4 = 0;

  [[nodiscard]] constexpr WeightType type() const { return static_cast<WeightType>(weight_type); }
  // C callers can pass any bits.
  [[nodiscard]] constexpr bool is_sound() const {
    const auto scale = static_cast<Type>(scale_type);
    if (k == 0 || n == 0 || unused != 0 || (zero_points != 0 && !is_integer(type()))) return false;
    if (type() == WeightType::mxfp4) return scale == Type::u8 && groups_log2 == 2;
    if (type() == WeightType::nvfp4) return scale == Type::e4m3 && groups_log2 == 3;
    return type() <= WeightType::e4m3 && bits(scale) == 16 && groups_log2 < 3 &&
           (groups_log2 != 1 || type() == WeightType::int4);
  }

  constexpr explicit operator bool() const { return weight_type != 0; }
  constexpr bool operator==(const Packing&) const = default;
};

} // namespace detail
} // namespace gemm
