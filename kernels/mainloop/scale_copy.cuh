// How block scales reach a Hopper block's stages. They may have any order and alignment, and a group or a gathered row
// may start anywhere in them, so threads copy them with cp.async.
#pragma once

#include "../ptx/copy.cuh"
#include "pipeline.cuh"

namespace gemm::detail {

// A stage's scales for one block of K: one for each of the tile's rows, and then B's.
template <class P> GEMM_DEVICE float* staged_scales(int stage, int block) {
  constexpr int count = scales_in_tile(P::plan);
  return reinterpret_cast<float*>(shared_memory() + P::plan.shared.scales_offset +
                                  stage * P::plan.shared.scales_bytes) +
         block * count;
}

// One of `threads` threads' share of the scales that a job's tiles have of one operand. An instruction that copies
// single scales holds up the tensor cores for about 25 cycles, so they go in chunks of four where they can.
template <class P, Side side, class Arguments, int threads> class OperandScaleCopy {
  static constexpr bool is_a = side == Side::a;
  static constexpr bool gathers = is_a && P::plan.gather;
  static constexpr int width = is_a ? 1 : columns_of_scale(P::plan);
  static constexpr int count = (is_a ? P::plan.tile.m : P::plan.tile.n) / width;
  // A lone warp is slow, so each copy has a pointer of its own. Those of a long side would not leave the producer
  // enough registers, so it has pointers only for chunks, and a loop works out the addresses of single scales. A short
  // side is faster without chunks, which bypass L1.
  static constexpr bool may_chunk = width == 1 && !gathers && count > 2 * threads;
  static constexpr int together = may_chunk ? 4 : 1;
  static constexpr int pointers = ceil_div(count, (may_chunk ? 4 : 1) * threads);

public:
  GEMM_DEVICE OperandScaleCopy(const Arguments& arguments, const Job& job, int thread)
      : arguments_(arguments), scales_(is_a ? arguments.a_scales : arguments.b_scales),
        start_(is_a ? job.origin.row : job.origin.column),
        in_chunks_(may_chunk && start_ % 4 == 0 &&
                   start_ <= (is_a ? arguments.last_chunked_row : arguments.last_chunked_column)) {
    const float* first = scales_.first(job.origin.batch, job.k_begin * (P::plan.tile.k / scale_block));
#pragma unroll
    for (int i = 0; i < pointers; ++i) {
      const int index = (i * threads + thread) * together;
      const int place = outer(index, together);
      // Chunks past the edge would all ask L2 for the last one, which is slow, so they are zeros instead.
      is_zeros_[i] = gathers ? place < 0 : may_chunk && start_ + index > last();
      from_[i] = opaque(first + (is_zeros_[i] || (may_chunk && !in_chunks_) ? 0 : scales_.offset(place)));
    }
  }

  // Copies those of a block of K, or zeros unless it `exists`, and moves on to the next unless it `stays`.
  GEMM_DEVICE void start(float* to, int thread, bool exists, bool stays) {
    if (!may_chunk || in_chunks_) {
      copy(to, thread, exists);
    } else {
#pragma unroll 1
      for (int index = thread; index < count; index += threads)
        ptx::cp_async<4>(to + index, from_[0] + scales_.offset(outer(index, 1)), exists ? 4 : 0);
    }
#pragma unroll
    for (const float*& from : from_) from = opaque(from + (stays ? 0 : scales_.block_stride));
  }

private:
  const Arguments& arguments_;
  const ScalesOf<const float>& scales_;
  int start_; // the tile's first row or column of D
  bool in_chunks_;
  const float* from_[pointers];
  bool is_zeros_[pointers];

  [[nodiscard]] GEMM_DEVICE int last() const { return is_a ? arguments_.last_row : arguments_.last_column; }

  // The row of A or column of B where `run` scales from the tile's `index` on start; negative for a row of zeros.
  [[nodiscard]] GEMM_DEVICE int outer(int index, int run) const {
    const int place = is_a ? start_ + index : arguments_.column_of_b(start_, index * width, P::plan.tile.n);
    const int inside = min(place, last() + 1 - run);
    if constexpr (gathers) return arguments_.rows[inside];
    else return inside;
  }

  GEMM_DEVICE void copy(float* to, int thread, bool exists) const {
#pragma unroll
    for (int i = 0; i < pointers; ++i) {
      const int index = (i * threads + thread) * together;
      if ((i + 1) * threads * together <= count || index < count)
        ptx::cp_async<4 * together>(to + index, from_[i], exists && !is_zeros_[i] ? 4 * together : 0);
    }
  }
};

// A thread's share of a job's scales, if it has any.
template <class P, class Arguments, int threads> class ScaleCopy {
public:
  GEMM_DEVICE ScaleCopy(const Arguments& /*arguments*/, const Job& /*job*/, int /*thread*/) {}
  GEMM_DEVICE void start(int /*stage*/) {}
};

template <class P, class Loads, int threads> class ScaleCopy<P, WithScales<Loads>, threads> {
  static constexpr int blocks = P::plan.tile.k / scale_block;

public:
  GEMM_DEVICE ScaleCopy(const WithScales<Loads>& arguments, const Job& job, int thread)
      : blocks_left_(arguments.blocks - job.k_begin * blocks), thread_(thread), a_(arguments, job, thread),
        b_(arguments, job, thread) {}

  // Each call takes the next k-tile. A block past K's end, like a gathered row of zeros, gets scales of 0.
  GEMM_DEVICE void start(int stage) {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      float* to = staged_scales<P>(stage, block);
      const bool exists = block == 0 || blocks_left_ > 0;
      const bool stays = --blocks_left_ <= 0 && block < blocks - 1;
      a_.start(to, thread_, exists, stays);
      b_.start(to + P::plan.tile.m, thread_, exists, stays);
    }
  }

private:
  int blocks_left_;
  int thread_;
  OperandScaleCopy<P, Side::a, WithScales<Loads>, threads> a_;
  OperandScaleCopy<P, Side::b, WithScales<Loads>, threads> b_;
};

} // namespace gemm::detail
