// What block scales add to the time of a k-tile. These figures stand apart from the fitted ones, because the recorded
// timings have no such products. They come from timing every candidate on DeepSeek-V3's layers.
#pragma once

#include "../../modules/core/contract/plan.hpp"

namespace gemm::detail {

constexpr double block_scales_us(const Plan& plan) {
  if (!has_block_scales(plan) || plan.math != Math::wgmma) return 0;
  // For each 128 of K. A pingpong warpgroup has no other to hide the end of a run.
  const bool per_column = plan.block_scales == BlockScales::per_column;
  const double each_run = plan.schedule != Schedule::pingpong ? 0.015 : per_column ? 0.03 : 0.052;
  const double each_sum = (per_column ? 0.28 : 0.03) / (128 * 128);
  return (each_run + each_sum * plan.tile.m * plan.tile.n) * plan.tile.k / scale_block;
}

// The share of the usual load latency that these kernels show. The thin ones are fastest with few stages.
constexpr double block_scales_latency(const Plan& plan) { return has_block_scales(plan) ? 0.5 : 1; }

} // namespace gemm::detail
