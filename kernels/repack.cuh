// The repacking kernel. What it leaves past a line's end is never read.
#pragma once

#include "../modules/core/contract/repack.hpp"
#include "ptx/sync.cuh"

namespace gemm::detail {

// 16 bytes at any address, from the two aligned chunks around them.
GEMM_DEVICE Chunk load_unaligned(const char* from) {
  const auto skew = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(from) % 16);
  const auto* aligned = reinterpret_cast<const Chunk*>(from - skew);
  return straddling(aligned[0], aligned[skew != 0 ? 1 : 0], skew);
}

// The first `count` elements of a chunk, from element `first` on, `stride` apart.
template <int element_bits> GEMM_DEVICE Chunk gather(const char* from, Index first, Index stride, int count) {
  Chunk chunk = {};
  if constexpr (element_bits >= 8) {
    using Element =
        Vector<std::conditional_t<element_bits == 8, std::uint8_t, std::uint16_t>, ceil_div(element_bits, 16)>;
    Vector<Element, 128 / element_bits> elements = {};
#pragma unroll
    for (int i = 0; i < 128 / element_bits; ++i)
      if (i < count) elements.values[i] = reinterpret_cast<const Element*>(from)[first + i * stride];
    chunk = reinterpret<Chunk>(elements);
  } else {
    constexpr int in_word = 32 / element_bits;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
#pragma unroll 4
      for (int i = 0; i < min(in_word, count - word * in_word); ++i) {
        const Index bit = (first + (word * in_word + i) * stride) * element_bits;
        chunk.values[word] |= (from[bit >> 3] >> (bit & 7) & ((1U << element_bits) - 1)) << i * element_bits;
      }
    }
  }
  return chunk;
}

// The 16 nibbles of two words, as bytes.
GEMM_DEVICE Chunk widen_to_bytes(const std::uint32_t* words, bool is_signed) {
  Chunk wide;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t bytes = __byte_perm(words[i / 2], words[i / 2] >> 4, i % 2 == 0 ? 0x5140 : 0x7362) & 0x0f0f0f0f;
    wide.values[i] = bytes + (bytes & 0x08080808) * (is_signed ? 30 : 0); // 8 * 30 sets the high nibble
  }
  return wide;
}

// The 8 fp8 values of two words, as f16, which holds each exactly.
template <class T> GEMM_DEVICE Chunk widen_to_f16(const std::uint32_t* words) {
  const auto narrow = reinterpret<Vector<T, 8>>(Vector<std::uint32_t, 2>{words[0], words[1]});
  Vector<f16, 8> wide;
#pragma unroll
  for (int i = 0; i < 8; ++i) wide.values[i] = convert<f16>(convert<float>(narrow.values[i]));
  return reinterpret<Chunk>(wide);
}

GEMM_DEVICE Chunk widen(const std::uint32_t* words, Type type) {
  if (type == Type::e4m3) return widen_to_f16<e4m3>(words);
  return type == Type::e5m2 ? widen_to_f16<e5m2>(words) : widen_to_bytes(words, type == Type::s4);
}

static __global__ void __launch_bounds__(repack_threads) repack_kernel(const __grid_constant__ RepackParams params) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const int in_chunk = 128 / params.element_bits;
  for (int index = static_cast<int>(blockIdx.x * repack_threads + threadIdx.x); index < params.chunks;
       index += static_cast<int>(gridDim.x * repack_threads)) {
    const int line = index / params.run % params.lines;
    const int along = index / params.run / params.lines;
    const int batch = along / params.runs_in_line;
    const int chunk_index = along % params.runs_in_line * params.run.value + index % params.run;
    const int left = params.length - chunk_index * in_chunk;
    if (left <= 0) continue;
    const bool listed = params.past_pointers_bytes >= 0;
    const Index before = batch * params.batch_stride;
    const char* from =
        listed ? reinterpret_cast<const char* const*>(params.from)[before] + params.past_pointers_bytes : params.from;
    const Index first = params.first_element + (listed ? 0 : before) + line * params.line_stride +
                        chunk_index * in_chunk * params.element_stride;
    const Index bit = first * params.element_bits;
    Chunk chunk;
    // The aligned chunks must lie inside the line, so that nothing outside the operand is read.
    const bool aligned = reinterpret_cast<std::uintptr_t>(from + bit / 8) % 16 == 0;
    if (params.element_stride == 1 && bit % 8 == 0 &&
        (aligned ? left >= in_chunk : chunk_index > 0 && left >= 2 * in_chunk)) {
      chunk = load_unaligned(from + bit / 8);
    } else {
      dispatch<7>(max(__ffs(params.element_bits) - 2, 0), [&](auto width) { // 1 bit, then 4 to 128
        chunk = gather<width == 0 ? 1 : 2 << width>(from, first, params.element_stride, left);
      });
    }
    auto* to = reinterpret_cast<Chunk*>(params.to + (Index{batch} * params.lines.value + line) * params.to_pitch_bytes);
    if (params.widened != Type::automatic) {
      to[2 * chunk_index] = widen(chunk.values, params.widened);
      to[2 * chunk_index + 1] = widen(chunk.values + 2, params.widened);
    } else {
      to[chunk_index] = chunk;
    }
  }
}

} // namespace gemm::detail
