// A Decision in the caller's terms, and the words that explain it.
#include "../architectures.hpp"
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
  std::string why = text(decision.kernel->name, " has an estimate of ", static_cast<Index>(decision.estimated_us + 1),
                         " us: ", plan.groups == Groups::along_m ? "at most " : "", tiles, " tiles on ", tiling.blocks,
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
  add(choice.repacks_a, "A is repacked for the kernel's alignment, order or type");
  add(choice.repacks_b, "B is repacked for the kernel's alignment, order or type");
  add(decision.shape.trains() && tiling.reduced_slices > 0, "a second kernel applies the options for training");
  add(decision.shape.quantizes && tiling.reduced_slices > 0, "a second kernel quantises D");
  add(decision.shape.has_text_epilogue, "a kernel like it is compiled for the epilogue");
  add(choice.panels > 1, choice.panels, " panels keep the copies small");
  return why;
}

Choice describe_tiled(const Decision& decision, const Gpu& gpu) {
  const Panels& panels = decision.panels;
  Choice choice{.kernel = decision.kernel->name,
                .config = config_for(decision),
                .swapped = decision.swapped,
                .split_k = decision.strategy.slices,
                .reduction = reduction_of(decision.strategy.split),
                .repacks_a = (decision.swapped ? panels.b : panels.a).needed,
                .repacks_b = (decision.swapped ? panels.a : panels.b).needed,
                .transposes = transposes(decision),
                .panels = static_cast<int>(panels.count),
                .workspace_bytes = static_cast<std::size_t>(decision.workspace_bytes),
                .estimated_us = decision.estimated_us};
  choice.why = reasons(decision, choice, gpu);
  return choice;
}

std::string obstacle_to_splitting(const Problem& problem, const Gpu& gpu) {
  if (kernels_for(gpu.arch) != Arch::sm90) return "it needs Hopper's kernels";
  if (problem.options.groups != Groups::none) return "it takes no groups";
  if (problem.options.batch_invariant) return "it is not batch_invariant";
  if (problem.k() < least_split_k) return text("it is less accurate for a K below ", least_split_k);
  return "another kernel was named or should be faster";
}

Choice describe_direct(const Decision& decision, const Problem& turned, const Gpu& gpu) {
  const DirectTiling& tiling = decision.direct;
  Choice choice{.kernel = decision.kernel->name,
                .config = decision.kernel->config,
                .swapped = decision.swapped,
                .split_k = decision.strategy.slices,
                .reduction = reduction_of(decision.strategy.split),
                .workspace_bytes = static_cast<std::size_t>(decision.workspace_bytes),
                .estimated_us = decision.estimated_us};
  choice.config.a = {turned.options.tf32 ? Type::tf32 : turned.a.type, turned.a.order, 1};
  choice.config.b = {turned.options.tf32 ? Type::tf32 : turned.b.type, turned.b.order, 1};
  choice.config.d = {turned.d.type, turned.d.order, 1};
  choice.config.cluster = decision.strategy.cluster;
  const std::string work = tiling.patch.shallow ? text(shallow_threads(decision.shape, tiling.patch), " threads")
                                                : text(tiling.jobs(decision.shape), " jobs of ", tiling.batches, " x ",
                                                       tiling.rows(), " x ", tiling.columns(), " x ", tiling.slice_k,
                                                       ", with ", tiling.k_lanes, " threads on each sum");
  choice.why = text(choice.kernel, " has an estimate of ", static_cast<Index>(decision.estimated_us + 1), " us: ", work,
                    ", for ", gpu.sms, " SMs", decision.swapped ? "; A and B are swapped" : "",
                    "; only matmul has this kernel, so the Config is that of a slower one");
  return choice;
}

} // namespace

Config config_for(const Decision& decision) {
  Config config = decision.kernel->config;
  config.d = {decision.shape.d_type, decision.shape.d_row_major ? Order::row_major : Order::column_major,
              decision.shape.d_aligned ? 0 : 1};
  if (decision.tiling.blocks == 0) return config; // there is nothing to multiply
  const Repacking& a = decision.panels.a;
  const Repacking& b = decision.panels.b;
  config.a = {a.type, a.k_major || transposes(decision) ? Order::row_major : Order::column_major, config.a.alignment};
  config.b = {b.type, b.k_major ? Order::column_major : Order::row_major, config.b.alignment};
  const Plan& plan = decision.kernel->set.build.plan;
  if (plan.math == Math::simt) config.a.alignment = config.b.alignment = 1;
  config.gather = decision.shape.gathered_from > 0;
  config.math = plan.math;
  config.tile = plan.tile;
  config.cluster = decision.strategy.cluster;
  config.stages = plan.stages;
  config.schedule = plan.schedule;
  // A Config's stages hold an MN-major B in whole swizzle rows, for which a built-in's may have no room.
  if (const Check verdict = check(config); verdict.rule == Rule::shared_memory) config.stages = verdict.fitting_stages;
  return config;
}

Choice describe(const Decision& decision, const Problem& problem, const Gpu& gpu) {
  if (problem.d.empty() || !problem.reads_operands()) return {.why = "there is nothing to multiply"};
  Choice choice = decision.kernel->is_direct()
                      ? describe_direct(decision, decision.swapped ? transposed(problem) : problem, gpu)
                      : describe_tiled(decision, gpu);
  if (problem.options.split_precision && !choice.config.split_precision)
    choice.why += text("; split_precision is not used, since ", obstacle_to_splitting(problem, gpu));
  return choice;
}

} // namespace gemm::detail
