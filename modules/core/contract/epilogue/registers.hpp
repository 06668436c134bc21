// The register epilogues, for a formula that works on all of the accumulators before any is stored: scales, a bias and
// perhaps one added tensor, then an activation.
#pragma once

#include "output.hpp"

namespace gemm::detail {

template <bool gated> struct RegisterEpilogue {
  Formula formula;
  int vectors; // its first terms. If another follows, TMA loads that with `added`
  bool adds_to_d = false;
  bool is_straight; // with no activation, the results are stored as the plain epilogue's are
  StagedOutput d;
  TensorMap added;

  static constexpr bool can_add(const Plan& plan) {
    return !gated && plan.groups != Groups::along_m && plan.loader == Loader::tma && plan.store == Store::tma &&
           plan.accumulator == Type::f32 && plan.registers - plan.accumulator_registers >= 64;
  }

  // Whether TMA can add the results to D in L2, so that the SM never loads it. It must store every subtile for that.
  static constexpr bool can_add_to_d(const Plan& plan, const Shape& shape) {
    return !gated && shape.adds_in_place && plan.store == Store::tma && plan.warp_tile.n % 32 == 0;
  }

  static constexpr bool fits(const Build& build) {
    const Plan& plan = build.plan;
    return plan.math == Math::wgmma && !is_complex(plan.a.type) && !build.has_functor && (!gated || can_gate(plan)) &&
           (build.flexible || takes(plan.d.type));
  }

  // Whatever the Tiling.
  static constexpr bool suits(const Build& build, const Shape& shape) {
    return (shape.only_vectors || (shape.adds_tile && can_add(build.plan)) || can_add_to_d(build.plan, shape)) &&
           !shape.trains() && takes(shape.d_type) && shape.gated() == gated;
  }

  static constexpr bool serves(const Build& build, const Shape& shape, const Tiling& /*tiling*/) {
    return suits(build, shape);
  }

  // A kernel that leaves the formula to the reducing kernel must not load its terms, which may be no vectors.
  explicit RegisterEpilogue(const Launch& launch)
      : formula(launch.tiling.reduced_slices > 0 ? Formula{} : launch.formula), vectors(formula.leading_vectors()),
        is_straight(formula.activation == Activation::none &&
                    Output::suits_straight_stores(launch.build.plan, launch.shape, launch.tiling)),
        d(launch, subtile_columns(launch.build.plan, bytes(launch.d.type))) {
    if (vectors == formula.term_count) return;
    adds_to_d = can_add_to_d(launch.build.plan, launch.shape);
    if (!launch.shape.adds_tile) { // a column-major D, which is not prefetched
      formula.term_count = vectors;
      return;
    }
    const int columns = subtile_columns(launch.build.plan, d.element_bytes);
    launch.maps.encode(added, d.view_of(formula.terms[vectors]), d.type, {columns * d.element_bytes, 16});
  }

private:
  static constexpr bool takes(Type output) { return bits(output) == 16 || (output == Type::f32 && !gated); }
};

using VectorEpilogue = RegisterEpilogue<false>;
using GatedEpilogue = RegisterEpilogue<true>;

} // namespace gemm::detail
