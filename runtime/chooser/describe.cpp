// A Decision in the caller's terms, and the words that explain it.
#include "../architectures.hpp"
#include "../packed/expansion.hpp"
#include "../shape_of.hpp"
#include "chooser.hpp"

namespace gemm::detail {
namespace {

bool transposes(const Decision& decision) {
  return has_a_in_registers(decision.kernel->set.build.plan,
                            {decision.panels.a.type, decision.panels.b.type, decision.shape.a_k_major});
}

std::string reasons(const Decision& decision, const Choice& choice, const Gpu& gpu) {
  const Strategy& strategy = decision.strategy;
  const Plan& plan = decision.kernel->set.build.plan;
  const Tiling& tiling = decision.tiling;
  const Index tiles = Index{tiling.deal.tiles} * cluster_blocks(strategy.cluster);
  std::string why = text(plan.groups == Groups::along_m ? "at most " : "", tiles, " tiles on ", tiling.blocks,
                         " blocks, for ", gpu.sms, " SMs");
  const auto add = [&](bool applies, const auto&... clause) { why += applies ? text("; ", clause...) : ""; };
  add(decision.swapped, "A and B are swapped, so a tile spans ", plan.tile.n, " of M and ", plan.tile.m, " of N");
  add(strategy.tile_columns > 0, "tiles use ", strategy.tile_columns, " of their columns, so that more SMs load");
  add(cluster_blocks(strategy.cluster) > 1, "clusters of ", strategy.cluster.m, "x", strategy.cluster.n,
      " share their loads");
  add(strategy.slices > 1, strategy.slices, " slices of K, with a ", choice.reduction,
      " reduction, give more blocks work");
  add(strategy.split == Split::stream_k, "stream-K evens out the last wave");
  add(choice.transposes, decision.swapped ? "B" : "A",
      " is transposed in registers, which only a built-in kernel can do");
  add(widens(plan), "it widens the ", decision.weights, " weights as it multiplies");
  add(choice.repacks_a, widens(plan) ? "A is copied first, to gather, align or reorder it"
                                     : "A is repacked for the kernel's alignment, order or type");
  add(choice.repacks_b, "B is repacked for the kernel's alignment, order or type");
  add(decision.shape.trains() && tiling.reduced_slices > 0, "a second kernel applies the options for training");
  add(decision.shape.quantizes && tiling.reduced_slices > 0, "a second kernel quantises D");
  add(decision.shape.has_text_epilogue, "a kernel like it is compiled for the epilogue");
  add(choice.panels > 1, choice.panels, " panels keep the copies small");
  return why;
}

std::string obstacle_to_splitting(const Problem& problem, const Gpu& gpu) {
  if (kernels_for(gpu.arch) != Arch::sm90) return "it needs Hopper's kernels";
  if (problem.options.groups != Groups::none) return "it takes no groups";
  if (problem.options.batch_invariant) return "it is not batch_invariant";
  if (problem.k() < least_split_k) return text("it is less accurate for a K below ", least_split_k);
  return "another kernel was named or should be faster";
}

Config config_like_direct(const Decision& decision, const Problem& turned) {
  Config config = decision.kernel->config;
  config.a = {turned.multiplied_as(turned.a), turned.a.order, 1};
  config.b = {turned.multiplied_as(turned.b), turned.b.order, 1};
  config.d = {turned.d.type, turned.d.order, 1};
  config.cluster = decision.strategy.cluster;
  return config;
}

std::string reasons_for_direct(const Decision& decision, const Gpu& gpu) {
  const DirectTiling& tiling = decision.direct;
  const std::string work = tiling.patch.shallow ? text(shallow_threads(decision.shape, tiling.patch), " threads")
                                                : text(tiling.jobs(decision.shape), " jobs of ", tiling.batches, " x ",
                                                       tiling.rows(), " x ", tiling.columns(), " x ", tiling.slice_k,
                                                       ", with ", tiling.k_lanes, " threads on each sum");
  return text(work, ", for ", gpu.sms, " SMs", decision.swapped ? "; A and B are swapped" : "",
              "; only matmul has this kernel, so the Config is that of a slower one");
}

} // namespace

Config config_for(const Decision& decision) {
  Config config = decision.kernel->config;
  config.d = {decision.shape.d_type, decision.shape.d_row_major ? Order::row_major : Order::column_major,
              decision.shape.d_aligned ? 0 : 1};
  if (decision.tiling.blocks == 0) return config; // there is nothing to multiply
  const Repacking& a = decision.panels.a;
  const Repacking& b = decision.panels.b;
  config.cluster = decision.strategy.cluster;
  if (widens(config)) {
    config.a.type = a.type;
    config.d.alignment = 1;
    config.weights = decision.weights;
    return config;
  }
  config.a = {a.type, a.k_major || transposes(decision) ? Order::row_major : Order::column_major, config.a.alignment};
  config.b = {b.type, b.k_major ? Order::column_major : Order::row_major, config.b.alignment};
  const Plan& plan = decision.kernel->set.build.plan;
  if (plan.math == Math::simt) config.a.alignment = config.b.alignment = 1;
  config.gather = decision.shape.gathered_from > 0;
  config.math = plan.math;
  config.tile = plan.tile;
  config.stages = plan.stages;
  config.schedule = plan.schedule;
  // A Config's stages hold an MN-major B in whole swizzle rows, for which a built-in's may have no room.
  if (const Check verdict = check(config); verdict.rule == Rule::shared_memory) config.stages = verdict.fitting_stages;
  return config;
}

Choice describe(const Decision& decision, const Problem& problem, const Gpu& gpu) {
  if (decision.expands) return describe_expansion(problem, gpu);
  if (problem.d.empty() || !problem.reads_operands()) return {.why = "there is nothing to multiply"};
  const bool is_direct = decision.kernel->is_direct();
  const Panels& panels = decision.panels;
  Choice choice{.kernel = decision.kernel->name,
                .config = is_direct ? config_like_direct(decision, decision.swapped ? transposed(problem) : problem)
                                    : config_for(decision),
                .swapped = decision.swapped,
                .split_k = decision.strategy.slices,
                .reduction = reduction_of(decision.strategy.split),
                .repacks_a = (decision.swapped ? panels.b : panels.a).needed,
                .repacks_b = (decision.swapped ? panels.a : panels.b).needed,
                .transposes = transposes(decision),
                .panels = static_cast<int>(panels.count),
                .workspace_bytes = static_cast<std::size_t>(decision.workspace_bytes),
                .estimated_us = decision.estimated_us};
  choice.why = text(choice.kernel, " has an estimate of ", static_cast<Index>(decision.estimated_us + 1),
                    " us: ", is_direct ? reasons_for_direct(decision, gpu) : reasons(decision, choice, gpu));
  if (problem.options.split_precision && !choice.config.split_precision)
    choice.why += text("; split_precision is not used, since ", obstacle_to_splitting(problem, gpu));
  return choice;
}

} // namespace gemm::detail
