// The register epilogues that finish one subtile at a time, for training and for a residual after an activation. TMA
// loads their input into the staging buffers, a subtile ahead, and stores the values before the activation beside D.
#pragma once

#include "tally.hpp"

namespace gemm::detail {

enum class TileForm {
  single,         // one input at most, and any activation that is not gated, or its gradient
  gated,          // no input; gate and up may be kept
  gated_gradient, // gate and up come in, and their gradients go out
};

template <TileForm form> struct TileEpilogue {
  static constexpr int halves = form == TileForm::gated_gradient ? 2 : 1; // of D and of the input

  Formula formula;
  Output d;
  Tally tally;
  int vectors = 0; // the Formula's first terms
  int width = 0;   // of a subtile
  bool loads = false;
  bool keeps = false;
  bool differentiates = false;
  bool input_batched = false;
  TensorMap outputs[halves];
  TensorMap inputs[halves];
  TensorMap kept[form == TileForm::gated ? 2 : 1];

  // A warp loads into one half of its staging buffers, and stores from the other.
  static constexpr int buffer_bytes(const Plan& plan) { return plan.shared.staging_bytes / hopper_consumer_warps / 2; }

  // 0 if the buffers are too small.
  static constexpr int subtile_columns(const Plan& plan, int element_bytes) {
    const int columns = plan.warp_tile.n / (form == TileForm::gated ? 2 : 1);
    const int most = min(buffer_bytes(plan) / (16 * element_bytes * halves), 64);
    return most < Tally::columns_in_tile_part || columns % 32 != 0 ? 0 : columns % most == 0 ? most : 32;
  }

  // The gated forms belong to MLPs, whose products are large.
  static constexpr bool fits(const Build& build) {
    const Plan& plan = build.plan;
    if (plan.math != Math::wgmma || plan.loader != Loader::tma || plan.store != Store::tma || build.has_functor ||
        plan.accumulator != Type::f32 || plan.registers - plan.warp_tile.m * plan.warp_tile.n / 32 < 112)
      return false;
    if (form != TileForm::single && (plan.tile.m * plan.tile.n < 128 * 128 || bits(plan.a.type) > 16)) return false;
    if (has_block_scales(plan) || (form == TileForm::gated && !can_gate(plan))) return false;
    return build.flexible ? takes(plan, Type::f16) : plan.d.order == Order::row_major && takes(plan, plan.d.type);
  }

  // Whatever the Tiling.
  static constexpr bool suits(const Build& build, const Shape& shape) {
    if (!shape.in_plain_tiles || shape.interleaved_gates || !takes(build.plan, shape.d_type)) return false;
    if (is_fp8(shape.d_type) && (shape.whole_inputs > 0 || shape.keeps)) return false;
    if (shape.keeps && shape.differentiates) return false;
    if (form == TileForm::single) return !is_gated(shape.activation) && shape.whole_inputs <= 1;
    if (form == TileForm::gated) return shape.gated() && shape.whole_inputs == 0;
    return shape.halves_of_d() == 2 && shape.whole_inputs == 1;
  }

  static constexpr bool serves(const Build& build, const Shape& shape, const Tiling& tiling) {
    return suits(build, shape) && tiling.tile_columns == build.plan.tile.n / (form == TileForm::gated ? 2 : 1);
  }

  // A kernel that leaves everything to the reducing kernel must neither load nor tally.
  explicit TileEpilogue(const Launch& launch) : d(launch) {
    if (launch.tiling.reduced_slices > 0) return;
    formula = launch.formula;
    tally = {launch, Tally::columns_in_tile_part};
    vectors = formula.leading_vectors();
    width = subtile_columns(launch.build.plan, d.element_bytes);
    loads = launch.shape.whole_inputs > 0;
    keeps = launch.shape.keeps;
    differentiates = launch.shape.differentiates;
    const auto encode = [&]<int count>(TensorMap(&maps)[count], const AnyView& view) {
      for (int half = 0; half < count; ++half)
        launch.maps.encode(maps[half], view.block(0, Index{half} * d.columns, d.rows, d.columns), d.type,
                           {width * d.element_bytes, 16});
    };
    encode(outputs, launch.d);
    if (keeps) encode(kept, d.view_of(launch.training.kept));
    if (!loads) return;
    const Term& input = differentiates ? launch.training.saved : formula.terms[vectors];
    input_batched = input.batch_stride != 0;
    encode(inputs, d.view_of(input));
  }

private:
  static constexpr bool takes(const Plan& plan, Type output) {
    const bool is_single_only = output == Type::f32 || (is_fp8(output) && is_fp8(plan.a.type));
    return (bits(output) == 16 || (is_single_only && form == TileForm::single)) &&
           subtile_columns(plan, bytes(output)) > 0;
  }
};

using SingleTileEpilogue = TileEpilogue<TileForm::single>;
using GatedTileEpilogue = TileEpilogue<TileForm::gated>;
using GatedGradientEpilogue = TileEpilogue<TileForm::gated_gradient>;

// Whether a Build has a tile epilogue for a product, unless its tiles are narrowed or it cannot gate them.
constexpr bool has_tile_epilogue(const Build& build, const Shape& shape) {
  const auto has = [&]<class Epilogue>() { return Epilogue::suits(build, shape) && Epilogue::fits(build); };
  return has.template operator()<SingleTileEpilogue>() || has.template operator()<GatedTileEpilogue>() ||
         has.template operator()<GatedGradientEpilogue>();
}

} // namespace gemm::detail
