// How a product is cut into panels, so that the copies of its operands fit the workspace.
#pragma once

#include "../../modules/core/contract/launch.hpp"
#include "../repack.hpp"

namespace gemm::detail {

// The part of D that one launch computes.
struct Panel {
  Index rows = 0;
  Index columns = 0; // of B
  Index batches = 0;
};

struct Panels {
  Repacking a{};
  Repacking b{};
  Panel panel{};
  Index count = 1;
  // The workspace holds A's copy, then B's, then the launch's own.
  Index b_offset = 0;
  Index launch_offset = 0;
};

// Given `a` and `b`, cuts D until `limit` bytes hold the repacked operands, and the accumulators that the kernel
// leaves to the reducing kernel: by batches first, then by rows and columns. A product with a tally stays whole.
void plan_panels(const Build& build, const Shape& shape, Index limit, Panels& panels);

} // namespace gemm::detail
