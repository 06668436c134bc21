// The register epilogues that apply their terms to all of the accumulators first. The activation follows subtile by
// subtile, while the earlier subtiles are being stored.
#pragma once

#include "added_tile.cuh"
#include "vectors.cuh"

namespace gemm::detail {

template <class P, bool gated> class DeviceEpilogue<P, RegisterEpilogue<gated>> : public Staging<P> {
  using S = Accumulators<P, float>;
  static constexpr int half = S::columns / 2;

public:
  GEMM_DEVICE DeviceEpilogue(const RegisterEpilogue<gated>& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), arguments_(arguments), formula_(arguments.formula),
        vectors_(formula_, arguments.vectors, arguments.d), added_(arguments, warp_index) {}

  GEMM_DEVICE void prepare(Position at, Range group) {
    Staging<P>::prepare(at, group);
    added_.prepare(at.row < this->rows());
    vectors_.prepare(at);
  }

  GEMM_DEVICE void meanwhile(Position at, int left) { added_.meanwhile(at, left); }

  GEMM_DEVICE void finish(Position at, Accumulators<P>& accumulators) {
    if (at.row >= this->rows()) return;
    S results = vectors_.apply(at, accumulators);
    added_.add_to(results, at);
    if (gated || P::type(this->d_) != Type::f32) store<2>(at, results);
    else store<4>(at, results);
  }

  GEMM_DEVICE void close() {
    added_.drop();
    Staging<P>::close();
  }

private:
  const RegisterEpilogue<gated>& arguments_;
  const Formula& formula_;
  Vectors<P, gated> vectors_;
  std::conditional_t<RegisterEpilogue<gated>::can_add(P::plan), AddedTile<P>, NoAddedTile> added_;

  template <int count>
  GEMM_DEVICE void pick_gate_and_up(float (&gates)[count], float (&ups)[count], const S& results, int step) const {
    const bool interleaved = formula_.gate_step == 2;
    if (interleaved) step += step % (S::in_block / count);
    pick(gates, results, step);
    pick(ups, results, step + (interleaved ? 1 : S::in_block / count / 2));
    if (interleaved) deinterleave(gates, ups);
  }

  template <int element_bytes> GEMM_DEVICE void store(Position at, const S& results) {
    constexpr int width = subtile_columns(P::plan, element_bytes);
    // A whole subtile at a time, if the accumulators leave registers for it.
    constexpr int spare_registers = P::plan.registers - S::blocks * S::in_block;
    constexpr bool whole = gated ? spare_registers >= 112 && half % width == 0 : spare_registers >= 72;
    constexpr int step_width = whole ? width : min(width, 32);
    const bool row_major = P::row_major(this->d_);
    const PairStager<width> pairs(row_major);
    const bool adds = element_bytes == 4 && arguments_.adds_to_d;
    if constexpr (!gated && !is_lean && P::plan.store == Store::tma) {
      if (arguments_.is_straight) return this->template store_straight<element_bytes>(at, results, pairs, adds);
    }
    const auto stage = [&](char* buffer, int step, int column, Position /*first*/) {
      float values[step_width / 2];
      float up_values[step_width / 2] = {};
      if constexpr (gated) pick_gate_and_up(values, up_values, results, step);
      else pick(values, results, step);
      formula_.activate_and_gate(values, gated, up_values);
      if constexpr (element_bytes == 4) stage_values<float>(buffer, width, row_major, column, values);
      else if (P::type(this->d_) == Type::bf16) pairs.template stage<bf16>(buffer, column, values);
      else pairs.template stage<f16>(buffer, column, values);
    };
    this->template store_in_steps<S, width, step_width>(at, element_bytes, stage, adds);
  }
};

} // namespace gemm::detail
