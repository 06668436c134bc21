// The epilogue of a kernel with packed weights. A lane holds two of B's columns, and eight lanes hold 16 neighbours, so
// stores straight from the accumulators fill whole sectors.
#pragma once

#include "general.cuh"

namespace gemm::detail {

template <class P> class DeviceEpilogue<P, TransposedEpilogue> {
  static constexpr int rows = P::plan.tile.m;
  static constexpr int blocks = P::plan.warp_tile.n / strip_columns;
  static constexpr bool looks_ahead = blocks == 1 && P::plan.groups == Groups::none; // there are registers for it
  using S = WarpValues<float, blocks, rows, 0>;

public:
  GEMM_DEVICE DeviceEpilogue(const TransposedEpilogue& arguments, const typename P::Functor& functor, int warp_index)
      : arguments_(arguments), d_(arguments.d), formula_(arguments.formula), functor_(functor), warp_(warp_index) {}

  // At the end, nothing would hide the way to memory, nor the fetching of instructions after each jump.
  GEMM_DEVICE void prepare(Position at, Range group) {
    group_end_ = group.end;
    if (looks_ahead && arguments_.is_short) ahead_ = pairs_of(at, 0);
    else prefetch_terms(at);
  }

  GEMM_DEVICE void meanwhile(Position /*at*/, int /*left*/) const {}
  GEMM_DEVICE void close() const {}

  GEMM_DEVICE void finish(Position at, const Accumulators<P>& accumulators) const {
    const auto sums = reinterpret<S>(accumulators);
    if (__builtin_expect(!arguments_.is_short, false)) return store_any(at, sums);
#pragma unroll
    for (int block = 0; block < blocks; ++block)
      store_pairs(looks_ahead ? ahead_ : pairs_of(at, block), &sums.at(block, 0));
  }

private:
  // All that the short formula needs for a lane's pair of columns.
  struct Pairs {
    char* to;
    int rows_left;
    float factors[2];
    float biases[2];
  };

  const TransposedEpilogue& arguments_;
  const Output& d_;
  const Formula& formula_;
  const typename P::Functor& functor_;
  int warp_;
  int group_end_ = 0;
  Pairs ahead_{};

  [[nodiscard]] GEMM_DEVICE int rows_end() const { return P::plan.groups == Groups::along_m ? group_end_ : d_.rows; }
  [[nodiscard]] GEMM_DEVICE bool gated() const { return formula_.up_offset != 0; }
  [[nodiscard]] GEMM_DEVICE const float* factors(Position at) const {
    return arguments_.factors + at.batch * arguments_.factors_stride;
  }

  // The first of the lane's two columns, or the one that they make when they are gated.
  [[nodiscard]] GEMM_DEVICE int column_of_d(Position at, int block) const {
    const int pair = block * ColumnPairs::pairs_in_block + ColumnPairs::pair(warp_, LaneLayout().lane());
    return at.column - warp_ * P::plan.warp_tile.n + (gated() ? pair : 2 * pair);
  }

  // Past the edge, it repeats the last.
  [[nodiscard]] GEMM_DEVICE int column_of_b(Position at, int block, int index) const {
    if (!gated()) return min(column_of_d(at, block) + index, d_.columns - 1);
    return min(column_of_d(at, block), d_.columns - 1) * arguments_.pairs.step + index * arguments_.pairs.up;
  }

  [[nodiscard]] GEMM_DEVICE float factor(Position at, int block, int index) const {
    return factors(at)[column_of_b(at, block, index)];
  }

  [[nodiscard]] GEMM_DEVICE Pairs pairs_of(Position at, int block) const {
    const Term& bias = formula_.terms[0];
    const Position first{at.row + LaneLayout().lane() % 4 * 2, column_of_d(at, block), at.batch};
    Pairs pairs{d_.address(first, true, 2),
                first.column < d_.columns ? rows_end() - first.row : 0,
                {factor(at, block, 0), factor(at, block, 1)},
                {-0.0F, -0.0F}};
    if (__builtin_expect(bias && first.column < d_.columns, false))
      visit(TypeList<bf16, f16, float>{}, bias.type, [&]<class T>(T) {
        const T* from = bias.data.as<T>() + at.batch * bias.batch_stride + Index{first.column} * bias.column_stride;
        pairs.biases[0] = from[0];
        pairs.biases[1] = from[bias.column_stride];
      });
    return pairs;
  }

  // The product is rounded before the sum, as it is in any other formula.
  GEMM_DEVICE void store_pairs(Pairs pairs, const float* sums) const {
    const bool is_bf16 = P::type(d_) == Type::bf16;
#pragma unroll
    for (int i = 0; i < rows / 4; ++i) {
      const float low = __fmul_rn(sums[i / 2 * 4 + i % 2], pairs.factors[0]) + pairs.biases[0];
      const float high = __fmul_rn(sums[i / 2 * 4 + i % 2 + 2], pairs.factors[1]) + pairs.biases[1];
      const std::uint32_t both = is_bf16 ? ptx::pack<bf16>(low, high) : ptx::pack<f16>(low, high);
      __builtin_assume(__isGlobal(pairs.to));
      if (i / 2 * 8 + i % 2 < pairs.rows_left) *reinterpret_cast<std::uint32_t*>(pairs.to) = both;
      pairs.to = opaque(pairs.to + (i % 2 == 0 ? 1 : 7) * d_.pitch_bytes);
    }
  }

  // The warp's first columns of the last term, which is the residual or C if there is one. Each lane takes some rows.
  GEMM_DEVICE void prefetch_terms(Position at) const {
    ptx::prefetch(factors(at) + column_of_b(at, 0, 0));
    if (arguments_.last_term_bytes == 0) return;
    const Term& term = formula_.terms[formula_.term_count - 1];
    const Index start =
        at.batch * term.batch_stride + Index{min(column_of_d(at, 0), d_.columns - 1)} * term.column_stride;
#pragma unroll 1
    for (int row = at.row + lane(); row < min(at.row + rows, rows_end()); row += 32)
      ptx::prefetch(term.data.as<std::uint8_t>() + (start + Index{row} * term.row_stride) * arguments_.last_term_bytes);
  }

  // When gated, both values of a pair take the same result, and one is stored.
  GEMM_DEVICE void store_any(Position at, const S& sums) const {
    constexpr int count = P::plan.registers - P::plan.accumulator_registers >= 104 && blocks == 1 ? 8 : 4;
    constexpr int steps = rows / 2 / count; // of a block
    const auto alpha = formula_.factor.template read<float>();
#pragma unroll 1
    for (int step = 0; step < blocks * steps; ++step) {
      const int block = step / steps;
      const int top = at.row + step % steps * 2 * count;
      if (top >= rows_end()) continue;
      float picked[count];
      pick(picked, sums, step);
      const float by[2] = {factor(at, block, 0), factor(at, block, 1)};
#pragma unroll
      for (int i = 0; i < count; ++i) picked[i] = __fmul_rn(picked[i], by[i / 2 % 2]);
      const Position first{top + LaneLayout().lane() % 4 * 2, column_of_d(at, block), at.batch};
      const int second = gated() ? 0 : 1;
      const auto position = [&](int i) {
        return Position{opaque(first.row) + i / 4 * 8 + i % 2, opaque(first.column) + i / 2 % 2 * second, at.batch};
      };
      const auto load = [&](float (&to)[count], bool up) {
#pragma unroll
        for (int i = 0; i < count; ++i) to[i] = !gated() ? picked[i] : up ? picked[i | 2] : picked[i & ~2];
      };
      float values[count];
      formula_.template evaluate<true>(values, alpha, load, [&](int i) { return d_.nearest(position(i), rows_end()); });
      store_values(values, first, position);
    }
  }

  template <int count, class Where>
  GEMM_DEVICE void store_values(float (&values)[count], Position first, Where position) const {
    const int rows_left = rows_end() - first.row;
    const int columns_left = min(d_.columns - first.column, gated() ? 1 : 2);
    const auto is_stored = [&](int i) { return i / 4 * 8 + i % 2 < rows_left && i / 2 % 2 < columns_left; };
#pragma unroll
    for (int i = 0; i < count; ++i)
      if (P::build.has_functor && is_stored(i)) values[i] = functor_(values[i], position(i));
    const bool by_rows = P::row_major(d_);
    char* to = d_.address(first, by_rows, d_.element_bytes);
    const Index down = by_rows ? d_.pitch_bytes : d_.element_bytes;
    const Index across = by_rows ? d_.element_bytes : d_.pitch_bytes;
    with_output_type<float, P::fixed_output>(d_.type, [&]<class T>(T) {
      __builtin_assume(__isGlobal(to));
#pragma unroll
      for (int i = 0; i < count; ++i)
        if (is_stored(i))
          *reinterpret_cast<T*>(to + (i / 4 * 8 + i % 2) * down + i / 2 % 2 * across) = convert<T>(values[i]);
    });
  }
};

} // namespace gemm::detail
