// The epilogue of every policy: a warp's sums go through the built-in epilogue and the user's, into D.
// The loops stay rolled, so that a kernel holds one copy of the epilogue however large its tile is.
#pragma once

#include "staging.cuh"

namespace gemm::detail {

// Evaluates the `count` values of a lane that start at `at`. They are step `step` of the warp's sums.
template <class P, class Value, int count, class S>
GEMM_DEVICE void evaluate_step(Value (&values)[count], const Params& params, const typename P::Functor& functor,
                               Value factor, const S& sums, int step, Position at) {
  constexpr int steps_in_block = ceil_div(S::columns / 2, count);
  const auto load_sums = [&](Value(&to)[count], bool up) {
    typename P::Sum picked[count];
    dispatch<S::blocks * steps_in_block>(step + (up ? steps_in_block / 2 : 0), [&](auto index) {
      constexpr int first = index % steps_in_block * count;
#pragma unroll
      for (int i = 0; i < count; ++i)
        picked[i] = sums.values[index / steps_in_block][min(first + i, S::columns / 2 - 1)];
    });
#pragma unroll
    for (int i = 0; i < count; ++i) to[i] = convert<Value>(picked[i]);
  };
  // Positions beyond D repeat its edge, so that nothing is read out of bounds.
  const LaneLayout lane;
  const auto where = [&](int i) { return params.d.nearest(lane.position(at, i)); };
  constexpr bool gates = can_gate(P::plan);
  params.epilogue.evaluate<gates>(values, factor, load_sums, where);
#pragma unroll
  for (int i = 0; i < count; ++i) values[i] = functor(values[i], where(i));
}

// Writes the sums of a warp whose first row and column are `at`. They cover `columns` of D.
template <class P, class S>
GEMM_DEVICE void write_results(const Params& params, const typename P::Functor& functor, Staging<P>& staging,
                               const S& sums, Position at, int columns) {
  constexpr int piece_width = piece_columns(P::plan);
  constexpr int step_width = min(step_columns(P::plan), static_cast<int>(std::bit_ceil(unsigned{S::columns})));
  const Output& d = params.d;
  with_value_type<typename P::Sum, P::fixed_output>(d.type, [&]<class Value>(Value) {
    const Value factor = params.epilogue.factor<Value>();
    const int columns_inside = min(columns, d.columns - at.column);
#pragma unroll 1
    for (int block = 0; block < S::blocks && at.row < d.rows; ++block, at.row += S::row_step) {
#pragma unroll 1
      for (int start = 0; start < columns_inside; start += piece_width) {
        char* buffer = staging.acquire();
#pragma unroll 1
        for (int column = start; column < min(start + piece_width, columns_inside); column += step_width) {
          Value values[step_width / 2];
          evaluate_step<P>(values, params, functor, factor, sums,
                           block * ceil_div(S::columns, step_width) + column / step_width,
                           {at.row, at.column + column, at.batch});
          with_output_type<Value, P::fixed_output>(d.type, [&]<class T>(T) {
            stage_values<T>(buffer, piece_width, P::row_major(d), step_width == piece_width ? 0 : column - start,
                            values);
          });
        }
        constexpr int fixed_bytes = P::flexible && sizeof(Value) == 4 ? 0 : bytes(P::plan.d.type);
        staging.send(params, {piece_width, fixed_bytes != 0 ? fixed_bytes : d.element_bytes, P::row_major(d)},
                     {at.row, at.column + start, at.batch}, columns - start);
      }
    }
  });
}

} // namespace gemm::detail
