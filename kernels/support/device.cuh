// Small things that all device code shares.
#pragma once

#include "../../modules/core/support/integer.hpp"

#include <concepts>

#define GEMM_DEVICE __device__ __forceinline__

namespace gemm::detail {

GEMM_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }

// The shuffle tells the compiler that all lanes agree, so it keeps what follows in uniform registers.
GEMM_DEVICE int warp() { return __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0); }

GEMM_DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared[];
  std::uint32_t address = 0; // an asm's result is kept, where the symbol would take three instructions at each use
  asm("mov.u32 %0, %1;" : "=r"(address) : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(dynamic_shared))));
  return static_cast<char*>(__cvta_shared_to_generic(address));
}

template <class T> GEMM_DEVICE T load_global(const char* address) {
  __builtin_assume(__isGlobal(address));
  return *reinterpret_cast<const T*>(address);
}

// Values that move in one instruction, where they fit in 16 bytes.
template <class T, int count> struct alignas(min(sizeof(T) * count, 16U)) Vector {
  T values[count];
};

template <class To, class From> GEMM_DEVICE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int rows, int columns> GEMM_DEVICE void set_to_zero(T (&values)[rows][columns]) {
#pragma unroll
  for (int i = 0; i < rows * columns; ++i) values[i / columns][i % columns] = 0;
}

using Chunk = Vector<std::uint32_t, 4>;

// The 16 bytes that start `skew` bytes into two neighbouring chunks.
GEMM_DEVICE Chunk straddling(const Chunk& low, const Chunk& high, unsigned skew) {
  auto words = reinterpret<Vector<std::uint32_t, 8>>(Vector<Chunk, 2>{low, high});
#pragma unroll
  for (int step = 2; step > 0; --step) {
#pragma unroll
    for (int i = 0; i < 6; ++i) words.values[i] = (skew / 4 & step) != 0 ? words.values[i + step] : words.values[i];
  }
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < 4; ++i) chunk.values[i] = __funnelshift_r(words.values[i], words.values[i + 1], skew % 4 * 8);
  return chunk;
}

template <int value> using Constant = std::integral_constant<int, value>;

// Calls `body(Constant<index>)`. Registers cannot be indexed at run time, so this is how a rolled loop reaches them.
template <int count, int first = 0, class Body> GEMM_DEVICE void dispatch(int index, Body&& body) {
  if constexpr (count == 1) {
    body(Constant<first>{});
    asm volatile("// case %0" ::"n"(first)); // keeps the cases from being merged into one indexed access
  } else if (index < first + count / 2) {
    dispatch<count / 2, first>(index, body);
  } else {
    dispatch<count - count / 2, first + count / 2>(index, body);
  }
}

} // namespace gemm::detail
