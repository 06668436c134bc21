// What block scales add to the time of a k-tile. These figures stand apart from the fitted ones, because the recorded
// timings have no such products. They come from timing every candidate on DeepSeek-V3's layers.
#pragma once

#include "../../modules/core/contract/plan.hpp"

namespace gemm::detail {

constexpr double block_scales_us(const Plan& plan) {
  if (!has_block_scales(plan) || plan.math != Math::wgmma) return 0;
  // For each 128 of K. A pingpong warpgroup has no other to hide the end of a run.
  const double each_run = plan.schedule == Schedule::pingpong ? 0.03 : 0.01;
  const double each_sum = (plan.block_scales == BlockScales::per_column ? 0.28 : 0.02) / (128 * 128);
  return (each_run + each_sum * plan.tile.m * plan.tile.n) * plan.tile.k / scale_block;
}

} // namespace gemm::detail
