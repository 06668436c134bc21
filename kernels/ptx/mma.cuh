// mma.sync as one shape for every type and architecture: 16 x 8 accumulators, and 32 bytes of K.
#pragma once

#include "instruction.cuh"

namespace gemm::detail::ptx {

template <int m, int k, Type accumulator, Variant variant> struct MmaName {
  static constexpr Spelling spelling() {
    return Spelling("mma.sync.aligned.m", m, "n8k", k, ".row.col.", accumulator, ".", variant.a, ".", variant.b, ".",
                    accumulator,
                    variant.a != Type::b1 ? ""
                    : variant.of_xor      ? ".xor.popc"
                                          : ".and.popc");
  }
};

// `d` has four registers, or two of f16 pairs. `a` is rows 0-7 then 8-15 of the first half of K, then of the
// second; `b` is the two halves. Turing's instructions take half of K, and for integers half of the rows.
template <Arch arch, Type accumulator, Variant variant>
GEMM_DEVICE void mma(std::uint32_t* d, const std::uint32_t* a, const std::uint32_t* b) {
  constexpr int k = 256 / bits(variant.a);
  if constexpr (arch >= Arch::sm80) {
    using Name = Spelled<MmaName<16, k, accumulator, variant>>;
    if constexpr (accumulator == Type::f16)
      asm volatile("%8 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
                   : "+r"(d[0]), "+r"(d[1])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), GEMM_TEXT(Name::value));
    else
      asm volatile("%10 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                   : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), GEMM_TEXT(Name::value));
  } else {
    using Name = Spelled<MmaName<accumulator == Type::s32 ? 8 : 16, k / 2, accumulator, variant>>;
#pragma unroll
    for (int half = 0; half < 2; ++half, a += 2, ++b) {
      if constexpr (accumulator == Type::s32)
        asm volatile("%7 {%0, %1}, {%4}, {%6}, {%0, %1}; %7 {%2, %3}, {%5}, {%6}, {%2, %3};"
                     : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                     : "r"(a[0]), "r"(a[1]), "r"(*b), GEMM_TEXT(Name::value));
      else if constexpr (accumulator == Type::f16)
        asm volatile("%5 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
                     : "+r"(d[0]), "+r"(d[1])
                     : "r"(a[0]), "r"(a[1]), "r"(*b), GEMM_TEXT(Name::value));
      else
        asm volatile("%7 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                     : "r"(a[0]), "r"(a[1]), "r"(*b), GEMM_TEXT(Name::value));
    }
  }
}

// mma ignores the low 13 bits of a tf32 operand. This makes that a rounding to the nearest, with ties to even, as TMA
// does on Hopper. Half a step is added unless the value is not finite, or is even with no bit below the half.
GEMM_DEVICE std::uint32_t round_to_tf32(std::uint32_t word) {
  const bool adds = (word & 0x2fff) != 0 && fabsf(__uint_as_float(word)) < INFINITY;
  return adds ? word + 0x1000 : word;
}

// The same for ordinary arithmetic, which ignores no bit.
GEMM_DEVICE float nearest_tf32(float value) {
  return __uint_as_float(round_to_tf32(__float_as_uint(value)) & ~0x1fffU);
}

// f64: a lane has one element of rows 0-7, one of rows 8-15, and one of B. Only Hopper has the 16-row shape.
template <Arch arch> GEMM_DEVICE void mma(double* d, double a_top, double a_bottom, double b) {
  if constexpr (arch >= Arch::sm90)
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                 : "d"(a_top), "d"(a_bottom), "d"(b));
  else
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
                 "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
                 : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                 : "d"(a_top), "d"(a_bottom), "d"(b));
}

// Two f16 multiply-adds: both halves of `sums` gain `a` times their half of `b`.
GEMM_DEVICE void fma_pair(std::uint32_t& sums, f16 a, std::uint32_t b) {
  asm("{ .reg .b32 twice; mov.b32 twice, {%1, %1}; fma.rn.f16x2 %0, twice, %2, %0; }"
      : "+r"(sums)
      : "h"(a.bits), "r"(b));
}

} // namespace gemm::detail::ptx
