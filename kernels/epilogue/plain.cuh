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
  static constexpr int subtiles = ceil_div(S::columns, width); // of a block
  static constexpr bool may_end_short = S::columns % width != 0 || packs_stages(P::build);

public:
  GEMM_DEVICE DeviceEpilogue(const PlainEpilogue& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), factor_(scales ? arguments.factor.read<Value>() : 1) {}

  GEMM_DEVICE void finish(Position at, S& accumulators) {
    if constexpr (scales) update_in_place_if(factor_ != 1, [&] { Formula::scale(accumulators.values, factor_); });
    if constexpr (element_bytes == 4) store<Value>(at, accumulators);
    else if (P::type(this->d_) == Type::bf16) store<bf16>(at, accumulators);
    else store<f16>(at, accumulators);
  }

private:
  Value factor_;
  PairStager<width> pairs_{P::row_major(this->d_)};

  template <class T> GEMM_DEVICE void store(Position at, const S& accumulators) {
    const bool row_major = P::row_major(this->d_);
#pragma unroll
    for (int block = 0; block < S::blocks; ++block, at.row += S::row_step) {
      if (at.row >= this->rows()) return;
#pragma unroll
      for (int subtile = 0; subtile < subtiles; ++subtile) {
        Value values[width / 2];
#pragma unroll
        for (int i = 0; i < width / 2; ++i)
          values[i] = accumulators.at(block, min(subtile * width / 2 + i, S::in_block - 1));
        char* buffer = this->acquire();
        if constexpr (element_bytes == 4) stage_values<Value>(buffer, width, row_major, 0, values);
        else pairs_.template stage<T>(buffer, 0, values);
        const Position to{at.row, at.column + subtile * width, at.batch};
        if (P::plan.groups == Groups::along_m || (may_end_short && subtile == subtiles - 1))
          this->template send<true>({width, element_bytes, row_major}, to, this->d_.columns_of_warp - subtile * width);
        else this->send_by_tma(row_major, to);
      }
    }
  }
};

} // namespace gemm::detail
