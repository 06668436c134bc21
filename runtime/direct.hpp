// Launching a direct kernel, and the one that adds up its slices.
#pragma once

#include "../modules/core/contract/direct.hpp"
#include "context.hpp"

namespace gemm::detail {

// Whether the sums pass through the workspace. A thread does not hold a gate's up column, so gated ones always do.
constexpr bool leaves_sums(const DirectTiling& tiling, const Shape& shape) {
  return tiling.slices > 1 || shape.gated();
}

// The blocks that share an SM's shared memory, and how much of it each can have.
struct DirectRoom {
  int blocks;
  int bytes;

  constexpr DirectRoom(Type sum, Patch patch, Index jobs, const Shape& shape, const Gpu& gpu)
      : blocks(shape.max_sms > 0 ? 1
                                 : static_cast<int>(min(ceil_div(jobs, gpu.sms), direct_blocks_per_sm(sum, patch)))),
        bytes(min((gpu.shared_bytes + 1024) / blocks - 1024, 64 * 1024)) {}
};

// `scratch` has room for the sums that it leaves.
Status launch_direct(const Context& context, const Gpu& gpu, const Problem& problem, const Shape& shape,
                     const DirectTiling& tiling, char* scratch);

} // namespace gemm::detail
