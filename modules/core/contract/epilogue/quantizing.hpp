// The register epilogues that write e4m3 with a scale for each 128 columns of a row, after the vectors and the
// activation. A warp holds such a block whole, and 16 rows of them fill a staging buffer.
#pragma once

#include "output.hpp"

namespace gemm::detail {

template <bool gated> struct QuantizingEpilogue {
  Formula formula;
  ScalesOf<float> scales;
  StagedOutput d;

  // Kernels without block scales leave quantising to the reducing kernel, and so stay few.
  static constexpr bool fits(const Build& build) {
    const Plan& plan = build.plan;
    return has_block_scales(plan) && plan.math == Math::wgmma && !build.has_functor && (!gated || can_gate(plan)) &&
           plan.warp_tile.n % (gated ? 2 * scale_block : scale_block) == 0 &&
           (build.flexible || (plan.d.type == Type::e4m3 && plan.d.order == Order::row_major));
  }

  // Whatever the Tiling.
  static constexpr bool suits(const Shape& shape) {
    return shape.quantizes && shape.only_vectors && shape.d_row_major && shape.gated() == gated &&
           !shape.interleaved_gates;
  }

  static constexpr bool serves(const Build& /*build*/, const Shape& shape, const Tiling& /*tiling*/) {
    return suits(shape);
  }

  explicit QuantizingEpilogue(const Launch& launch)
      : formula(launch.tiling.reduced_slices > 0 ? Formula{} : launch.formula), scales(launch.scales.d),
        d(launch, scale_block) {}
};

constexpr bool has_quantizing_epilogue(const Build& build, const Shape& shape) {
  const auto has = [&]<class Epilogue>() { return Epilogue::suits(shape) && Epilogue::fits(build); };
  return has.template operator()<QuantizingEpilogue<false>>() || has.template operator()<QuantizingEpilogue<true>>();
}

} // namespace gemm::detail
