// The short way through the built-in epilogue, for when its only tensors are vectors. It does the arithmetic of
// BuiltInEpilogue::evaluate, step by step over all of a warp's sums, and loads each vector once.
#pragma once

#include "mainloop.cuh"

namespace gemm::detail {

template <class P> using Results = Sums<float, HopperSums<P>::blocks, P::plan.tile.n, 64>; // or the bits of an s32

template <class P>
inline constexpr bool can_finish_in_place = std::same_as<typename P::Functor, Identity> && bits(P::plan.d.type) >= 16;

template <class S, class Body> GEMM_DEVICE void for_each_value(S& sums, Body&& body) {
#pragma unroll
  for (int block = 0; block < S::blocks; ++block) {
#pragma unroll
    for (int i = 0; i < S::columns / 2; ++i) body(sums.values[block][i], block, i);
  }
}

// The element of a vector at `offset` from `at`, which is a row or column of a tile. Beyond D, its edge repeats.
GEMM_DEVICE Index vector_index(const Params& params, const Term& term, Position at, int offset) {
  const bool up = offset >= params.tile_columns;
  const int column = min(at.column + offset - (up ? params.tile_columns : 0), params.d.columns - 1) +
                     (up ? params.epilogue.up_offset : 0);
  return at.batch * term.batch_stride + Index{min(at.row + offset, params.d.rows - 1)} * term.row_stride +
         Index{column} * term.column_stride;
}

// So that the vectors come from a cache once the mainloop is over.
GEMM_DEVICE void prefetch_vectors(const Params& params, Position at) {
#pragma unroll 1
  for (int index = 0; index < params.epilogue.term_count; ++index) {
    const Term& term = params.epilogue.terms[index];
    const Index element = vector_index(params, term, at, 8 * LaneLayout().lane());
    if (term.type == Type::f32) ptx::prefetch(term.data.as<float>() + element);
    else ptx::prefetch(term.data.as<f16>() + element);
  }
}

// Lane l loads the elements l, l + 32, ... of the vector, and shuffles bring them to where they are needed.
template <class S> GEMM_DEVICE void apply_vector(S& results, const Params& params, const Term& term, Position at) {
  const LaneLayout lane;
  const bool by_rows = term.column_stride == 0;
  float elements[max(ceil_div(S::columns, 32), 2 * S::blocks - 1)] = {};
  visit(VectorTypes{}, term.type, [&]<class T>(T) {
#pragma unroll
    for (int i = 0; i < static_cast<int>(std::size(elements)); ++i)
      elements[i] = convert<float>(term.data.as<T>()[vector_index(params, term, at, 32 * i + lane.lane())]);
  });
  const auto apply = [&](auto combine) {
    if (by_rows) {
#pragma unroll
      for (int row = 0; row < 2 * S::blocks; ++row) {
        const float element = __shfl_sync(~0U, elements[row / 2 * 2], lane.row(row % 2 * 2));
        for_each_value(results, [&](float& value, int block, int i) {
          if (2 * block + i / 2 % 2 == row) value = combine(value, element);
        });
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < S::columns / 2; ++i) {
      if (i % 4 >= 2) continue;
      const float column = __shfl_sync(~0U, elements[LaneLayout::column_offset(i) / 32], lane.column(i % 16));
#pragma unroll
      for (auto& values : results.values) {
        values[i] = combine(values[i], column);
        values[i + 2] = combine(values[i + 2], column);
      }
    }
  };
  if (term.use == Term::Use::scale) apply([](float value, float scale) { return value * scale; });
  else apply([](float value, float bias) { return value + bias; });
}

// Of the first `columns`. The loop is rolled, so that a kernel holds each activation once.
template <class S> GEMM_DEVICE void activate_in_parts(S& results, Activation activation, int columns) {
  constexpr int count = min(16, S::columns / 2);
  constexpr int in_block = ceil_div(S::columns / 2, count);
#pragma unroll 1
  for (int part = 0; part < (columns > 0 ? S::blocks * in_block : 0); ++part) {
    if (part % in_block * 2 * count >= columns) continue;
    float values[count] = {};
    const auto for_each_in_part = [&](auto body) {
      dispatch<S::blocks * in_block>(part, [&](auto known) {
        constexpr int first = known % in_block * count;
#pragma unroll
        for (int i = 0; i < min(count, S::columns / 2 - first); ++i)
          body(values[i], results.values[known / in_block][first + i]);
      });
    };
    for_each_in_part([](float& copy, float& result) { copy = result; });
    activate(activation, values);
    for_each_in_part([](float& copy, float& result) { result = copy; });
  }
}

// ptxas updates the sums where they lie only if a loop carries them. Under an `if` it would want a second set.
template <class S, class Body> GEMM_DEVICE void update_if(bool applies, S& sums, Body&& body) {
#pragma unroll 1
  for (int left = opaque(applies ? 1 : 0); left > 0; --left) for_each_value(sums, body);
}

// An s32 product's alpha is an integer, also when it lies in device memory.
template <class P> GEMM_DEVICE float factor_as_float(const Params& params) {
  if (std::integral<typename P::Sum> && params.d.type == Type::s32)
    return convert<float>(params.epilogue.factor<std::int32_t>());
  return params.epilogue.factor<float>();
}

// `at` is the warp's first row and column, and `factor` the epilogue's. If `finished`, the sums are the results.
template <class P>
GEMM_DEVICE Results<P> finish_in_place(const Params& params, const HopperSums<P>& sums, Position at, float factor,
                                       bool finished) {
  const BuiltInEpilogue& epilogue = params.epilogue;
  auto results = reinterpret<Results<P>>(sums);
  if (finished) return results;
  if constexpr (std::integral<typename P::Sum>) {
    const bool stays_integer = (P::flexible ? params.d.type : P::plan.d.type) == Type::s32;
    const std::int32_t alpha = stays_integer ? epilogue.factor<std::int32_t>() : 1;
    update_if(alpha != 1, results, [&](float& value, int, int) {
      value = reinterpret<float>(BuiltInEpilogue::scaled(alpha, reinterpret<std::int32_t>(value)));
    });
    update_if(!stays_integer, results,
              [](float& value, int, int) { value = convert<float>(reinterpret<std::int32_t>(value)); });
    if (stays_integer) return results;
  }
  update_if(factor != 1, results, [&](float& value, int, int) { value = BuiltInEpilogue::scaled(factor, value); });
#pragma unroll 1
  for (int index = 0; index < epilogue.term_count; ++index) apply_vector(results, params, epilogue.terms[index], at);
  if (epilogue.activation == Activation::none) return results;
  // Unrolled code is twice as fast. It is worth its compile time in a built-in whose tensor cores wait meanwhile.
  constexpr bool unrolls = P::flexible && P::plan.schedule == Schedule::cooperative;
  constexpr int half = P::plan.tile.n / 4; // of a lane's values in a block: the gate columns, if there are any
  const TimesSigmoid<float> sigmoid(epilogue.activation);
  if constexpr (unrolls) {
    update_if(!!sigmoid, results, [&](float& value, int, int i) { value = i < half ? sigmoid(value) : value; });
    update_if(sigmoid && epilogue.up_offset == 0, results,
              [&](float& value, int, int i) { value = i < half ? value : sigmoid(value); });
  }
  activate_in_parts(results, epilogue.activation,
                    unrolls && sigmoid ? 0 : min(params.tile_columns, params.d.columns - at.column));
  if constexpr (can_gate(P::plan)) {
    update_if(epilogue.up_offset != 0, results, [&](float& value, int block, int i) {
      if (i < half) value *= results.values[block][i + half];
    });
  }
  return results;
}

} // namespace gemm::detail
