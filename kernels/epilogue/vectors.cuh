// The first steps of a register epilogue. The Factor, scales and a bias are applied to all of a warp's accumulators
// where they lie, so that each vector is loaded once.
#pragma once

#include "../ptx/copy.cuh"
#include "../support/policy.cuh"

namespace gemm::detail {

template <class P, bool gated> class Vectors {
  using S = Accumulators<P, float>;
  static constexpr int half = S::columns / 2;
  static constexpr int max_vectors = 3;
  // Lane l loads the elements l, l + 32, ... of a vector, and shuffles bring them to where they are needed.
  static constexpr int in_lane = max(ceil_div(S::columns, 32), 2 * S::blocks - 1);
  static constexpr bool holds_vectors = P::plan.registers - P::plan.accumulator_registers >= 56 + max_vectors * in_lane;
  struct Loaded {
    std::uint32_t bits[in_lane];
  };

public:
  // The vectors are the formula's first `count` terms.
  GEMM_DEVICE Vectors(const Formula& formula, const int& count, const Output& d)
      : formula_(formula), count_(count), d_(d), factor_(formula.factor.read<float>()) {}

  // The vectors arrive during the mainloop: in registers if there are enough, and otherwise in a cache.
  GEMM_DEVICE void prepare(Position at) {
    for (Loaded& vector : held_) vector = {}; // or the last tile's would keep their registers through its epilogue
#pragma unroll(holds_vectors ? max_vectors : 1)
    for (int index = 0; index < max_vectors; ++index) {
      if (index >= count_) break;
      if constexpr (holds_vectors) held_[index] = load(formula_.terms[index], at);
      else ptx::prefetch(element_at(formula_.terms[index], at, 8 * LaneLayout().lane()));
    }
  }

  GEMM_DEVICE S apply(Position at, Accumulators<P>& accumulators) {
    if constexpr (std::integral<typename P::Sum>)
      update_in_place_if(true, [&] {
#pragma unroll
        for (std::int32_t& value : accumulators.values)
          value = opaque(reinterpret<std::int32_t>(convert<float>(value)));
      });
    update_in_place_if(factor_ != 1, [&] {
      update_as<S>(accumulators, [&](S& results) { Formula::scale(results.values, factor_); });
    });
#pragma unroll 1
    for (int index = 0; index < count_; ++index)
      update_as<S>(accumulators, [&](S& results) {
        formula_.template apply_terms<Terms::vectors>(results.values, index, index + 1,
                                                      [&](const Term& term) { return fetch(term, at); });
      });
    return reinterpret<S>(accumulators);
  }

private:
  const Formula& formula_;
  const int& count_;
  const Output& d_;
  float factor_;
  Loaded held_[holds_vectors ? max_vectors : 1] = {}; // the next one first

  // The element of a vector at `offset` from `at`, along the rows or the tile's columns. Beyond D, its edge repeats.
  [[nodiscard]] GEMM_DEVICE const char* element_at(const Term& term, Position at, int offset) const {
    const bool by_rows = term.column_stride == 0;
    const bool interleaved = gated && !by_rows && formula_.gate_step == 2;
    const bool up = gated && !by_rows && !interleaved && offset >= half;
    const int step = interleaved ? 2 : 1;
    const int index = min((by_rows ? at.row : at.column) * step + offset - (up ? half : 0),
                          (by_rows ? d_.rows : d_.columns) * step - 1) +
                      (up ? formula_.up_offset : 0);
    const Index element =
        at.batch * term.batch_stride + Index{index} * (by_rows ? term.row_stride : term.column_stride);
    return reinterpret_cast<const char*>(term.data.as<f16>() + (element << (term.type == Type::f32 ? 1 : 0)));
  }

  // The elements stay as they are stored, since converting them would mean waiting for them.
  [[nodiscard]] GEMM_DEVICE Loaded load(const Term& term, Position at) const {
    const int lane = LaneLayout().lane();
    Loaded loaded;
    const auto load_as = [&]<class Stored>(Stored) {
#pragma unroll
      for (int i = 0; i < in_lane; ++i) loaded.bits[i] = load_global<Stored>(element_at(term, at, 32 * i + lane));
    };
    if (term.type == Type::f32) load_as(std::uint32_t{});
    else load_as(std::uint16_t{});
    return loaded;
  }

  // For Formula::apply_terms.
  [[nodiscard]] GEMM_DEVICE auto fetch(const Term& term, Position at) {
    const Loaded loaded = holds_vectors ? held_[0] : load(term, at);
#pragma unroll
    for (int index = 1; index < (holds_vectors ? max_vectors : 1); ++index) held_[index - 1] = held_[index];
    float elements[in_lane];
#pragma unroll
    for (int i = 0; i < in_lane; ++i) {
      const float as_f16 = f16::from_bits(static_cast<std::uint16_t>(loaded.bits[i]));
      const auto as_wider = reinterpret<float>(loaded.bits[i] << (term.type == Type::bf16 ? 16 : 0));
      elements[i] = term.type == Type::f16 ? as_f16 : as_wider;
    }
    const LaneLayout lane;
    return [=, by_rows = term.column_stride == 0](auto body) {
      if (by_rows) {
#pragma unroll
        for (int row = 0; row < 2 * S::blocks; ++row) {
          const float element = __shfl_sync(~0U, elements[row / 2 * 2], lane.row(row % 2 * 2));
#pragma unroll
          for (int i = 0; i < S::in_block / 2; ++i)
            body(row / 2 * S::in_block + i / 2 * 4 + row % 2 * 2 + i % 2, element);
        }
        return;
      }
#pragma unroll
      for (int pair = 0; pair < S::in_block / 2; ++pair) {
        const int i = pair / 2 * 4 + pair % 2;
        const float element = __shfl_sync(~0U, elements[LaneLayout::column_offset(i) / 32], lane.column(i % 16));
#pragma unroll
        for (int row = 0; row < 2 * S::blocks; ++row) body(row / 2 * S::in_block + i + row % 2 * 2, element);
      }
    };
  }
};

} // namespace gemm::detail
