// From a stage's codes to the f16 or bf16 registers of wgmma's A. A thin product's time goes to issuing these
// instructions, so each one counts.
#pragma once

#include "../../modules/core/contract/mainloop/packed_loads.hpp"
#include "../ptx/pairs.cuh"

namespace gemm::detail {

// Where a lane finds one column's codes, scales and zero points, from the start of a stage's weights.
struct ColumnPlace {
  int codes;
  int scales;
  int zeros;
};

// A lane's share of one column in one k-tile: 16 pairs of weights, pair i at k = 8i + 2 * (lane % 4).
template <class T, Widening widening> class Widener {
  static constexpr WeightType type = widening.type;
  static constexpr int groups = widening.groups;
  static constexpr bool is_f16 = std::same_as<T, f16>;
  // An integer becomes a number by lying in its low bits. In an f16 with these bits set it is then worth 1024 more. In
  // a bf16 with none it is subnormal, and worth 2^-133 of itself, which holds for all of the low byte.
  static constexpr std::uint32_t exponents = is_f16 ? 0x64006400 : 0;

public:
  // What the sums must be multiplied by, since no bf16 can make up for all of that 2^-133.
  static constexpr float unit = is_integer(type) && !is_f16 ? 0x1p7F : 1;

  GEMM_DEVICE void load(const char* weights, const ColumnPlace& place, const PackedLayout& layout) {
#pragma unroll
    for (int plane = 0; plane < code_bits(type) / 4; ++plane)
      codes_[plane] = *reinterpret_cast<const Chunk*>(weights + place.codes + plane * plane_bytes);
    if constexpr (type == WeightType::mxfp4) load_mxfp4_scales(weights + place.scales);
    else if constexpr (type == WeightType::nvfp4) load_nvfp4_scales(weights + place.scales);
    else load_scales(weights + place.scales, layout.scale_type);
    if constexpr (is_integer(type)) load_zeros(weights + place.zeros, layout.zero_points);
  }

  // The k-tile's, if it is left to the sums.
  [[nodiscard]] GEMM_DEVICE float scale() const { return reinterpret<float>(scales_[0]); }

  [[nodiscard]] GEMM_DEVICE std::uint32_t pair(int index) const {
    const int group = index * groups / 16;
    if constexpr (widening.scales_sums) return unscaled(index, group);
    else return ptx::multiply_pairs<T>(unscaled(index, group), ptx::repeat_half(scales_[group / 2], group % 2));
  }

private:
  Chunk codes_[code_bits(type) / 4];
  std::uint32_t scales_[ceil_div(groups, 2)];   // two groups' in each
  std::uint32_t zeros_[2][ceil_div(groups, 2)]; // negated, for codes in a byte's low and high bits

  static constexpr std::uint32_t twice(float value) { return T(value).bits * 0x00010001U; }

  // This is exact, so a weight is rounded only once.
  [[nodiscard]] GEMM_DEVICE std::uint32_t unscaled(int index, int group) const {
    const std::uint32_t word =
        code_bits(type) == 8 ? codes_[index / 8].values[index / 2 % 4] : codes_[0].values[index / 4];
    if constexpr (is_fp4(type)) {
      return place_e2m1(word, bits_of_pair(type, index % 4));
    } else if constexpr (type == WeightType::e4m3) {
      return ptx::from_f16_pair<T>(ptx::widen_e4m3(word, index % 2));
    } else {
      constexpr std::uint32_t for_low = twice(is_f16 ? 1 : 0x1p126F);
      constexpr std::uint32_t for_high = twice(is_f16 ? 0x1p-4F : 0x1p122F);
      const int high = type == WeightType::int4 ? index % 2 : 0;
      const std::uint32_t codes = type == WeightType::int8
                                      ? ptx::permute(word, exponents, index % 2 == 0 ? 0x5150 : 0x5352)
                                      : ptx::mask_into(word >> index % 4 / 2 * 8, 0x000f000f << 4 * high, exponents);
      return ptx::multiply_add_pairs<T>(codes, high == 0 ? for_low : for_high,
                                        ptx::repeat_half(zeros_[high][group / 2], group % 2));
    }
  }

  // The result is worth 2^-14 of the code in f16, and 2^-126 in bf16. The scales make up for that.
  static GEMM_DEVICE std::uint32_t place_e2m1(std::uint32_t word, CodeBits at) {
    constexpr int low = is_f16 ? 9 : 6;
    constexpr std::uint32_t magnitudes = 0x00070007 << low;
    constexpr std::uint32_t signs = 0x80008000;
    const int distance = low - at.low;
    const int sign_distance = 15 - at.high;
    if (distance == sign_distance) return word << distance & (signs | magnitudes);
    if (distance > sign_distance + 3) // a product makes both shifts, whose other bits then miss each other
      return (word & (signs >> sign_distance | magnitudes >> distance)) * (1U << distance | 1U << sign_distance) &
             (signs | magnitudes);
    return ptx::mask_into(distance >= 0 ? word << distance : word >> -distance, magnitudes,
                          word << sign_distance & signs);
  }

  GEMM_DEVICE void load_mxfp4_scales(const char* from) {
    const auto bytes = *reinterpret_cast<const std::uint32_t*>(from);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      scales_[i] = ptx::permute(bytes, 0, i == 0 ? 0x4140 : 0x4342) << 7;
      scales_[i] = ptx::multiply_add_pairs<bf16>(scales_[i], 0, scales_[i]); // 255 has become infinite, but means NaN
      if constexpr (is_f16)
        scales_[i] = ptx::pack<f16>(ptx::unpack_half<bf16>(scales_[i], 0) * 0x1p-112F,
                                    ptx::unpack_half<bf16>(scales_[i], 1) * 0x1p-112F);
    }
  }

