// The epilogue that takes any Formula, any D and a user's functor.
#pragma once

#include "output.hpp"

namespace gemm::detail {

struct GeneralEpilogue {
  Formula formula;
  StagedOutput d;

  // Its subtiles fill a staging buffer in the widest type that the accumulators can be stored in.
  static constexpr int subtile_columns(const Plan& plan) { return 32 / words(plan.accumulator); }

  static constexpr bool fits(const Build& /*build*/) { return true; }
  static constexpr bool serves(const Build& /*build*/, const Shape& /*shape*/, const Tiling& /*tiling*/) {
    return true;
  }

  explicit GeneralEpilogue(const Launch& launch)
      : formula(launch.formula), d(launch, subtile_columns(launch.build.plan)) {}
};

} // namespace gemm::detail
