// The time that a grouped product should take. The host cannot see the groups' sizes, so it assumes that they are as
// uneven as experts' usually are, and asks the dense model about a batch of each of four sizes.
#pragma once

#include "built_ins.hpp"

namespace gemm::detail {

inline double grouped_us(const BuiltInKernel& kernel, const Strategy& strategy, const Shape& shape, const Gpu& gpu) {
  const bool along_m = shape.groups == Groups::along_m;
  const double mean = static_cast<double>(along_m ? shape.m : shape.k) / shape.group_count;
  double us = 0;
  for (const double share : {0.1, 0.45, 1.15, 2.3}) {
    Shape batch = shape;
    batch.groups = Groups::none;
    batch.a_batched = true;
    batch.b_batched = shape.b_batched || !along_m;
    // Groups that have less than a row each are fewer groups of one row.
    batch.batches =
        along_m ? max(static_cast<Index>(shape.group_count * min(share * mean, 1.0)), 1) : shape.group_count;
    (along_m ? batch.m : batch.k) = max(min(static_cast<Index>(share * mean), along_m ? shape.m : shape.k), 1);
    Tiling tiling;
    if (make_tiling(kernel.set.build, strategy, batch, gpu, tiling) != Obstacle::none) return 1e12;
    us += CostModel(kernel.set, kernel.figures, ProductFigures{batch, gpu}).us(tiling) / 4;
  }
  // The dense model overrates clusters here: a group's last tiles leave blocks idle, and a shared load waits for all.
  return us * (cluster_blocks(strategy.cluster) > 1 ? 1.06 : 1);
}

} // namespace gemm::detail
