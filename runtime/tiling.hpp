// How one launch covers a product: its tiles, its workers, and its scratch memory.
#pragma once

#include "../modules/core/api/choice.hpp"
#include "../modules/core/contract/params.hpp"

#include <compare>

namespace gemm::detail {

// What tiling and timing need to know of a product, as a kernel sees it.
struct Shape {
  Index m = 0;
  Index n = 0; // with the up columns, when gated
  Index k = 0;
  Index batches = 1;
  bool a_k_major = true;
  bool b_k_major = true;
  bool a_batched = false; // not one matrix for all batches
  bool b_batched = false;
  bool a_splits_lines = false; // its pitch is no multiple of L2's 128 bytes
  bool b_splits_lines = false;
  bool d_row_major = true;
  bool d_aligned = true;
  bool swapped = false; // the transpose of the caller's product
  bool batch_invariant = false;
  Type d_type = Type::f16;
  Activation activation = Activation::none;
  int terms = 0; // tensors that the epilogue reads
  bool only_vectors = true;
  int max_sms = 0;

  constexpr auto operator<=>(const Shape&) const = default;

  [[nodiscard]] constexpr Shape transposed() const {
    Shape shape = *this;
    std::swap(shape.m, shape.n);
    std::swap(shape.a_k_major, shape.b_k_major);
    std::swap(shape.a_batched, shape.b_batched);
    std::swap(shape.a_splits_lines, shape.b_splits_lines);
    shape.d_row_major = !d_row_major;
    shape.swapped = !swapped;
    return shape;
  }

  // Whether a Hopper kernel without a user's functor takes its short way to D.
  [[nodiscard]] constexpr bool finishes_in_place() const {
    return d_type == Type::s32 ? terms == 0 && activation == Activation::none : bits(d_type) >= 16 && only_vectors;
  }
};

// The choices that a kernel leaves to its launch.
struct Strategy {
  Cluster cluster{1, 1};
  int slices = 1;
  Reduction reduction = Reduction::automatic; // none
  int tile_columns = 0;                       // if fewer than the kernel's tile has
};

// Split-K as the options ask for it.
constexpr Strategy requested_strategy(Cluster cluster, int split_k, Reduction reduction) {
  if (reduction == Reduction::stream_k) return {cluster, 1, reduction};
  if (split_k <= 1) return {cluster};
  return {cluster, split_k, reduction == Reduction::automatic ? Reduction::parallel : reduction};
}

// The SMs that clusters of `blocks` can fill. Uneven GPCs strand some: without the driver's figure, 1 in 11.
constexpr int usable_sms(const Gpu& gpu, int blocks, int max_sms) {
  int sms = gpu.sms_in_clusters[blocks];
  if (sms == 0) sms = blocks <= 2 || gpu.sms < 16 ? gpu.sms : gpu.sms * 10 / 11;
  return max_sms > 0 ? min(sms, max_sms) : sms;
}

// Why a strategy cannot run.
enum class Obstacle { none, too_many_tiles, cluster_needs_wgmma, cluster_too_large, sums_exceed_ring, too_few_sms };

struct Tiling {
  Obstacle obstacle = Obstacle::none;
  bool gates = false; // the kernel multiplies gate and up itself; otherwise the reducing kernel does
  int tile_columns = 0;
  int rows = 0; // of workers' tiles
  int columns = 0;
  int resident_workers = 1;
  int blocks = 0;
  int blocks_in_cluster = 1;
  WorkList work{};
  int reduced_slices = 0; // that the reducing kernel sums; 0 if it does not run
  Index batch_elements = 0;
  // The workspace holds flags, then slots, then the slices.
  Index slots_offset = 0;
  Index slices_offset = 0;
  Index workspace_bytes = 0;

