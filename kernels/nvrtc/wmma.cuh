// What gemm/warp.cuh uses of <mma.h>, for NVRTC, which is not installed with CUDA's headers.
#pragma once

#include "../ptx/instruction.cuh"

struct __half {
  std::uint16_t bits;
};
struct __nv_bfloat16 {
  std::uint16_t bits;
};

namespace nvcuda::wmma {

struct matrix_a {};
struct matrix_b {};
struct accumulator {};
struct row_major {};
struct col_major {};
enum layout_t { mem_row_major, mem_col_major };

// An asm statement has a fixed number of operands. So every fragment has eight registers, and an instruction names
// the first `count`. ptxas drops the moves of the others.
template <class Use, int m, int n, int k, class T, class Layout = row_major> struct fragment {
  using Spelling = gemm::detail::ptx::Spelling;
  static constexpr bool is_sum = std::same_as<Use, accumulator>;
  static constexpr bool is_a = std::same_as<Use, matrix_a>;
  static constexpr gemm::Type type = std::same_as<T, __half>          ? gemm::Type::f16
                                     : std::same_as<T, __nv_bfloat16> ? gemm::Type::bf16
                                                                      : gemm::detail::type_table<T>;
  static constexpr int count = is_sum ? 2 * sizeof(T) : type == gemm::Type::f16 ? 8 : (is_a ? m : n) * sizeof(T) / 8;
  static constexpr const char* letter = is_sum ? "c" : is_a ? "a" : "b";
  static constexpr const char* layout = std::same_as<Layout, row_major> ? ".row" : ".col";
  static constexpr Spelling shape() { return Spelling(".m", m, "n", n, "k", k); }

  struct Prefix {
    static constexpr Spelling spelling() { return Spelling(letter); }
  };
  struct Registers {
    static constexpr Spelling spelling() {
      Spelling list("{");
      for (int i = 0; i < count; ++i) list = Spelling(list.characters, i == 0 ? "" : ",", letter, "_", i);
      return Spelling(list.characters, "}");
    }
  };

  std::uint32_t x[8];
};

#define GEMM_SPELLED(...) GEMM_TEXT(gemm::detail::ptx::Spelled<__VA_ARGS__>::value)
#define GEMM_EIGHT(kind, x)                                                                                            \
  kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3]), kind(x[4]), kind(x[5]), kind(x[6]), kind(x[7])
#define GEMM_MOVES(move, r, a, b, c, d, e, f, g, h)                                                                    \
  move(r "_0", a) move(r "_1", b) move(r "_2", c) move(r "_3", d) move(r "_4", e) move(r "_5", f) move(r "_6", g)      \
      move(r "_7", h)
#define GEMM_IN(name, operand) "mov.b32 " name ", %" #operand "; "
#define GEMM_OUT(name, operand) "mov.b32 %" #operand ", " name "; "

template <class F> struct LoadName {
  static constexpr F::Spelling spelling() {
    return typename F::Spelling(F::letter, ".sync.aligned", F::layout, F::shape().characters, ".shared.", F::type);
  }
};

template <class F> struct StoreName {
  static constexpr F::Spelling spelling() { return typename F::Spelling(F::shape().characters, ".shared.", F::type); }
};

// Only f16 operands go unnamed.
template <class C, class A, class B> struct MultiplyName {
  static constexpr C::Spelling spelling() {
    const typename C::Spelling start(A::layout, B::layout, C::shape().characters, ".", C::type, ".");
    if (A::type == gemm::Type::f16) return typename C::Spelling(start.characters, C::type);
    return typename C::Spelling(start.characters, A::type, ".", B::type, ".", C::type);
  }
};

// The value is always zero, and the addresses below are always in shared memory.
template <class F, class T> GEMM_DEVICE void fill_fragment(F& sums, T /*value*/) { sums = {}; }

// clang-format off
template <class F> GEMM_DEVICE void load_matrix_sync(F& operand, const void* data, unsigned pitch) {
  asm volatile("{ .reg .b32 %12_<8>; wmma.load.%10 %11, [%8], %9; " GEMM_MOVES(GEMM_OUT, "%12", 0, 1, 2, 3, 4, 5, 6, 7) "}"
               : GEMM_EIGHT("=r", operand.x)
               : "l"(__cvta_generic_to_shared(data)), "r"(pitch), GEMM_SPELLED(LoadName<F>),
                 GEMM_SPELLED(typename F::Registers), GEMM_SPELLED(typename F::Prefix) : "memory");
}

template <class C, class A, class B> GEMM_DEVICE void mma_sync(C& result, const A& a, const B& b, const C& sums) {
  result = sums;
  asm volatile("{ .reg .b32 a_<8>, b_<8>, c_<8>; " GEMM_MOVES(GEMM_IN, "c", 0, 1, 2, 3, 4, 5, 6, 7)
               GEMM_MOVES(GEMM_IN, "a", 8, 9, 10, 11, 12, 13, 14, 15) GEMM_MOVES(GEMM_IN, "b", 16, 17, 18, 19, 20, 21, 22, 23)
               "wmma.mma.sync.aligned%24 %25, %26, %27, %25; " GEMM_MOVES(GEMM_OUT, "c", 0, 1, 2, 3, 4, 5, 6, 7) "}"
               : GEMM_EIGHT("+r", result.x)
               : GEMM_EIGHT("r", a.x), GEMM_EIGHT("r", b.x), GEMM_SPELLED(MultiplyName<C, A, B>),
                 GEMM_SPELLED(typename C::Registers), GEMM_SPELLED(typename A::Registers),
                 GEMM_SPELLED(typename B::Registers));
}

// By rows, which is all that the kernels ask for.
template <class F> GEMM_DEVICE void store_matrix_sync(void* data, const F& sums, unsigned pitch, layout_t /*layout*/) {
  asm volatile("{ .reg .b32 c_<8>; " GEMM_MOVES(GEMM_IN, "c", 0, 1, 2, 3, 4, 5, 6, 7)
               "wmma.store.d.sync.aligned.row%10 [%8], %11, %9; }"
               :: GEMM_EIGHT("r", sums.x), "l"(__cvta_generic_to_shared(data)), "r"(pitch), GEMM_SPELLED(StoreName<F>),
                  GEMM_SPELLED(typename F::Registers) : "memory");
}
// clang-format on

} // namespace nvcuda::wmma
