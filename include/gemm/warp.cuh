// A warp-level multiply for a user's own kernel. Math::wmma builds whole products from the same part.
#pragma once

#include "../../modules/core/api/view.hpp"

#include <mma.h>

namespace gemm {

// One warp sums m x n products of m x k and k x n matrices; all of its lanes make every call together.
// T is f16, bf16 (from sm80), int8_t or uint8_t. The shape is 16x16x16, 32x8x16 or 8x32x16.
// Pointers are aligned to 32 bytes and pitches to 16, in shared or global memory.
template <class T, int m, int n, int k, Order a_order = Order::row_major, Order b_order = Order::column_major,
          class Sum = std::conditional_t<std::integral<T>, int, float>>
class WarpMultiply {
  static_assert(k == 16 && m * n == 256 && (m == 8 || m == 16 || m == 32),
                "gemm: a warp multiplies 16x16x16, 32x8x16 or 8x32x16");

  template <class U>
  using Native =
      std::conditional_t<std::same_as<U, f16>, __half, std::conditional_t<std::same_as<U, bf16>, __nv_bfloat16, U>>;
  template <class Use, Order order>
  using Fragment = nvcuda::wmma::fragment<
      Use, m, n, k, Native<T>,
      std::conditional_t<order == Order::row_major, nvcuda::wmma::row_major, nvcuda::wmma::col_major>>;

public:
  using Accumulator = Sum;
  using A = Fragment<nvcuda::wmma::matrix_a, a_order>;
  using B = Fragment<nvcuda::wmma::matrix_b, b_order>;

  __device__ WarpMultiply() { nvcuda::wmma::fill_fragment(sums_, Native<Sum>{}); }

  // An operand that is loaded once can serve several multiplies.
  template <class Operand> static __device__ void load(Operand& operand, const T* data, int pitch) {
    nvcuda::wmma::load_matrix_sync(operand, reinterpret_cast<const Native<T>*>(data), pitch);
  }

  __device__ void multiply_add(const A& a, const B& b) { nvcuda::wmma::mma_sync(sums_, a, b, sums_); }

  __device__ void multiply_add(const T* a, int a_pitch, const T* b, int b_pitch) {
    A left;
    B right;
    load(left, a, a_pitch);
    load(right, b, b_pitch);
    multiply_add(left, right);
  }

  __device__ void store(Sum* d, int pitch, Order order = Order::row_major) const {
    nvcuda::wmma::store_matrix_sync(reinterpret_cast<Native<Sum>*>(d), sums_, pitch,
                                    order == Order::row_major ? nvcuda::wmma::mem_row_major
                                                              : nvcuda::wmma::mem_col_major);
  }

private:
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, m, n, k, Native<Sum>> sums_;
};

} // namespace gemm
