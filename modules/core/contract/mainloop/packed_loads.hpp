// The mainloop for packed weights. Only wgmma's A can come from registers, where codes are widened, so the tensor cores
// compute the transpose of D: a warp's rows are 16 of B's columns, and the instruction's N is the tile's rows of A.
#pragma once

#include "../weights/layout.hpp"
#include "tma_loads.hpp"

namespace gemm::detail {

// How a kernel has a loop for its weights. Groups of less than a k-tile need more scales for the same codes.
struct Widening {
  WeightType type = WeightType::none;
  int groups = 1;           // in a k-tile
  bool scales_sums = false; // each k-tile's, in f32, instead of the weights
};

// A lane of a thin tile has fewer sums than weights.
constexpr bool may_scale_sums(const Plan& plan) { return plan.tile.m <= 32; }

struct Widenings {
  Widening list[9] = {};
  int count = 0;

  constexpr explicit Widenings(const Build& build) {
    using enum WeightType;
    for (const Widening each : {Widening{int4, 1},
                                {int4, 2},
                                {int4, 4},
                                {mxfp4, 4},
                                {nvfp4, 8},
                                {int8, 1},
                                {int8, 4},
                                {WeightType::e4m3, 1},
                                {WeightType::e4m3, 4}})
      if (build.flexible || each.type == build.plan.weights)
        list[count++] = {each.type, each.groups, each.groups == 1 && may_scale_sums(build.plan)};
  }

  [[nodiscard]] constexpr int find(const PackedLayout& layout) const {
    int index = 0;
    while (list[index].type != layout.type || list[index].groups != 1 << layout.groups_log2) ++index;
    return index;
  }
};

// Which of B's columns a lane's two rows of accumulators are. Each lane has a pair for each block of 64 rows: two
// neighbours, or a gate and its up column. So an epilogue finds what it combines in one lane.
struct ColumnPairs {
  int step; // from one pair's first column to the next's
  int up;   // from a pair's first column to its second

  constexpr explicit ColumnPairs(const Shape& shape, int half)
      : step(shape.gated() && !shape.interleaved_gates ? 1 : 2), up(step == 1 ? half : 1) {}

  static constexpr int pairs_in_block = 8 * hopper_consumer_warps;
  static constexpr int pair(int warp_index, int lane) { return 8 * warp_index + lane / 4; }
};

struct PackedLoads {
  TensorMap a;
  Stages stages; // as many as fit, which depends on the weights' type
  PackedLayout layout;
  ColumnPairs pairs; // in a stage
  const char* weights;
  Index batch_bytes;
  int up_strips; // if not 0, each stage takes half of its strips from the gate's, and half from this far on
  int columns_of_result;
  int a_bytes; // of a stage
  bool a_batched;
  bool evicts_first; // no other tile reads the same weights
  int prefetched_k_tiles;
  int variant;

  static constexpr bool serves(const Plan& plan) { return plan.weights != WeightType::none; }

  explicit PackedLoads(const Launch& launch)
      : stages(launch.build.plan), layout(launch.b.packing), pairs(launch.shape, launch.build.plan.tile.n / 2),
        weights(static_cast<const char*>(launch.b.data())),
        batch_bytes(launch.shape.b_batched ? launch.b.batch_stride : 0),
        up_strips(pairs.step == 1 ? layout.strips / 2 : 0), columns_of_result(launch.shape.interleaved_gates ? 2 : 1),
        a_batched(launch.shape.a_batched),
        evicts_first(launch.tiling.rows == 1 && (launch.shape.batches == 1 || launch.shape.b_batched)),
        variant(Widenings(launch.build).find(layout) * Variants(launch.build.plan, launch.build.flexible).count +
                launch.variant) {
    const Plan& plan = launch.build.plan;
    // The lines of a stage that A does not have hold junk, which feeds only results that are never stored.
    const int lines = static_cast<int>(min(launch.shape.m, plan.tile.m));
    launch.maps.encode(a, launch.a, launch.a.type, {widest_swizzle_bytes, lines});
    a_bytes = lines * packed_k * 2;
    stages.bytes = packed_stage_bytes(plan, layout.strip_bytes);
    stages.count = min(plan.shared.staging_offset / stages.bytes, 16);
    prefetched_k_tiles = launch.starts_early ? stages.count : 0;
  }
};

} // namespace gemm::detail
