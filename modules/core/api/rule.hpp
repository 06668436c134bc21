// The rules that a Config can break, and the sentence for each.
#pragma once

#include "names.hpp"

namespace gemm {

enum class Rule {
  none = 0,
  known_values = 1,
  operand_types = 2,
  accumulator_type = 3,
  output_type = 4,
  math_for_type = 5,
  math_on_arch = 6,
  fast_accumulation = 7,
  tile_range = 8,
  tile_multiple = 9,
  instruction_shape = 10,
  warp_tile_on_wgmma = 11,
  warp_tile_multiple = 12,
  warp_tile_divides = 13,
  thread_count = 14,
  accumulator_registers = 15,
  register_budget = 16,
  alignment_range = 17,
  alignment_for_math = 18,
  operand_order = 19,
  stage_range = 20,
  double_buffered = 21,
  shared_memory = 22,
  cluster_size = 23,
  cluster_needs_tma = 24,
  multicast_slices = 25,
  schedule_needs_wgmma = 26,
  cooperative_tile = 27,
  grouped_type = 28,
  grouped_order = 29,
  gather_needs_groups = 30,
  gather_cluster = 31,
  split_precision = 32,
  split_tile = 33,
  block_scales_type = 34,
  block_scales_tile = 35,
  block_scales_need_tma = 36,
  block_scales_groups = 37,
  weights_operands = 38,
  weights_need_tma = 39,
  weights_tile = 40,
  weights_layout = 41,
};

namespace detail {

// The concept that a rule belongs to: ValidTile, ValidAlignment and so on. Valid has all the rules.
enum class RuleGroup { all, tile, alignment, stages, cluster, schedule };

struct RuleFacts {
  const char* name;
  RuleGroup group;
};

constexpr RuleFacts facts(Rule rule) {
  switch (rule) { // clang-format off
  case Rule::none:                  return {"none",                  RuleGroup::all};
  case Rule::known_values:          return {"known_values",          RuleGroup::tile};
  case Rule::operand_types:         return {"operand_types",         RuleGroup::tile};
  case Rule::accumulator_type:      return {"accumulator_type",      RuleGroup::tile};
  case Rule::output_type:           return {"output_type",           RuleGroup::tile};
  case Rule::math_for_type:         return {"math_for_type",         RuleGroup::tile};
  case Rule::math_on_arch:          return {"math_on_arch",          RuleGroup::tile};
  case Rule::fast_accumulation:     return {"fast_accumulation",     RuleGroup::tile};
  case Rule::tile_range:            return {"tile_range",            RuleGroup::tile};
  case Rule::tile_multiple:         return {"tile_multiple",         RuleGroup::tile};
  case Rule::instruction_shape:     return {"instruction_shape",     RuleGroup::tile};
  case Rule::warp_tile_on_wgmma:    return {"warp_tile_on_wgmma",    RuleGroup::tile};
  case Rule::warp_tile_multiple:    return {"warp_tile_multiple",    RuleGroup::tile};
  case Rule::warp_tile_divides:     return {"warp_tile_divides",     RuleGroup::tile};
  case Rule::thread_count:          return {"thread_count",          RuleGroup::tile};
  case Rule::accumulator_registers: return {"accumulator_registers", RuleGroup::tile};
  case Rule::register_budget:       return {"register_budget",       RuleGroup::tile};
  case Rule::alignment_range:       return {"alignment_range",       RuleGroup::alignment};
  case Rule::alignment_for_math:    return {"alignment_for_math",    RuleGroup::alignment};
  case Rule::operand_order:         return {"operand_order",         RuleGroup::alignment};
  case Rule::stage_range:           return {"stage_range",           RuleGroup::stages};
  case Rule::double_buffered:       return {"double_buffered",       RuleGroup::stages};
  case Rule::shared_memory:         return {"shared_memory",         RuleGroup::stages};
  case Rule::cluster_size:          return {"cluster_size",          RuleGroup::cluster};
  case Rule::cluster_needs_tma:     return {"cluster_needs_tma",     RuleGroup::cluster};
  case Rule::multicast_slices:      return {"multicast_slices",      RuleGroup::cluster};
  case Rule::schedule_needs_wgmma:  return {"schedule_needs_wgmma",  RuleGroup::schedule};
  case Rule::cooperative_tile:      return {"cooperative_tile",      RuleGroup::schedule};
  case Rule::grouped_type:          return {"grouped_type",          RuleGroup::tile};
  case Rule::grouped_order:         return {"grouped_order",         RuleGroup::alignment};
  case Rule::gather_needs_groups:   return {"gather_needs_groups",   RuleGroup::schedule};
  case Rule::gather_cluster:        return {"gather_cluster",        RuleGroup::cluster};
  case Rule::split_precision:       return {"split_precision",       RuleGroup::tile};
  case Rule::split_tile:            return {"split_tile",            RuleGroup::tile};
  case Rule::block_scales_type:     return {"block_scales_type",     RuleGroup::tile};
  case Rule::block_scales_tile:     return {"block_scales_tile",     RuleGroup::tile};
  case Rule::block_scales_need_tma: return {"block_scales_need_tma", RuleGroup::alignment};
  case Rule::block_scales_groups:   return {"block_scales_groups",   RuleGroup::schedule};
  case Rule::weights_operands:      return {"weights_operands",      RuleGroup::tile};
  case Rule::weights_need_tma:      return {"weights_need_tma",      RuleGroup::alignment};
  case Rule::weights_tile:          return {"weights_tile",          RuleGroup::tile};
  case Rule::weights_layout:        return {"weights_layout",        RuleGroup::schedule};
  } // clang-format on
  return {"unknown", RuleGroup::all};
}

} // namespace detail

constexpr std::string_view name(Rule rule) { return detail::facts(rule).name; }

// The verdict on a Config: the first rule that it breaks, or none.
struct Check {
  Rule rule = Rule::none;
  const char* field = "";
  std::int64_t value = 0;
  std::int64_t limit = 0;
  Config config{}; // as far as it was resolved
  int fitting_stages = 0;

