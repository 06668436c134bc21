// The table of built-in kernels, and the words that describe a decision among them.
#include "built_ins.hpp"

#include "../../modules/core/api/library.hpp"
#include "../launch.hpp"
#include "chooser.hpp"

namespace gemm::detail {
namespace {

// Such as f16-pingpong-128x192. What is not the default is spelled out.
[[maybe_unused]] std::string name_of(const Config& config, const Plan& plan) {
  const std::string_view kind = plan.math != Math::wgmma     ? name(plan.math)
                                : plan.loader == Loader::tma ? name(plan.schedule)
                                                             : "cp-async";
  return text(config.a.type, "-", kind, "-", plan.tile.m, "x", plan.tile.n,
              config.stages != 0 ? text("-s", config.stages) : "", config.fast_accumulation ? "-fast" : "");
}

bool transposes(const Decision& decision) {
  return transposes_a_in_registers(decision.kernel->plan) && !(decision.swapped ? decision.b : decision.a).k_major;
}

Config config_for(const Decision& decision, const Problem& problem) {
  Config config = decision.kernel->config;
  const Repacking& a = decision.swapped ? decision.b : decision.a;
  const Repacking& b = decision.swapped ? decision.a : decision.b;
  config.a = {a.type, a.k_major || transposes(decision) ? Order::row_major : Order::column_major, config.a.alignment};
  config.b = {b.type, b.k_major ? Order::column_major : Order::row_major, config.b.alignment};
  config.d = {problem.d.type, decision.swapped ? opposite(problem.d.order) : problem.d.order,
              shape_of(problem).d_aligned ? 0 : 1};
  const Plan& plan = decision.kernel->plan;
  if (plan.math == Math::simt) config.a.alignment = config.b.alignment = 1;
  config.math = plan.math;
  config.tile = plan.tile;
  config.cluster = decision.strategy.cluster;
  config.stages = plan.stages;
  config.schedule = plan.schedule;
  // A Config's stages hold an MN-major B in whole swizzle rows, for which a built-in's may have no room.
  if (const Check verdict = check(config); verdict.rule == Rule::shared_memory) config.stages = verdict.fitting_stages;
  return config;
}

std::string reasons(const Decision& decision, const Problem& problem, const Gpu& gpu) {
  const Strategy& strategy = decision.strategy;
  const Plan& plan = decision.kernel->plan;
  const Tiling tiling(plan, strategy, panel_shape(shape_of(problem), decision, decision.panel), gpu);
  const Index tiles = Index{tiling.rows} * tiling.columns * decision.panel.batches * cluster_blocks(strategy.cluster);
  std::string why = text(decision.kernel->name, " has an estimate of ", static_cast<Index>(decision.estimated_us + 1),
                         " us: ", tiles, " tiles on ", tiling.blocks, " blocks, for ", gpu.sms, " SMs");
  const auto add = [&](bool applies, const auto&... clause) { why += applies ? text("; ", clause...) : ""; };
  add(decision.swapped, "A and B are swapped, so a tile spans ", plan.tile.n, " of M and ", plan.tile.m, " of N");
  add(strategy.tile_columns > 0, "tiles use ", strategy.tile_columns, " of their columns, so that more SMs load");
  add(cluster_blocks(strategy.cluster) > 1, "clusters of ", strategy.cluster.m, "x", strategy.cluster.n,
      " share their loads");
  add(strategy.slices > 1, strategy.slices, " slices of K, with a ", strategy.reduction,
      " reduction, give more blocks work");
  add(strategy.reduction == Reduction::stream_k, "stream-K evens out the last wave");
  add(transposes(decision), decision.swapped ? "B" : "A",
      " is transposed in registers, which only a built-in kernel can do");
  add(decision.a.needed, "A is repacked for the kernel's alignment, order or type");
  add(decision.b.needed, "B is repacked for the kernel's alignment, order or type");
  add(decision.panels > 1, decision.panels, " panels keep the copies small");
  return why;
}

} // namespace

const std::vector<BuiltInKernel>& built_in_table() {
  static const std::vector<BuiltInKernel> table = [] {
    std::vector<BuiltInKernel> kernels;
#if GEMM_BUILT_INS
    KernelCode codes[built_ins.count];
    [&]<int... unit>(std::integer_sequence<int, unit...>) {
      (BuiltInUnit<unit>::collect(codes), ...);
    }(std::make_integer_sequence<int, built_in_units>{});
    for (int index = 0; index < built_ins.count; ++index) {
      const Config& config = built_ins.configs[index];
      kernels.push_back({name_of(config, plan(config)), config, plan(config), codes[index]});
    }
#endif
    return kernels;
  }();
  return table;
}

std::vector<BuiltIn> built_in_kernels() {
  std::vector<BuiltIn> kernels;
  for (const BuiltInKernel& kernel : built_in_table()) kernels.push_back({kernel.name, kernel.config});
  return kernels;
}

Choice describe(const Decision& decision, const Problem& problem, const Gpu& gpu) {
  if (problem.d.empty() || !problem.reads_operands()) return {.why = "there is nothing to multiply"};
  return {.kernel = decision.kernel->name,
          .config = config_for(decision, problem),
          .swapped = decision.swapped,
          .split_k = decision.strategy.slices,
          .reduction = decision.strategy.reduction,
          .repacks_a = decision.a.needed,
          .repacks_b = decision.b.needed,
          .transposes = transposes(decision),
          .panels = static_cast<int>(decision.panels),
          .workspace_bytes = static_cast<std::size_t>(decision.workspace_bytes),
          .estimated_us = decision.estimated_us,
          .why = reasons(decision, problem, gpu)};
}

} // namespace gemm::detail
