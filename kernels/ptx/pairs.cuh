// The two f16 or bf16 halves of a register: conversions, arithmetic, and moving bytes and bits into place for it.
#pragma once

#include "../../modules/core/api/type.hpp"
#include "../support/device.cuh"

namespace gemm::detail::ptx {

// Rounds two floats into the halves of a register.
template <class T> GEMM_DEVICE std::uint32_t pack(float low, float high) {
  std::uint32_t pair = 0;
  if constexpr (std::same_as<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// The same into the two bytes of a half.
template <class T> GEMM_DEVICE std::uint16_t pack_fp8(float low, float high) {
#if __CUDA_ARCH__ >= 890
  std::uint16_t pair = 0;
  if constexpr (std::same_as<T, e4m3>)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return reinterpret<std::uint16_t>(Vector<T, 2>{low, high});
#endif
}

// The low (0) or high (1) half of a register that `pack` made.
template <class T> GEMM_DEVICE float unpack_half(std::uint32_t pair, int half) {
  if constexpr (std::same_as<T, bf16>) return reinterpret<float>(half == 0 ? pair << 16 : pair & 0xffff0000);
  float both[2];
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(both[0]), "=f"(both[1])
      : "r"(pair));
  return both[half];
}

// Byte i of the result is the byte that nibble i of `selector` names: 0 to 3 are `low`'s, and 4 to 7 are `high`'s.
GEMM_DEVICE std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
  std::uint32_t result = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// (value & mask) | rest. With two constants, the compiler would make it two instructions.
GEMM_DEVICE std::uint32_t mask_into(std::uint32_t value, std::uint32_t mask, std::uint32_t rest) {
  std::uint32_t result = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(value), "r"(mask), "r"(rest));
  return result;
}

// The low (0) or high (1) half in both. The instruction that takes the result does this for free.
GEMM_DEVICE std::uint32_t repeat_half(std::uint32_t pair, int half) {
  std::uint32_t both[2];
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; mov.b32 %0, {low, low}; mov.b32 %1, {high, high}; }"
      : "=r"(both[0]), "=r"(both[1])
      : "r"(pair));
  return both[half];
}

template <class T> GEMM_DEVICE std::uint32_t multiply_pairs(std::uint32_t a, std::uint32_t b) {
  if constexpr (std::same_as<T, f16>) asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

template <class T> GEMM_DEVICE std::uint32_t multiply_add_pairs(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  if constexpr (std::same_as<T, f16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  else asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// The two e4m3 values in a word's low (0) or high (1) half, as f16. It needs sm89.
GEMM_DEVICE std::uint32_t widen_e4m3(std::uint32_t word, int half) {
  std::uint32_t pair = 0;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<std::uint16_t>(word >> 16 * half)));
  return pair;
}

template <class T> GEMM_DEVICE std::uint32_t from_f16_pair(std::uint32_t pair) {
  if constexpr (std::same_as<T, f16>) return pair;
  else return pack<T>(unpack_half<f16>(pair, 0), unpack_half<f16>(pair, 1));
}

} // namespace gemm::detail::ptx
