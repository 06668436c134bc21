// From a kernel's Plan, a Strategy and a GPU to a Tiling.
#pragma once

#include "../modules/core/api/check.hpp"
#include "../modules/core/api/choice.hpp"
#include "../modules/core/contract/epilogue/quantizing.hpp"
#include "../modules/core/contract/epilogue/registers.hpp"
#include "../modules/core/contract/epilogue/tiles.hpp"
#include "../modules/core/contract/tile_layout.hpp"
#include "../modules/core/contract/tiling.hpp"
#include "../modules/core/contract/weights/layout.hpp"

namespace gemm::detail {

// Reduction::automatic is the public word for no reduction.
constexpr Split split_of(Reduction reduction) {
  switch (reduction) {
  case Reduction::parallel: return Split::parallel;
  case Reduction::serial: return Split::serial;
  case Reduction::cluster: return Split::cluster;
  case Reduction::stream_k: return Split::stream_k;
  default: return Split::none;
  }
}

constexpr Reduction reduction_of(Split split) {
  for (const Reduction reduction : {Reduction::parallel, Reduction::serial, Reduction::cluster, Reduction::stream_k})
    if (split_of(reduction) == split) return reduction;
  return Reduction::automatic;
}

// Split-K as the options ask for it.
constexpr Strategy requested_strategy(Cluster cluster, int split_k, Reduction reduction) {
  if (reduction == Reduction::stream_k) return {cluster, 1, Split::stream_k};
  if (split_k <= 1) return {cluster};
  return {cluster, split_k, reduction == Reduction::automatic ? Split::parallel : split_of(reduction)};
}

// The same for a kernel that is already chosen. One for packed weights has no parallel reduction.
constexpr Strategy requested_strategy(const Plan& plan, const Options& options) {
  const bool is_serial = widens(plan) && options.reduction == Reduction::automatic;
  return requested_strategy(plan.cluster, options.split_k, is_serial ? Reduction::serial : options.reduction);
}

// The SMs that clusters of `blocks` can fill. Uneven GPCs strand some: without the driver's figure, 1 in 11.
constexpr int usable_sms(const Gpu& gpu, int blocks) {
  const int counted = gpu.sms_in_clusters[blocks];
  if (counted != 0) return max(min(counted, gpu.sms), 0);
  return blocks <= 2 || gpu.sms < 16 ? gpu.sms : gpu.sms * 10 / 11;
}

// The workers that `sms` hold at a time. Room for a second Hopper block is kept for the next kernel's.
constexpr int resident_workers(const Plan& plan, const Shape& shape, int sms, int worker_blocks) {
  const int per_sm = (plan.math == Math::wgmma && !widens(plan)) || shape.max_sms > 0 ? 1 : plan.blocks_per_sm;
  return max(sms * per_sm / worker_blocks, 1);
}

// Whether a kernel applies the block scales that a product has, or neither has any.
constexpr bool takes_scales(const Plan& plan, const Shape& shape) {
  if (plan.block_scales == BlockScales::per_block) return shape.scale_columns == scale_block;
  return has_block_scales(plan) == (shape.scale_columns > 0);
}

// Why a strategy cannot run.
enum class Obstacle {
  none,
  too_many_tiles,
  cluster_needs_wgmma,
  cluster_too_large,
  tile_exceeds_stages,
  too_few_sms,
  transposed_sums
};

// Gate and up columns are loaded as two operands, each of whole boxes, which must start on 16 bytes.
constexpr bool loads_gate_and_up(const Plan& plan, Cluster cluster, const Shape& shape) {
  if (widens(plan)) return shape.interleaved_gates || shape.n / 2 % strip_columns == 0;
  if (!can_gate(plan) || shape.interleaved_gates) return can_gate(plan);
  if ((plan.tile.n / 2 | shape.n / 2) % columns_of_scale(plan) != 0) return false;
  if (shape.b_k_major) return can_multicast(plan.tile.n / 2, cluster.m);
  return tile_layout(plan, Side::b, false).atoms() % 2 == 0 && shape.n / 2 * bits(plan.b.type) % 128 == 0;
}

// Whether a kernel must leave the epilogue to the reducing kernel, however it is launched.
constexpr bool needs_reducing_kernel(const Build& build, const Shape& shape) {
  if (widens(build.plan)) return shape.trains() || shape.quantizes;
  if (shape.quantizes)
    return !has_quantizing_epilogue(build, shape) || (shape.gated() && !loads_gate_and_up(build.plan, {1, 1}, shape));
  if (shape.trains()) return !has_tile_epilogue(build, shape);
  if (shape.interleaved_gates) return !GatedEpilogue::fits(build) || !GatedEpilogue::suits(build, shape);
  return shape.gated() && !can_gate(build.plan);
}

// Adds room for what the warps tally. It is all that a product with nothing to multiply needs.
constexpr void add_tally(const Shape& shape, Tiling& tiling) {
  if (!shape.tallies()) return;
  const bool reduces = tiling.reduced_slices > 0 || tiling.blocks == 0;
  const Tally tally(shape, reduces ? Tally::columns_in_reduced_part : Tally::columns_in_tile_part);
  tiling.tally_offset = tiling.workspace_bytes;
  tiling.workspace_bytes +=
      tally.workspace_bytes(shape, reduces ? max_reducing_warps : Index{tiling.blocks} * hopper_consumer_warps);
}

// For a product with something to multiply. Sizes are at most 2^30, so their arithmetic fits 32 bits, which is faster.
constexpr Obstacle make_tiling(const Build& build, const Strategy& strategy, const Shape& shape, const Gpu& gpu,
                               Tiling& tiling) {
  const Plan& plan = build.plan;
  const int worker_blocks = cluster_blocks(strategy.cluster);
  const bool in_cluster = strategy.split == Split::cluster;
  const bool gated = shape.gated();
  const bool finishes = strategy.split != Split::parallel && !needs_reducing_kernel(build, shape);
  const Index tile_bytes = Index{plan.tile.m} * plan.tile.n * bytes(plan.accumulator);
  const int k_tiles = ceil_div(static_cast<int>(shape.k), plan.tile.k);
  const int slices = min(strategy.slices, k_tiles); // empty slices would add nothing
  tiling.cluster = strategy.cluster;
  tiling.blocks_in_cluster = worker_blocks * (in_cluster ? strategy.slices : 1);
  tiling.gates = gated && finishes && loads_gate_and_up(plan, strategy.cluster, shape);
  const int halves = tiling.gates ? 2 : 1;
  tiling.tile_columns = strategy.tile_columns > 0 ? strategy.tile_columns : plan.tile.n / halves;
  const bool is_ragged = shape.groups == Groups::along_m;
  tiling.rows = ceil_div(static_cast<int>(shape.m), plan.tile.m * strategy.cluster.m) +
                (is_ragged ? static_cast<int>(min(shape.group_count, shape.m)) - 1 : 0);
  tiling.columns = ceil_div(static_cast<int>(shape.n), tiling.tile_columns * halves * strategy.cluster.n);
  const Index tiles = Index{tiling.rows} * tiling.columns * shape.batches;
  const Index streamed = strategy.split == Split::stream_k ? min(tiles, 16 * gpu.sms) * k_tiles : 0;

  if (max(tiles * slices * worker_blocks, streamed) > max_work_items) return Obstacle::too_many_tiles;
  if (in_cluster && plan.math != Math::wgmma) return Obstacle::cluster_needs_wgmma;
  if (tiling.blocks_in_cluster > max_cluster_blocks) return Obstacle::cluster_too_large;
  if (in_cluster && tile_bytes > plan.shared.staging_offset) return Obstacle::tile_exceeds_stages;
  if (in_cluster) tiling.blocks_in_cluster = worker_blocks * slices;

  const int sms = usable_sms(gpu, tiling.blocks_in_cluster);
  tiling.resident_workers = resident_workers(plan, shape, sms, worker_blocks);
  tiling.deal = Deal(static_cast<int>(tiles), k_tiles, slices, strategy.split, tiling.resident_workers);
  if (is_ragged) tiling.deal.workers = min(tiling.deal.tiles, tiling.resident_workers); // the GPU evens out the waves
  tiling.blocks = tiling.deal.workers * worker_blocks;
  if (sms < tiling.blocks_in_cluster || (shape.max_sms > 0 && tiling.blocks > shape.max_sms))
    return Obstacle::too_few_sms;

  tiling.reduced_slices = strategy.split == Split::parallel ? slices : !finishes || gated != tiling.gates ? 1 : 0;
  if (widens(plan) && tiling.reduced_slices > 0) return Obstacle::transposed_sums;
  tiling.batch_elements = round_up(shape.m, 16) * round_up(shape.n, 8);
  const Index slots = Index{tiling.deal.slots()} * worker_blocks;
  tiling.slots_offset = slots * flags_per_slot * 8;
  tiling.slices_offset = tiling.slots_offset + slots * tile_bytes;
  tiling.workspace_bytes =
      tiling.slices_offset + tiling.reduced_slices * shape.batches * tiling.batch_elements * bytes(plan.accumulator);
  add_tally(shape, tiling);
  return Obstacle::none;
}

// A product with few rows runs at the speed of memory only if nearly every SM is loading. So its tiles leave out as
// many columns as they can without needing another wave.
constexpr Strategy narrowed(const Plan& plan, Strategy strategy, const Shape& shape, const Gpu& gpu) {
  if (plan.tile.m > 64 || shape.m > 64 || plan.loader != Loader::tma || plan.schedule != Schedule::pingpong ||
      !shape.b_k_major || shape.batches > 1 || plan.groups != Groups::none || shape.gated() || shape.trains() ||
      shape.quantizes || plan.block_scales == BlockScales::per_block || shape.adds_in_place ||
      shape.has_text_epilogue || cluster_blocks(strategy.cluster) > 1 || strategy.slices > max_cluster_blocks ||
      (strategy.split != Split::none && strategy.split != Split::cluster))
    return strategy;
  const auto n = static_cast<int>(shape.n);
  const int workers = max(usable_sms(gpu, strategy.slices) / strategy.slices, 1);
  const int columns = round_up(ceil_div(n, round_up(ceil_div(n, plan.tile.n), workers)), 8);
  if (columns < plan.tile.n && 2 * columns >= plan.tile.n) strategy.tile_columns = columns;
  return strategy;
}

} // namespace gemm::detail
