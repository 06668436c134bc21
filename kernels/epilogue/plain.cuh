// The plain epilogue. It is unrolled and nearly free of branches, because the next kernel waits for its last store.
#pragma once

#include "staging.cuh"

namespace gemm::detail {

template <class P> class DeviceEpilogue<P, PlainEpilogue> : public Staging<P> {
  using Value = typename P::Sum;
  using S = Accumulators<P>;
  static constexpr int element_bytes = PlainEpilogue::element_bytes(P::build);
  static constexpr bool scales = PlainEpilogue::scales(P::plan);
  static constexpr int width = subtile_columns(P::plan, element_bytes);

public:
  GEMM_DEVICE DeviceEpilogue(const PlainEpilogue& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), factor_(scales ? arguments.factor.read<Value>() : 1) {}

  GEMM_DEVICE void finish(Position at, S& accumulators) {
    if constexpr (scales) update_in_place_if(factor_ != 1, [&] { Formula::scale(accumulators.values, factor_); });
    this->template store_straight<element_bytes>(at, accumulators, pairs_);
  }

private:
  Value factor_;
  PairStager<width> pairs_{P::row_major(this->d_)};
};

} // namespace gemm::detail
