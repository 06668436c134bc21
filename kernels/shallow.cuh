// The direct kernels for a short K. A thread reads its operands from global memory and stores a few rows of one column,
// so a small product runs few instructions, and a warp writes whole runs of a large D at any alignment.
#pragma once

#include "../modules/core/contract/direct.hpp"
#include "patch.cuh"

namespace gemm::detail {

// Rows past the last repeat it.
template <Type a_type, Type b_type, class Sum, int rows>
GEMM_DEVICE void multiply_shallow(const ShallowArguments& p, Position at, Sum (&sums)[rows]) {
  constexpr int together = Patch{rows, 1}.k_in_flight();
  const char* from_a[rows];
#pragma unroll
  for (int i = 0; i < rows; ++i) from_a[i] = p.a.matrices[at.batch] + min(at.row + i, p.m - 1) * p.a.outer_stride;
  const char* from_b = p.b.matrices[at.batch] + at.column * p.b.outer_stride;
#pragma unroll 1
  for (int left = p.k; left > 0; left -= together) {
    Sum a[together][rows] = {};
    Sum b[together] = {};
#pragma unroll
    for (int k = 0; k < together; ++k, from_b += p.b.k_stride) {
      if (k < left) b[k] = load_element<b_type, Sum>(from_b, p.b.conjugate);
#pragma unroll
      for (int i = 0; i < rows; from_a[i++] += p.a.k_stride)
        if (k < left) a[k][i] = load_element<a_type, Sum>(from_a[i], p.a.conjugate);
    }
#pragma unroll
    for (int i = 0; i < together * rows; ++i)
      sums[i % rows] = multiply_add(a[i / rows][i % rows], b[i / rows], sums[i % rows]);
  }
}

template <Type sum_type, int rows>
__global__ void __launch_bounds__(direct_threads) shallow_kernel(const __grid_constant__ ShallowArguments p) {
  using Sum = ElementOf<sum_type>;
  static constexpr DirectVariants variants{sum_type};
  ptx::let_next_kernel_start();
#pragma unroll 1
  for (auto thread = blockIdx.x * direct_threads + threadIdx.x; thread < static_cast<unsigned>(p.threads);
       thread += gridDim.x * direct_threads) {
    const int line = static_cast<int>(thread) / p.columns;
    const Position at{line % p.patches_down * rows, static_cast<int>(thread) % p.columns, line / p.patches_down};
    Sum sums[rows] = {};
    ptx::wait_for_previous_kernel();
    dispatch<variants.count>(p.variant, [&](auto index) {
      multiply_shallow<variants.list[index][0], variants.list[index][1]>(p, at, sums);
    });
    with_value_type<Sum, Type::automatic>(p.d.type, [&]<class Value>(Value) {
      Value values[rows];
#pragma unroll
      for (int i = 0; i < rows; ++i) values[i] = convert<Value>(sums[i]);
      evaluate_patch(p.formula, values, [&](int i) { return Position{min(at.row + i, p.m - 1), at.column, at.batch}; });
      visit(OutputsOf<Value>{}, p.d.type, [&]<class T>(T) {
        T* to = const_cast<T*>(p.d.matrix<T>(at.batch)) + Index{at.row} * p.d.row_stride +
                Index{at.column} * p.d.column_stride;
#pragma unroll
        for (int i = 0; i < rows; ++i, to += p.d.row_stride)
          if (i < p.m - at.row) *to = convert<T>(values[i]);
      });
    });
  }
}

} // namespace gemm::detail
