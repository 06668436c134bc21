#include "chooser.hpp"

#include "../architectures.hpp"
#include "kernel_list.hpp"

#include <algorithm>
#include <cmath>

namespace gemm::detail {
namespace {

const std::vector<PackedKernel>& packed_table() {
  static const auto table = [] {
    std::vector<PackedKernel> kernels;
#if GEMM_BUILT_INS && GEMM_ARCH == 90
    KernelCode codes[packed_kernel_count];
    [&]<int... unit>(std::integer_sequence<int, unit...>) {
      (PackedUnit<unit>::collect(codes), ...);
    }(std::make_integer_sequence<int, packed_units>{});
    for (const Config& config : packed_kernels)
      kernels.push_back(
          {text("packed-", config.tile.m, "x", config.tile.n, config.groups == Groups::none ? "" : "-groups_m"),
           config,
           {{plan(config), true}, codes[kernels.size()]}});
#endif
    return kernels;
  }();
  return table;
}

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

// The ways to cut K that the options allow.
std::vector<Strategy> strategies(const Problem& problem) {
  const Options& options = problem.options;
  if (options.groups != Groups::none || options.split_k == 1 || (options.batch_invariant && options.split_k == 0))
    return {Strategy{}};
  if (options.reduction == Reduction::stream_k) return {{.split = Split::stream_k}};
  const Split split = options.reduction != Reduction::automatic ? split_of(options.reduction)
                      : options.batch_invariant                 ? Split::serial
                                                                : Split::cluster;
  if (options.split_k > 1 && options.reduction == Reduction::automatic)
    return {{.slices = options.split_k, .split = split}, {.slices = options.split_k, .split = Split::serial}};
  if (options.split_k > 1) return {{.slices = options.split_k, .split = split}};
  std::vector<Strategy> all(1);
  for (int slices = 2; slices <= min(max_cluster_blocks, problem.k() / (2 * packed_k)); ++slices)
    all.push_back({.slices = slices, .split = split});
  if (options.reduction == Reduction::automatic) all.push_back({.split = Split::stream_k});
  return all;
}

} // namespace

bool is_packed_kernel(std::string_view name) {
  return std::ranges::any_of(packed_table(), [&](const PackedKernel& kernel) { return kernel.name == name; });
}

Status list_packed_decisions(const Problem& problem, const Shape& shape, const Gpu& gpu, bool all,
                             std::vector<PackedDecision>& decisions) {
  const std::string_view name = problem.options.kernel;
  const PackedLayout layout(problem.b.packing);
  const bool is_named = is_packed_kernel(name);
  Status refusal = is_named ? unsupported("the kernel ", name, " is not for this GPU or these groups") : Status{};
  const std::vector<Strategy> allowed = strategies(problem);
  for (const PackedKernel& kernel : packed_table()) {
    const Plan& plan = kernel.set.build.plan;
    if (kernels_for(gpu.arch) != Arch::sm90 || plan.groups != shape.groups || (!name.empty() && name != kernel.name) ||
        !problem.reads_operands())
      continue;
    if (shape.batch_invariant && may_scale_sums(plan) && !is_named) continue; // it rounds otherwise than the others
    const bool outclassed = !is_named && is_outclassed(plan, shape, gpu);
    if (outclassed && !all) continue;
    for (const Strategy& strategy : allowed) {
      PackedDecision decision{&kernel, outclassed, strategy};
      const Obstacle obstacle = make_tiling(kernel.set.build, strategy, shape, gpu, decision.tiling);
      if (obstacle != Obstacle::none && is_named) refusal = explain(obstacle, decision.tiling, plan, shape);
      if (obstacle != Obstacle::none || problem.options.reduction == Reduction::parallel) continue;
      decision.estimated_us = estimate_us(plan, layout, shape, decision.tiling, gpu);
      decisions.push_back(decision);
    }
  }
  if (is_named && problem.reads_operands()) return decisions.empty() ? refusal : Status{};
  // Expanding the weights was slower on every shape, and it rounds differently.
  if (decisions.empty() || (all && !shape.batch_invariant)) decisions.push_back({.estimated_us = HUGE_VAL});
  return {};
}

} // namespace gemm::detail