  // For a product with something to multiply.
  constexpr Tiling(const Plan& plan, const Strategy& strategy, const Shape& shape, const Gpu& gpu) {
    const int worker_blocks = cluster_blocks(strategy.cluster);
    const bool in_cluster = strategy.reduction == Reduction::cluster;
    const Index tile_bytes = Index{plan.tile.m} * plan.tile.n * bytes(plan.accumulator);
    const int k_tiles = static_cast<int>(ceil_div(shape.k, plan.tile.k));
    const int slices = min(strategy.slices, k_tiles); // empty slices would add nothing
    blocks_in_cluster = worker_blocks * (in_cluster ? strategy.slices : 1);
    gates =
        is_gated(shape.activation) && strategy.reduction != Reduction::parallel && loads_halves(plan, strategy, shape);
    tile_columns = strategy.tile_columns > 0 ? strategy.tile_columns : plan.tile.n / (gates ? 2 : 1);
    rows = static_cast<int>(ceil_div(shape.m, plan.tile.m * strategy.cluster.m));
    columns = static_cast<int>(ceil_div(shape.n, tile_columns * (gates ? 2 : 1) * strategy.cluster.n));
    const Index tiles = Index{rows} * columns * shape.batches;

    const Index streamed = strategy.reduction == Reduction::stream_k ? min(tiles, 16 * gpu.sms) * k_tiles : 0;

    if (max(tiles * slices * worker_blocks, streamed) > max_work_items) obstacle = Obstacle::too_many_tiles;
    else if (in_cluster && plan.math != Math::wgmma) obstacle = Obstacle::cluster_needs_wgmma;
    else if (blocks_in_cluster > max_cluster_blocks) obstacle = Obstacle::cluster_too_large;
    else if (in_cluster && tile_bytes > plan.shared.staging_offset) obstacle = Obstacle::sums_exceed_ring;
    if (obstacle != Obstacle::none) return;
    if (in_cluster) blocks_in_cluster = worker_blocks * slices;

    // Room for a second Hopper block is kept for the next kernel's.
    const int per_sm = plan.math == Math::wgmma || shape.max_sms > 0 ? 1 : plan.blocks_per_sm;
    const int sms = usable_sms(gpu, blocks_in_cluster, shape.max_sms);
    resident_workers = max(sms * per_sm / worker_blocks, 1);
    work = WorkList(static_cast<int>(tiles), k_tiles, slices, strategy.reduction, resident_workers);
    blocks = work.workers * worker_blocks;
    if (sms < blocks_in_cluster || (shape.max_sms > 0 && blocks > shape.max_sms)) obstacle = Obstacle::too_few_sms;

    if (strategy.reduction == Reduction::parallel) reduced_slices = slices;
    else if (is_gated(shape.activation) && !gates) reduced_slices = 1;
    batch_elements = round_up(shape.m, 16) * round_up(shape.n, 8);
    const Index slots = Index{work.slots()} * worker_blocks;
    slots_offset = slots * flags_per_slot * 8;
    slices_offset = slots_offset + slots * tile_bytes;
    workspace_bytes = slices_offset + reduced_slices * shape.batches * batch_elements * bytes(plan.accumulator);
  }

private:
  // No TMA box may straddle the middle of B's tile, and the up columns must start on a 16-byte boundary.
  static constexpr bool loads_halves(const Plan& plan, const Strategy& strategy, const Shape& shape) {
    if (!can_gate(plan) || shape.swapped) return false;
    if (shape.b_k_major) return strategy.cluster.m == 1 || strategy.cluster.m % 2 == 0;
    return tile_layout(plan, Side::b, false).atoms() % 2 == 0 && shape.n / 2 * bits(plan.b.type) % 128 == 0;
  }
};

// Consecutive blocks run on the 16 or so SMs of one GPC, whose requests for the same line can reach L2 as one.
// So the tile order goes the way in which those workers load the fewest different lines.
struct Neighbours {
  bool along_n = true;
  double sharing_a = 1; // workers that load the same tile of A
  double sharing_b = 1;

  constexpr Neighbours(const Plan& plan, Cluster cluster, const Tiling& tiling) {
    constexpr double gpc_sms = 16;
    const double workers = min(gpc_sms / cluster_blocks(cluster), 1.0 * tiling.rows * tiling.columns);
    const double in_row = min(tiling.columns, workers);
    const double in_column = min(tiling.rows, workers);
    const auto lines = [&](double rows, double columns) {
      return rows * plan.tile.m * cluster.m + columns * plan.tile.n * cluster.n;
    };
    along_n = lines(workers / in_row, in_row) <= lines(in_column, workers / in_column);
    sharing_a = along_n ? in_row : workers / in_column;
    sharing_b = workers / sharing_a;
  }
};

// Its bands are as wide as makes the tiles in flight a square.
constexpr TileOrder tile_order(const Plan& plan, Cluster cluster, const Tiling& tiling) {
  const bool along_n = Neighbours(plan, cluster, tiling).along_n;
  const int count = along_n ? tiling.columns : tiling.rows;
  const int height = plan.tile.m * cluster.m;
  const int width = plan.tile.n * cluster.n;
  const int in_flight = min(tiling.work.workers / tiling.work.slices, tiling.resident_workers);
  int side = 1;
  while (side * side < (along_n ? in_flight * height / width : in_flight * width / height)) ++side;
  TileOrder order(count, along_n ? tiling.rows : tiling.columns, ceil_div(count, max((count + side / 2) / side, 1)));
  order.transposed = along_n;
  return order;
}

// A product with few rows runs at the speed of memory only if nearly every SM is loading. So its tiles leave out as
// many columns as they can without needing another round.
constexpr Strategy narrowed(const Plan& plan, Strategy strategy, const Shape& shape, const Gpu& gpu) {
  const bool in_cluster = strategy.reduction == Reduction::cluster;
  if (plan.loader != Loader::tma || plan.tile.m > 64 || shape.m > 64 || !shape.b_k_major || shape.batches > 1 ||
      is_gated(shape.activation) || cluster_blocks(strategy.cluster) > 1 || strategy.slices > max_cluster_blocks ||
      (strategy.reduction != Reduction::automatic && !in_cluster))
    return strategy;
  const int workers = max(usable_sms(gpu, strategy.slices, shape.max_sms) / strategy.slices, 1);
  const Index columns = round_up(ceil_div(shape.n, round_up(ceil_div(shape.n, plan.tile.n), workers)), 8);
  if (columns < plan.tile.n && 2 * columns >= plan.tile.n) strategy.tile_columns = static_cast<int>(columns);
  return strategy;
}

} // namespace gemm::detail