  [[nodiscard]] constexpr bool ok() const { return rule == Rule::none; }
  constexpr explicit operator bool() const { return ok(); }
  [[nodiscard]] constexpr std::string message() const {
    return ok() ? detail::text("ok") : detail::text(rule, ": ", sentence());
  }

private:
  [[nodiscard]] constexpr std::string sentence() const {
    using detail::text;
    const Config& c = config;
    const std::string is = text(field, " is ", value);
    switch (rule) {
    case Rule::none: break;
    case Rule::known_values: return text(is, ", which is not one of its enumerators");
    case Rule::operand_types:
      return text("a.type is ", c.a.type, " and b.type is ", c.b.type, ", which ", c.math,
                  " math cannot multiply; give both the same input type");
    case Rule::accumulator_type:
      return text("accumulator is ", c.accumulator, ", but ", c.a.type, " operands need ",
                  detail::format(c.a.type).accumulator, c.a.type == Type::f16 ? " or f16" : "");
    case Rule::output_type:
      return text("d.type is ", c.d.type, ", which cannot take ", c.accumulator, " sums; ", c.accumulator, " can");
    case Rule::math_for_type: return text(c.math, " has no instruction for ", c.a.type, "; Math::automatic finds one");
    case Rule::math_on_arch: return text("arch is sm", value, ", but ", c.math, " on ", c.a.type, " needs sm", limit);
    case Rule::fast_accumulation: return text("it is for fp8 on wgmma, but this is ", c.a.type, " on ", c.math);
    case Rule::tile_range: return text(is, ", but it must be from 1 to ", limit, ", or 0 for the default");
    case Rule::tile_multiple:
    case Rule::warp_tile_multiple:
      return text(is, ", but ", c.math, " on these operands needs a multiple of ", limit, ", such as ",
                  detail::round_up(value, limit));
    case Rule::instruction_shape:
      return text(is, ", but ", c.math, " needs ", limit,
                  c.math == Math::wmma ? " here; its shapes are 16x16x16, 32x8x16 and 8x32x16" : " for this tile");
    case Rule::warp_tile_on_wgmma: return text(is, ", but wgmma's schedule makes it ", limit, "; leave it 0");
    case Rule::warp_tile_divides: return text(is, ", which does not divide the tile's ", limit);
    case Rule::thread_count:
      return text("the block has ", value, " threads, but the limit is ", limit, "; use a larger warp_tile");
    case Rule::accumulator_registers:
      return text("each thread holds ", value, " accumulator registers, but the limit is ", limit, "; use a smaller ",
                  c.math == Math::wgmma ? "tile" : "warp_tile");
    case Rule::register_budget:
      return text("each thread needs about ", value, " registers for sums, operands and loads, but the limit is ",
                  limit, "; use a smaller tile.k or warp_tile");
    case Rule::alignment_range: return text(is, ", but it must be a power of two up to ", limit);
    case Rule::alignment_for_math:
      return text(is, ", but ", c.math, " loads 4 bytes at a time and needs ", limit, "; matmul takes any alignment");
    case Rule::operand_order:
      return text(field, " is ", static_cast<Order>(value), ", but ", c.math, " cannot transpose ", c.a.type,
                  " and needs ", static_cast<Order>(limit), "; matmul takes any order");
    case Rule::stage_range: return text(is, ", but it must be from 2 to ", limit, ", or 0 for the default");
    case Rule::double_buffered: return text(is, ", but loads through registers fill exactly ", limit);
    case Rule::shared_memory:
      return text(c.stages, " stages need ", value, " bytes of shared memory, but the limit on ", c.arch, " is ", limit,
                  "; ", fitting_stages >= 2 ? text(fitting_stages, " stages would fit") : text("use a smaller tile"));
    case Rule::cluster_size: return text(is, ", but a cluster has from 1 to ", limit, " blocks");
    case Rule::cluster_needs_tma:
      return text(is, ", but the limit is ", limit, " without TMA, which needs wgmma and 16-byte alignment");
    case Rule::multicast_slices:
      return text(is, ", which does not cut the shared operand's ", limit, " lines into whole groups of 8");
    case Rule::schedule_needs_wgmma: return text("schedule is ", c.schedule, ", but ", c.math, " has only automatic");
    case Rule::cooperative_tile:
      return text(is, ", but two warpgroups share a cooperative tile and need a multiple of ", limit,
                  "; pingpong takes multiples of 64");
    case Rule::grouped_type: return text("a.type has ", value, " bits, but a group must start on a whole byte");
    case Rule::grouped_order:
      return text(field, " is ", static_cast<Order>(value), ", but ", c.gather ? "gathering" : "TMA",
                  " cannot start a group inside a line and needs ", static_cast<Order>(limit),
                  "; matmul takes any order");
    case Rule::split_precision:
      return text("it is for f32 and c32 on wgmma's cooperative schedule, without groups, but this is ", c.a.type,
                  " on ", c.math, c.math == Math::wgmma ? text(" ", c.schedule) : text(),
                  c.groups == Groups::none ? "" : " with groups");
    case Rule::split_tile:
      return text(is, ", but split_precision needs ", limit, " here; its tiles are 128 rows by 128 bytes of K, with ",
                  detail::is_complex(c.a.type) ? "32 or 64" : "32, 64 or 128", " columns");
    case Rule::gather_needs_groups: return text("groups is ", c.groups, ", but gather needs along_m");
    case Rule::gather_cluster: return text(is, ", but blocks cannot share gathered rows, so the limit is ", limit);
    case Rule::block_scales_type:
      return text("block scales are for fp8 without fast_accumulation, but this is ", c.a.type,
                  c.fast_accumulation ? " with it" : "");
    case Rule::block_scales_tile:
      return text(is, ", but with block scales on ", c.math, " it must ",
                  c.math == Math::wgmma ? "be a multiple of " : "divide ", limit);
    case Rule::block_scales_need_tma:
      return text(is, ", but block scales on wgmma need ", limit, "; matmul takes any alignment");
    case Rule::block_scales_groups: return text("groups is along_k, but a group could start inside a block of scales");
    case Rule::weights_operands:
      return text(c.weights, " weights need an a.type of f16 or bf16, f32 sums, and a Config that leaves b out");
    case Rule::weights_need_tma:
      return text(c.weights, " weights need wgmma on sm90, and a row-major A with 16-byte alignment; matmul takes any");
    case Rule::weights_tile: return text(is, ", but packed weights need a multiple of 128 up to ", limit);
    case Rule::weights_layout:
      return text(field, " cannot be used with packed weights, whose kernel is cooperative_n, has no cluster, and ",
                  "takes groups only along_m and without gather; matmul takes any");
    }
    return {};
  }
};

} // namespace gemm
