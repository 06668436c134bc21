// Block scales for the multistage kernel. This wraps the mma or simt multiplier, and takes its sums at the end of each
// block of K. The scales come straight from global memory.
#pragma once

#include "../support/policy.cuh"

namespace gemm::detail {

template <class P, class Inner> class ScalingMultiplier {
  using S = Accumulators<P>;
  static constexpr int k_tiles_in_block = scale_block / P::plan.tile.k;

public:
  static constexpr int steps = Inner::steps;
  using Operands = typename Inner::Operands;

  GEMM_DEVICE ScalingMultiplier(const WithScales<ThreadLoads>& arguments, const Job& job, Tile first)
      : inner_(arguments, first), arguments_(arguments),
        at_{job.origin.row + first.m, job.origin.column + first.n, job.origin.batch}, k_tile_(job.k_begin) {}

  GEMM_DEVICE void load(Operands& operands, const char* stage, int step) const { inner_.load(operands, stage, step); }
  GEMM_DEVICE void multiply(const Operands& operands) { inner_.multiply(operands); }

  GEMM_DEVICE void end_k_tile(bool is_last) {
    const int block = k_tile_++ / k_tiles_in_block;
    if (!is_last && k_tile_ % k_tiles_in_block != 0) return;
    S sums;
    inner_.finish(sums, nullptr);
    inner_.clear();
    const Position first = LaneLayout().position(computed_here(at_), 0);
    float of_rows[2 * S::blocks];
#pragma unroll
    for (int i = 0; i < 2 * S::blocks; ++i) {
      int row = min(first.row + 8 * i, arguments_.last_row);
      if (P::plan.gather && arguments_.rows.indices != nullptr) row = arguments_.rows[row];
      of_rows[i] = row < 0 ? 0 : arguments_.a_scales.at(first.batch, row, block);
    }
#pragma unroll
    for (int pair = 0; pair < S::in_block / 2; ++pair) {
      const int index = pair / 2 * 4 + pair % 2;
      const int column = min(first.column + LaneLayout::column_offset(index), arguments_.last_column);
      const float of_column = arguments_.b_scales.at(first.batch, column, block);
#pragma unroll
      for (int i = 0; i < 2 * S::blocks; ++i) {
        float& total = totals_.at(i / 2, index + i % 2 * 2);
        total = fmaf(of_rows[i] * of_column, sums.at(i / 2, index + i % 2 * 2), total);
      }
    }
  }

  GEMM_DEVICE void finish(S& accumulators, char* /*scratch*/) const { accumulators = totals_; }

private:
  Inner inner_;
  const WithScales<ThreadLoads>& arguments_;
  Position at_; // the warp's first row and column
  int k_tile_;
  S totals_ = {};
};

} // namespace gemm::detail
