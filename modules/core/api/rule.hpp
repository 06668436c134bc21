// The rules that a Config can break, and the sentence for each.
#pragma once

#include "names.hpp"

namespace gemm {

enum class Rule {
  none,
  // ValidTile
  known_values,
  operand_types,
  accumulator_type,
  output_type,
  math_for_type,
  math_on_arch,
  fast_accumulation,
  tile_range,
  tile_multiple,
  instruction_shape,
  warp_tile_on_wgmma,
  warp_tile_multiple,
  warp_tile_divides,
  thread_count,
  accumulator_registers,
  register_budget,
  // ValidAlignment
  alignment_range,
  alignment_for_math,
  operand_order,
  // ValidStages
  stage_range,
  double_buffered,
  shared_memory,
  // ValidCluster
  cluster_size,
  cluster_needs_tma,
  multicast_slices,
  // ValidSchedule
  schedule_needs_wgmma,
  cooperative_tile,
};

constexpr std::string_view name(Rule rule) {
  return detail::name_in({"none",
                          "known_values",
                          "operand_types",
                          "accumulator_type",
                          "output_type",
                          "math_for_type",
                          "math_on_arch",
                          "fast_accumulation",
                          "tile_range",
                          "tile_multiple",
                          "instruction_shape",
                          "warp_tile_on_wgmma",
                          "warp_tile_multiple",
                          "warp_tile_divides",
                          "thread_count",
                          "accumulator_registers",
                          "register_budget",
                          "alignment_range",
                          "alignment_for_math",
                          "operand_order",
                          "stage_range",
                          "double_buffered",
                          "shared_memory",
                          "cluster_size",
                          "cluster_needs_tma",
                          "multicast_slices",
                          "schedule_needs_wgmma",
                          "cooperative_tile"},
                         rule);
}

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
    }
    return {};
  }
};

} // namespace gemm
