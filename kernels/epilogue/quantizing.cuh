// The epilogues that quantise. The four lanes that hold a row's 128 results agree on its scale through two shuffles.
#pragma once

#include "staging.cuh"
#include "vectors.cuh"

namespace gemm::detail {

// The largest magnitude in one of a lane's two rows, over the lanes that share it.
template <int count> GEMM_DEVICE float largest_in_row(const float (&values)[count], int row) {
  float largest[2] = {};
#pragma unroll
  for (int i = 0; i < count / 2; ++i)
    largest[i % 2] = larger_magnitude(largest[i % 2], values[i / 2 * 4 + 2 * row + i % 2]);
  float all = fmaxf(largest[0], largest[1]);
  all = fmaxf(all, __shfl_xor_sync(~0U, all, 1));
  return fmaxf(all, __shfl_xor_sync(~0U, all, 2));
}

template <class P, bool gated> class DeviceEpilogue<P, QuantizingEpilogue<gated>> : public Staging<P> {
  using S = Accumulators<P, float>;
  static constexpr int count = scale_block / 2;
  static constexpr int steps = S::in_block / count; // of a block of 16 rows
  static constexpr int results = gated ? steps / 2 : steps;

public:
  GEMM_DEVICE DeviceEpilogue(const QuantizingEpilogue<gated>& arguments, const Identity& /*functor*/, int warp_index)
      : Staging<P>(arguments.d, warp_index), arguments_(arguments),
        vectors_(arguments.formula, arguments.formula.term_count, arguments.d) {}

  GEMM_DEVICE void prepare(Position at, Range group) {
    Staging<P>::prepare(at, group);
    vectors_.prepare(at);
  }

  GEMM_DEVICE void finish(Position at, Accumulators<P>& accumulators) {
    if (at.row >= this->rows()) return;
    const S all = vectors_.apply(at, accumulators);
#pragma unroll
    for (int index = 0; index < S::blocks * results; ++index) {
      const Position first{at.row + index / results * S::row_step, at.column + index % results * scale_block, at.batch};
      if (first.row >= this->rows() || first.column >= this->d_.columns) return;
      float values[count];
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] = all.at(index / results, index % results * count + i);
      float up_values[count] = {};
#pragma unroll
      for (int i = 0; i < (gated ? count : 0); ++i) up_values[i] = all.at(index, count + i);
      arguments_.formula.activate_and_gate(values, gated, up_values);
      store(first, values);
    }
  }

private:
  const QuantizingEpilogue<gated>& arguments_;
  Vectors<P, gated> vectors_;

  GEMM_DEVICE void store(Position at, float (&values)[count]) {
    constexpr SubtileLayout layout{scale_block, 1, true};
    const LaneLayout lane;
    const int columns_inside = this->d_.columns - at.column;
    update_in_place_if(columns_inside < scale_block, [&] { // what lies past D's edge is junk
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] = lane.column(i) < columns_inside ? values[i] : 0;
    });
    const Quantizer quantizers[] = {Quantizer(largest_in_row(values, 0)), Quantizer(largest_in_row(values, 1))};
    const int row = at.row + lane.row(0) + lane.lane() % 2 * 8;
    if (lane.lane() % 4 < 2 && row < this->rows())
      arguments_.scales.at(at.batch, row, at.column / scale_block) =
          lane.lane() % 2 == 0 ? quantizers[0].scale() : quantizers[1].scale();

    char* buffer = this->acquire();
    const int first = layout.offset(lane.row(0), lane.column(0));
#pragma unroll
    for (int i = 0; i < count; i += 2) { // the swizzle is linear in the bits of an offset
      const Quantizer& quantize = quantizers[i / 2 % 2];
      *reinterpret_cast<std::uint16_t*>(
          buffer + (first ^ layout.offset(LaneLayout::row_offset(i), LaneLayout::column_offset(i)))) =
          ptx::pack_fp8<e4m3>(quantize(values[i]), quantize(values[i + 1]));
    }
    this->template send<false>(layout, at, scale_block);
  }
};

} // namespace gemm::detail
