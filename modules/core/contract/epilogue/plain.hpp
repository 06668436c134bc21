// The epilogue that only rounds, in straight code, for a D that TMA can store whole.
#pragma once

#include "output.hpp"

namespace gemm::detail {

struct PlainEpilogue {
  Factor factor;
  StagedOutput d;

  // The one size of D's elements that a kernel has code for: for a flexible one, the usual size for its operands.
  static constexpr int element_bytes(const Build& build) {
    if (!build.flexible) return bytes(build.plan.d.type);
    return build.plan.accumulator == Type::s32 || build.plan.a.type == Type::tf32 ? 4 : 2;
  }

  // fp8 operands nearly always come with a scale each, and no register epilogue writes s32. So those kernels also apply
  // the Factor.
  static constexpr bool scales(const Plan& plan) { return bits(plan.a.type) == 8; }

  static constexpr bool fits(const Build& build) {
    const Plan& plan = build.plan;
    return plan.store == Store::tma && !build.has_functor && element_bytes(build) > 1 && !plan.split_precision &&
           (build.flexible || (plan.accumulator == Type::s32) == (plan.d.type == Type::s32));
  }

  static constexpr bool serves(const Build& build, const Shape& shape, const Tiling& tiling) {
    const Plan& plan = build.plan;
    const int size = bytes(shape.d_type);
    if (shape.terms > 0 || shape.trains() || shape.activation != Activation::none || size != element_bytes(build))
      return false;
    if ((shape.scaled && !scales(plan)) || shape.has_text_epilogue) return false;
    return (plan.accumulator == Type::s32) == (shape.d_type == Type::s32) &&
           Output::suits_straight_stores(plan, shape, tiling);
  }

  explicit PlainEpilogue(const Launch& launch)
      : factor(launch.formula.factor), d(launch, subtile_columns(launch.build.plan, element_bytes(launch.build))) {}
};

} // namespace gemm::detail
