// The general epilogue's short way for alpha A B + beta C in f32, f64 and complex. Those elements are so wide that a
// warp fills whole sectors of D straight from its accumulators.
#pragma once

#include "subtile.cuh"

namespace gemm::detail {

template <class P> class Unstaged {
  using T = typename P::Sum;
  using S = Accumulators<P>;
  static constexpr int count = power_of_two_factor(S::in_block, 128 / sizeof(T)); // of a step
  static constexpr int steps_in_block = S::in_block / count;

public:
  static constexpr bool fits = is_wide(P::plan) && !P::build.has_functor && P::plan.groups == Groups::none &&
                               (P::flexible || P::plan.d.type == P::plan.accumulator);

  GEMM_DEVICE explicit Unstaged(const Formula& formula, const Output& d)
      : formula_(formula), added_(formula.terms[0]), d_(d) {}

  [[nodiscard]] GEMM_DEVICE bool serves() const {
    return P::type(d_) == P::plan.accumulator && formula_.activation == Activation::none &&
           (formula_.term_count == 0 || (formula_.term_count == 1 && !added_.is_vector()));
  }

  // Brings the warp's part of C as far as L2 during the mainloop.
  GEMM_DEVICE void prefetch(Position at) const {
    if (formula_.term_count == 0 || !serves() || formula_.weight_of<T>(added_) == T(0)) return;
    constexpr int in_piece = 64 / sizeof(T);
    const bool by_rows = added_.column_stride <= 1;
#pragma unroll 1
    for (int index = lane() * in_piece; index < 16 * S::blocks * S::columns; index += 32 * in_piece) {
      const int row = at.row + (by_rows ? index / S::columns : index % (16 * S::blocks));
      const int column = at.column + (by_rows ? index % S::columns : index / (16 * S::blocks));
      if (row < d_.rows && column < d_.columns) ptx::prefetch_to_l2(element({row, column, at.batch}));
    }
  }

  GEMM_DEVICE void finish(Position first, const S& accumulators) const {
    const T factor = formula_.factor.read<T>();
    const T weight = formula_.term_count == 0 ? T(0) : formula_.weight_of<T>(added_);
    const bool row_major = P::row_major(d_);
    if (!is_lean && !row_major && d_.contains(first, S::rows, S::columns) && (weight == T(0) || added_.row_stride == 1))
      return finish_straight(first, accumulators, factor, weight);
    const Index row_bytes = row_major ? d_.pitch_bytes : sizeof(T);
    const Index column_bytes = row_major ? sizeof(T) : d_.pitch_bytes;
#pragma unroll 1
    for (int step = 0; step < S::blocks * steps_in_block; ++step) {
      const Position at = LaneLayout().position({first.row + step / steps_in_block * S::row_step,
                                                 first.column + step % steps_in_block * 2 * count, first.batch},
                                                0);
      const auto is_inside = [&](int i) {
        return LaneLayout::row_offset(i) < d_.rows - at.row && LaneLayout::column_offset(i) < d_.columns - at.column;
      };
      if (!is_inside(0)) continue;
      T values[count];
      pick(values, accumulators, step);
      Formula::scale(values, factor);
      if (weight != T(0)) {
        const T* const from = element(at);
        T added[count] = {};
#pragma unroll
        for (int i = 0; i < count; ++i)
          if (is_inside(i))
            added[i] = load_global<T>(
                reinterpret_cast<const char*>(from + Index{LaneLayout::row_offset(i)} * added_.row_stride +
                                              Index{LaneLayout::column_offset(i)} * added_.column_stride));
#pragma unroll
        for (int i = 0; i < count; ++i) values[i] = multiply_add(weight, added[i], values[i]);
      }
      char* const to = d_.address(at, row_major, sizeof(T));
      __builtin_assume(__isGlobal(to));
      using Pair = Vector<T, 2>;
      if (sizeof(T) <= 8 && row_major && (reinterpret_cast<std::uintptr_t>(to) | row_bytes * 8) % sizeof(Pair) == 0 &&
          is_inside(count - 1)) {
#pragma unroll
        for (int i = 0; i < count; i += 2)
          reinterpret_cast<Pair*>(to + LaneLayout::row_offset(i) * row_bytes)[i / 4 * 4] = {values[i], values[i + 1]};
        continue;
      }
#pragma unroll
      for (int i = 0; i < count; ++i)
        if (is_inside(i))
          *reinterpret_cast<T*>(to + LaneLayout::row_offset(i) * row_bytes +
                                LaneLayout::column_offset(i) * column_bytes) = values[i];
    }
  }

private:
  const Formula& formula_;
  const Term& added_;
  const Output& d_;

  [[nodiscard]] GEMM_DEVICE const T* element(Position at) const {
    return added_.matrix<T>(at.batch) + Index{at.row} * added_.row_stride + Index{at.column} * added_.column_stride;
  }

  // Unrolled, with C loaded a step ahead. It is for column-major matrices, where eight lanes have neighbouring elements
  // whatever the alignment. matmul swaps A and B to get them.
  GEMM_DEVICE void finish_straight(Position first, const S& accumulators, T factor, T weight) const {
    constexpr int steps = S::blocks * steps_in_block;
    const Position at = LaneLayout().position(first, 0);
    const bool adds = weight != T(0);
    const char* const from = adds ? reinterpret_cast<const char*>(element(at)) : nullptr;
    char* const to = d_.address(at, false, sizeof(T));
    __builtin_assume(__isGlobal(to));
    const auto offset = [](int step, int i, Index pitch_bytes) {
      return (step % steps_in_block * 2 * count + LaneLayout::column_offset(i)) * pitch_bytes +
             (step / steps_in_block * S::row_step + LaneLayout::row_offset(i)) * int{sizeof(T)};
    };
    T added[2][count] = {};
#pragma unroll
    for (int step = -1; step < steps; ++step) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        if (adds && step + 1 < steps)
          added[(step + 1) % 2][i] =
              load_global<T>(from + offset(step + 1, i, added_.column_stride * Index{sizeof(T)}));
      if (step < 0) continue;
      T values[count];
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] = accumulators.values[step * count + i];
      Formula::scale(values, factor);
#pragma unroll
      for (int i = 0; i < count; ++i)
        *reinterpret_cast<T*>(to + offset(step, i, d_.pitch_bytes)) =
            adds ? multiply_add(weight, added[step % 2][i], values[i]) : values[i];
    }
  }
};

} // namespace gemm::detail