  GEMM_DEVICE void load_nvfp4_scales(const char* from) {
    constexpr std::uint32_t by = twice((is_f16 ? 0x1p14F : 0x1p126F) * nvfp4_scale_unit);
    const auto bytes = *reinterpret_cast<const Vector<std::uint32_t, 2>*>(from);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      scales_[i] = ptx::multiply_pairs<T>(ptx::from_f16_pair<T>(ptx::widen_e4m3(bytes.values[i / 2], i % 2)), by);
  }

  GEMM_DEVICE void load_scales(const char* from, Type stored) {
    using Other = std::conditional_t<is_f16, bf16, f16>;
    if constexpr (groups == 1) {
      scales_[0] = *reinterpret_cast<const std::uint16_t*>(from);
    } else {
      const auto pairs = *reinterpret_cast<const Vector<std::uint32_t, groups / 2>*>(from);
#pragma unroll
      for (int i = 0; i < groups / 2; ++i) scales_[i] = pairs.values[i];
    }
    if constexpr (widening.scales_sums) {
      scales_[0] = reinterpret<std::uint32_t>(stored == Type::f16 ? ptx::unpack_half<f16>(scales_[0], 0)
                                                                  : ptx::unpack_half<bf16>(scales_[0], 0));
    } else if (stored != type_of<T>) {
#pragma unroll
      for (std::uint32_t& pair : scales_)
        pair = ptx::pack<T>(ptx::unpack_half<Other>(pair, 0), groups > 1 ? ptx::unpack_half<Other>(pair, 1) : 0);
    }
  }

  GEMM_DEVICE void load_zeros(const char* from, bool are_stored) {
    using Bytes =
        std::conditional_t<groups == 1, std::uint8_t, std::conditional_t<groups == 2, std::uint16_t, std::uint32_t>>;
    constexpr Bytes middles = static_cast<Bytes>(0x01010101U << (code_bits(type) - 1));
    constexpr std::uint32_t minus = twice(is_f16 ? -1 : -0x1p126F);
    constexpr std::uint32_t less_for_high = twice(1024 - 64);
    const std::uint32_t bytes = are_stored ? *reinterpret_cast<const Bytes*>(from) : middles;
#pragma unroll
    for (int i = 0; i < ceil_div(groups, 2); ++i) {
      const std::uint32_t zeros =
          groups == 1 ? bytes | exponents : ptx::permute(bytes, exponents, i == 0 ? 0x5150 : 0x5352);
      zeros_[0][i] = ptx::multiply_pairs<T>(zeros, minus);
      zeros_[1][i] = is_f16 ? ptx::multiply_add_pairs<T>(zeros, minus, less_for_high) : zeros_[0][i];
    }
  }
};

} // namespace gemm::detail
