// The Arguments of the kernel that adds up parallel slices of K, and applies the formula.
#pragma once

#include "epilogue/tally.hpp"
#include "scheduler/groups_along_m.hpp"

namespace gemm::detail {

// The reducing kernel's tiles are D's blocks of 16 x 8, one for each warp at a time.
struct ReduceArguments {
  static constexpr int threads = 128;
  Output d;
  TileOrder order;
  int tiles;
  Slices slices;
  Formula formula;

  explicit ReduceArguments(const Launch& launch)
      : d(launch), order(ceil_div(d.rows, 16), ceil_div(d.columns, 8), 1), tiles(order.per_batch.value * d.batches),
        slices(launch), formula(launch.formula) {}
};

// With groups along M, each group starts a new row of blocks.
struct GroupedReduceArguments : ReduceArguments {
  GroupTiles group_tiles;
  UngroupedRows ungrouped;

  explicit GroupedReduceArguments(const Launch& launch)
      : ReduceArguments(launch), group_tiles{launch.ends, Divisor(16), Divisor(ceil_div(d.columns, 8))},
        ungrouped(launch) {}
};

struct TrainingReduceArguments : ReduceArguments {
  Training training;
  Tally tally;

  explicit TrainingReduceArguments(const Launch& launch)
      : ReduceArguments(launch), training(launch.training), tally(launch, Tally::columns_in_reduced_part) {}
};

} // namespace gemm::detail
