// The register epilogues. Scales and a bias are applied to all of a warp's accumulators where they lie, so that each
// vector is loaded once. The activation follows subtile by subtile, while the earlier subtiles are being stored.
#pragma once

#include "staging.cuh"

namespace gemm::detail {

template <class P, bool gated> class DeviceEpilogue<P, RegisterEpilogue<gated>> : public Staging<P> {
  using S = Accumulators<P, float>;
  static constexpr int half = S::columns / 2;

public:
  GEMM_DEVICE DeviceEpilogue(const RegisterEpilogue<gated>& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), formula_(arguments.formula),
        factor_(formula_.factor.template read<float>()) {}

  // So that the vectors come from a cache once the mainloop is over.
  GEMM_DEVICE void prepare(Position at) const {
#pragma unroll 1
    for (int index = 0; index < formula_.term_count; ++index)
      ptx::prefetch(element_at(formula_.terms[index], at, 8 * LaneLayout().lane()));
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

  // Lane l loads the elements l, l + 32, ... of a vector, and shuffles bring them to where they are needed.
  [[nodiscard]] GEMM_DEVICE auto fetch(const Term& term, Position at) const {
    constexpr int count = max(ceil_div(S::columns, 32), 2 * S::blocks - 1);
    const LaneLayout lane;
    float elements[count];
    const auto load = [&]<class Stored>(Stored, auto widen) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        elements[i] = widen(load_global<Stored>(element_at(term, at, 32 * i + lane.lane())));
    };
    if (term.type == Type::f32) load(float{}, [](float element) { return element; });
    else
      load(std::uint16_t{}, [&](std::uint16_t bits) {
        const float as_f16 = f16::from_bits(bits);
        return term.type == Type::f16 ? as_f16 : float{bf16::from_bits(bits)};
      });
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
    const auto stage = [&](char* buffer, int step, int column, Position /*first*/) {
      float values[step_width / 2];
      float up_values[step_width / 2] = {};
      pick(values, results, step);
      if constexpr (gated) pick(up_values, results, step + half / step_width);
      formula_.activate_and_gate(values, gated, up_values);
      const bool row_major = P::row_major(this->d_);
      if constexpr (element_bytes == 4) stage_values<float>(buffer, width, row_major, column, values);
      else stage_pairs<width>(buffer, P::type(this->d_) == Type::bf16, row_major, column, values);
    };
    this->template store_in_steps<S, width, step_width>(at, element_bytes, stage);
  }
};

} // namespace gemm::detail
