#include "packed_search.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace gemm::detail {
namespace {

// The constants are microseconds, fitted to int4 on an H100: 39 shapes with M from 16 to 1,024, each in every way.
double estimate_us(const Plan& plan, const PackedLayout& layout, const Shape& shape, const Tiling& tiling,
                   const Gpu& gpu) {
  const Deal& deal = tiling.deal;
  const auto rows = static_cast<double>(plan.tile.m);
  const double k_tile = may_scale_sums(plan) ? 0.24 + 0.0013 * rows : max(0.25 + 0.0025 * rows, 0.00445 * rows);
  const double stores = 0.0155 * rows;
  const double job = ceil_div(deal.k_tiles, deal.slices) * k_tile + stores;
  const double hand_over = 0.78 + 0.0071 * rows;
  double matrices = static_cast<double>(shape.b_batched ? shape.batches : 1);
  double busy = ceil_div(deal.items, gpu.sms) * job; // the busiest SM: two blocks on it are no faster than one
  double summing = deal.split == Split::serial ? (deal.slices - 1) * hand_over : 0;
  if (shape.groups != Groups::none) {
    // The groups' sizes are taken to be spread evenly from 0 to twice their mean. A tile that is the first to read its
    // weights waits for memory, so a thin one saves less than its multiplies would suggest.
    matrices = static_cast<double>(min(shape.group_count, shape.m));
    const double largest = 2 * static_cast<double>(shape.m) / (matrices * rows); // in tiles
    const double whole = std::floor(largest);
    const double tile_rows = matrices * (whole + 1) * (1 - whole / (2 * largest));
    busy = max(tile_rows * tiling.columns / gpu.sms, 1.0) * (deal.k_tiles * max(k_tile, 0.33) + stores);
  } else if (deal.split == Split::stream_k) {
    const double k_tiles = std::ceil(static_cast<double>(deal.tiles) * deal.k_tiles / deal.workers);
    busy = ceil_div(deal.workers, gpu.sms) * k_tiles * k_tile + ceil_div(deal.tiles, gpu.sms) * stores;
    summing = 2.7 + max(static_cast<double>(deal.workers) / deal.tiles, 1.0) * hand_over;
  } else if (deal.split == Split::cluster) {
    // With two blocks on an SM, clusters strand fewer places.
    const int sms = usable_sms(gpu, deal.slices);
    const int waves = ceil_div(deal.items, plan.blocks_per_sm == 1 ? sms : max(2 * sms, gpu.sms * 17 / 10));
    busy = (waves == 1 ? min(ceil_div(deal.items, sms), 2) : ceil_div(deal.items, sms)) * job;
    summing = waves * (0.09 + 0.0098 * rows + 0.08 * deal.slices) + (waves - 1) * 1.3;
  }
  const double memory = matrices * static_cast<double>(layout.factors_offset) / (880 * gpu.memory_gb_per_s);
  return 2.7 + max(busy, memory) + 0.086 * min(busy, memory) + summing;
}

// Whether a tile is so thin that SMs would each widen the same weights again, or is mostly empty.
bool is_outclassed(const Plan& plan, const Shape& shape, const Gpu& gpu) {
  if (shape.groups != Groups::none) return false;
  const Index tiles = ceil_div(shape.m, plan.tile.m) * ceil_div(shape.n, plan.tile.n) * shape.batches;
  return (may_scale_sums(plan) && plan.tile.m < shape.m && tiles > gpu.sms) ||
         plan.tile.m >= 2 * max(shape.m, shape.batch_invariant ? 64 : 16);
}

// The ways to cut K that the options allow. These kernels have no parallel reduction.
std::vector<Strategy> strategies(const Request& request) {
  const Shape& shape = request.shape;
  const int split_k = request.split_k;
  const Reduction asked = request.reduction;
  if (asked == Reduction::parallel) return {};
  if (shape.groups != Groups::none || split_k == 1 || (shape.batch_invariant && split_k == 0)) return {Strategy{}};
  if (asked == Reduction::stream_k) return {{.split = Split::stream_k}};
  const bool is_open = asked == Reduction::automatic && !shape.batch_invariant;
  const Split split = is_open || asked == Reduction::cluster ? Split::cluster : Split::serial;
  if (split_k > 1 && is_open) return {{.slices = split_k, .split = split}, {.slices = split_k, .split = Split::serial}};
  if (split_k > 1) return {{.slices = split_k, .split = split}};
  std::vector<Strategy> all(1);
  for (int slices = 2; slices <= min(max_cluster_blocks, shape.k / (2 * packed_k)); ++slices)
    all.push_back({.slices = slices, .split = split});
  if (is_open) all.push_back({.split = Split::stream_k});
  return all;
}

// Appends the decisions that widen the weights. There may be none, unless such a kernel was named.
Status list_widening(const Request& request, const Gpu& gpu, std::vector<Decision>& all) {
  if (!request.reads_operands) return {};
  const Shape& shape = request.shape;
  const BuiltInKernel* named = request.kernel;
  const PackedLayout layout(request.packing);
  const Panels panels{.a = {.needed = request.arranged_bytes > 0, .type = request.types[0]},
                      .launch_offset = request.arranged_bytes};
  const std::vector<Strategy> allowed = strategies(request);
  Status refusal;
  if (named != nullptr && widens(named->config))
    refusal = unsupported(named->name, " does not multiply with these groups or this reduction");
  for (const BuiltInKernel& kernel : built_in_table(gpu.arch)) {
    const Plan& plan = kernel.set.build.plan;
    if (!widens(plan) || plan.groups != shape.groups || (named != nullptr && named != &kernel)) continue;
    if (shape.batch_invariant && may_scale_sums(plan) && named == nullptr) continue; // it rounds unlike the others
    for (const Strategy& strategy : allowed) {
      Decision decision{.kernel = &kernel, .strategy = strategy, .panels = panels, .shape = shape};
      const Obstacle obstacle = make_tiling(kernel.set.build, strategy, shape, gpu, decision.tiling);
      if (obstacle != Obstacle::none && named != nullptr) refusal = explain(obstacle, decision.tiling, plan, shape);
      if (obstacle != Obstacle::none) continue;
      decision.weights = request.packing.type();
      decision.workspace_bytes = panels.launch_offset + decision.tiling.workspace_bytes;
      decision.estimated_us = estimate_us(plan, layout, shape, decision.tiling, gpu);
      all.push_back(decision);
    }
  }
  return all.empty() ? refusal : Status{};
}

} // namespace

Status search_best_packed(const Request& request, const Gpu& gpu, Decision& best) {
  std::vector<Decision> all;
  GEMM_TRY(list_widening(request, gpu, all));
  const auto rank = [&](const Decision& decision) {
    return std::tuple(decision.workspace_bytes > request.room,
                      is_outclassed(decision.kernel->set.build.plan, request.shape, gpu), decision.estimated_us);
  };
  best = all.empty() ? Decision{.expands = true} : std::ranges::min(all, {}, rank);
  return {};
}

Status search_all_packed(const Request& request, const Gpu& gpu, std::vector<Decision>& all) {
  GEMM_TRY(list_widening(request, gpu, all));
  std::ranges::stable_sort(all, {}, &Decision::estimated_us);
  // Expanding the weights is slower on every shape, and it rounds differently.
  if (all.empty() || (request.kernel == nullptr && !request.shape.batch_invariant)) all.push_back({.expands = true});
  return {};
}

} // namespace gemm::detail
