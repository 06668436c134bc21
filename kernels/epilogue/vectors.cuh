// The register epilogues. Scales and a bias are applied to all of a warp's accumulators where they lie, so that each
// vector is loaded once. The activation follows subtile by subtile, while the earlier subtiles are being stored.
#pragma once

#include "staging.cuh"

namespace gemm::detail {

template <class P, bool gated> class DeviceEpilogue<P, RegisterEpilogue<gated>> : public Staging<P> {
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
  GEMM_DEVICE DeviceEpilogue(const RegisterEpilogue<gated>& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), formula_(arguments.formula),
        factor_(formula_.factor.template read<float>()) {}

  // The vectors arrive during the mainloop: in registers if there are enough, and otherwise in a cache.
  GEMM_DEVICE void prepare(Position at) {
#pragma unroll(holds_vectors ? max_vectors : 1)
    for (int index = 0; index < max_vectors; ++index) {
      if (index >= formula_.term_count) break;
      if constexpr (holds_vectors) held_[index] = load(formula_.terms[index], at);
      else ptx::prefetch(element_at(formula_.terms[index], at, 8 * LaneLayout().lane()));
    }
  }

  GEMM_DEVICE void finish(Position at, Accumulators<P>& accumulators) {
    if (at.row >= this->d_.rows) return;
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
    for (int index = 0; index < formula_.term_count; ++index)
      update_as<S>(accumulators, [&](S& results) {
        formula_.template apply_terms<true>(results.values, index, index + 1,
                                            [&](const Term& term) { return fetch(term, at); });
      });
    const auto results = reinterpret<S>(accumulators);
    if (gated || P::type(this->d_) != Type::f32) store<2>(at, results);
    else store<4>(at, results);
  }

private:
  const Formula& formula_;
  float factor_;
  Loaded held_[holds_vectors ? max_vectors : 1] = {}; // the next one first

  // The element of a vector at `offset` from `at`, along the rows or the tile's columns. Beyond D, its edge repeats.
  [[nodiscard]] GEMM_DEVICE const char* element_at(const Term& term, Position at, int offset) const {
    const bool by_rows = term.column_stride == 0;
    const bool up = gated && !by_rows && offset >= half;
    const int index = min((by_rows ? at.row : at.column) + offset - (up ? half : 0),
                          (by_rows ? this->d_.rows : this->d_.columns) - 1) +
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

  template <int element_bytes> GEMM_DEVICE void store(Position at, const S& results) {
    constexpr int width = subtile_columns(P::plan, element_bytes);
    // A whole subtile at a time, if the accumulators leave registers for it.
    constexpr int spare_registers = P::plan.registers - S::blocks * S::in_block;
    constexpr bool whole = gated ? spare_registers >= 112 && half % width == 0 : spare_registers >= 72;
    constexpr int step_width = whole ? width : min(width, 32);
    const bool row_major = P::row_major(this->d_);
    const PairStager<width> pairs(row_major);
    const auto stage = [&](char* buffer, int step, int column, Position /*first*/) {
      float values[step_width / 2];
      float up_values[step_width / 2] = {};
      pick(values, results, step);
      if constexpr (gated) pick(up_values, results, step + half / step_width);
      formula_.activate_and_gate(values, gated, up_values);
      if constexpr (element_bytes == 4) stage_values<float>(buffer, width, row_major, column, values);
      else if (P::type(this->d_) == Type::bf16) pairs.template stage<bf16>(buffer, column, values);
      else pairs.template stage<f16>(buffer, column, values);
    };
    this->template store_in_steps<S, width, step_width>(at, element_bytes, stage);
  }
};

} // namespace gemm::detail
