// The register epilogues, for a formula whose only tensors are vectors: scales and a bias, then an activation.
#pragma once

#include "output.hpp"

namespace gemm::detail {

template <bool gated> struct RegisterEpilogue {
  Formula formula;
  StagedOutput d;

  static constexpr bool fits(const Build& build) {
    const Plan& plan = build.plan;
    return plan.math == Math::wgmma && !build.has_functor && (!gated || can_gate(plan)) &&
           (build.flexible || takes(plan.d.type));
  }

  static constexpr bool serves(const Build& /*build*/, const Shape& shape, const Tiling& /*tiling*/) {
    return shape.only_vectors && !shape.trains() && takes(shape.d_type) && shape.gated() == gated;
  }

  // A kernel that leaves the formula to the reducing kernel must not load its terms, which may be no vectors.
  explicit RegisterEpilogue(const Launch& launch)
      : formula(launch.tiling.reduced_slices > 0 ? Formula{} : launch.formula),
        d(launch, subtile_columns(launch.build.plan, bytes(launch.d.type))) {}

private:
  static constexpr bool takes(Type output) { return bits(output) == 16 || (output == Type::f32 && !gated); }
};

using VectorEpilogue = RegisterEpilogue<false>;
using GatedEpilogue = RegisterEpilogue<true>;

} // namespace gemm::detail
