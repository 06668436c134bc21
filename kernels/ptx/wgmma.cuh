// wgmma: a warpgroup multiplies 64 rows by 32 bytes of K, asynchronously, with B in shared memory.
#pragma once

#include "instruction.cuh"

namespace gemm::detail::ptx {

template <int n, Type accumulator, Variant variant> struct WgmmaName {
  static constexpr Spelling spelling() {
    return Spelling("m64n", n, "k", 256 / bits(variant.a), ".", accumulator, ".", variant.a, ".", variant.b);
  }
};

// The immediates at the end: signs for floating point, then transposes for 16-bit types.
template <Type accumulator, Variant variant> struct WgmmaFlags {
  static constexpr Spelling spelling() {
    if (bits(variant.a) == 16) return Spelling(", 1, 1, ", variant.a_k_major ? 0 : 1, ", ", variant.b_k_major ? 0 : 1);
    return Spelling(accumulator == Type::s32 ? "" : ", 1, 1");
  }
};

// A is a descriptor, or four registers. An asm statement must spell out each register, so there are overloads for every
// count of accumulators from 4 to 128.
// GEMM_WGMMA_FROM takes operand numbers four at a time: those it has passed are the accumulators, and the next the
// rest.
// clang-format off
#define GEMM_EMPTY()
#define GEMM_UNWRAP(...) __VA_ARGS__
#define GEMM_RESCAN_1(...) __VA_ARGS__
#define GEMM_RESCAN_4(...) GEMM_RESCAN_1(GEMM_RESCAN_1(GEMM_RESCAN_1(__VA_ARGS__)))
#define GEMM_RESCAN_13(...) GEMM_RESCAN_4(GEMM_RESCAN_4(GEMM_RESCAN_4(__VA_ARGS__)))
#define GEMM_RESCAN_31(...) GEMM_RESCAN_4(GEMM_RESCAN_13(GEMM_RESCAN_13(__VA_ARGS__)))
#define GEMM_WGMMA_AGAIN() GEMM_WGMMA_FROM
#define GEMM_WGMMA_FROM(Word, kind, list, sums, i, j, k, l, m, n, o, p, ...)                                           \
  template <class Name, class Flags>                                                                                   \
  GEMM_DEVICE void wgmma(Word (&d)[i], std::uint64_t a, std::uint64_t b, int accumulate) {                             \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #k ", 0; wgmma.mma_async.sync.aligned.%" #l                        \
                 " {" list "}, %" #i ", %" #j ", p%" #m "; }" : GEMM_UNWRAP sums : "l"(a), "l"(b), "r"(accumulate),    \
                 GEMM_TEXT(Spelled<Name>::value), GEMM_TEXT(Spelled<Flags>::value));                                   \
  }                                                                                                                    \
  template <class Name, class Flags>                                                                                   \
  GEMM_DEVICE void wgmma(Word (&d)[i], const std::uint32_t (&a)[4], std::uint64_t b, int accumulate) {                 \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #n ", 0; wgmma.mma_async.sync.aligned.%" #o " {" list "}, {%" #i   \
                 ", %" #j ", %" #k ", %" #l "}, %" #m ", p%" #p "; }" : GEMM_UNWRAP sums : "r"(a[0]), "r"(a[1]),       \
                 "r"(a[2]), "r"(a[3]), "l"(b), "r"(accumulate), GEMM_TEXT(Spelled<Name>::value),                       \
                 GEMM_TEXT(Spelled<Flags>::value));                                                                    \
  }                                                                                                                    \
  __VA_OPT__(GEMM_WGMMA_AGAIN GEMM_EMPTY()()(Word, kind, list ", %" #i ", %" #j ", %" #k ", %" #l,                     \
             (GEMM_UNWRAP sums, kind(d[i]), kind(d[j]), kind(d[k]), kind(d[l])), m, n, o, p, __VA_ARGS__))
#define GEMM_WGMMA(Word, kind)                                                                                         \
  GEMM_RESCAN_31(GEMM_WGMMA_FROM(Word, kind, "%0, %1, %2, %3", (kind(d[0]), kind(d[1]), kind(d[2]), kind(d[3])),       \
  4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, \
  26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, \
  48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, \
  70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, \
  92, 93, 94, 95, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, \
  114, 115, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135))
// Accumulators must keep their type: after a cast, ptxas copies all out of wgmma's registers before it adds to one.
GEMM_WGMMA(float, "+f")
GEMM_WGMMA(std::int32_t, "+r")
// clang-format on

GEMM_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GEMM_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int pending> GEMM_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// The compiler does not know that wgmma writes its registers late. This keeps their uses on their side of a wait.
template <class Word, int count> GEMM_DEVICE void pin(Word (&registers)[count]) {
#pragma unroll
  for (Word& word : registers) {
    if constexpr (std::same_as<Word, float>) asm volatile("" : "+f"(word)::"memory");
    else asm volatile("" : "+r"(word)::"memory");
  }
}

} // namespace gemm::detail::ptx
