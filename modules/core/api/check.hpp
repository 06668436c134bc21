// check(): applies the rules to a Config. It is total, so an invalid Config is a question and not an error.
#pragma once

#include "../contract/planning.hpp"
#include "rule.hpp"

namespace gemm {
namespace detail {

inline constexpr int max_tile_extent = 256; // a TMA box's side, and wgmma's N
inline constexpr int max_threads = 512;

// Keeps the first broken rule of a group.
struct Checker {
  RuleGroup group = RuleGroup::all;
  Config config{};
  Check verdict{};
  bool any_broken = false;

  constexpr void require(bool holds, Rule rule, const char* field = "", Index value = 0, Index limit = 0) {
    any_broken = any_broken || !holds;
    if (holds || !verdict.ok()) return;
    if (group == RuleGroup::all || group == facts(rule).group) verdict = {rule, field, value, limit, config};
  }
  constexpr void multiple(Rule rule, const char* field, int value, int step) {
    require(value % step == 0, rule, field, value, step);
  }
  constexpr void at_most(Rule rule, const char* field, Index value, int limit) {
    require(value >= 0 && value <= limit, rule, field, value, limit);
  }
  constexpr void equal_or_default(Rule rule, const char* field, int value, int planned) {
    require(value == 0 || value == planned, rule, field, value, planned);
  }
};

// After these, planning can neither overflow nor divide by zero.
constexpr void check_ranges(Checker& check, const Config& c) {
  const auto known = [&](const char* field, auto value) {
    check.require(is_known(value), Rule::known_values, field, static_cast<int>(value));
  };
  known("arch", c.arch);
  known("math", c.math);
  known("schedule", c.schedule);
  known("groups", c.groups);
  known("block_scales", c.block_scales);
  known("weights", c.weights);
  for (const Operand& operand : {c.a, c.b, c.d}) known("an order", operand.order);
  const int max_k = max(max_tile_extent, 2048 / bits(c.a.type));
  check.at_most(Rule::tile_range, "tile.m", c.tile.m, max_tile_extent);
  check.at_most(Rule::tile_range, "tile.n", c.tile.n, max_tile_extent);
  check.at_most(Rule::tile_range, "tile.k", c.tile.k, max_k);
  check.at_most(Rule::tile_range, "warp_tile.m", c.warp_tile.m, max_tile_extent);
  check.at_most(Rule::tile_range, "warp_tile.n", c.warp_tile.n, max_tile_extent);
  check.at_most(Rule::tile_range, "warp_tile.k", c.warp_tile.k, max_k);
  const auto aligned = [&](const char* field, const Operand& operand) {
    const int most = 128 / bits(operand.type);
    check.require(operand.alignment == 0 || (operand.alignment > 0 && most % operand.alignment == 0),
                  Rule::alignment_range, field, operand.alignment, most);
  };
  aligned("a.alignment", c.a);
  aligned("b.alignment", c.b);
  aligned("d.alignment", c.d);
  check.require(c.stages == 0 || (c.stages >= 2 && c.stages <= max_stages), Rule::stage_range, "stages", c.stages,
                max_stages);
  check.at_most(Rule::cluster_size, "cluster.m * cluster.n", Index{c.cluster.m} * c.cluster.n, max_cluster_blocks);
  check.at_most(Rule::cluster_size, "cluster.m", c.cluster.m, max_cluster_blocks);
  check.at_most(Rule::cluster_size, "cluster.n", c.cluster.n, max_cluster_blocks);
}

constexpr void check_types(Checker& check, const Config& c) {
  const Type input = c.a.type;
  const Type other = widens(c) ? input : c.b.type;
  check.require(can_multiply(input, other) && (c.math != Math::wmma || input == other), Rule::operand_types);
  check.require(c.accumulator == format(input).accumulator || (input == Type::f16 && c.accumulator == Type::f16),
                Rule::accumulator_type);
  check.require(can_store(c.accumulator, c.d.type), Rule::output_type);
  check.require(!c.split_precision || ((input == Type::f32 || input == Type::c32) && c.math == Math::wgmma &&
                                       c.schedule == Schedule::cooperative && c.groups == Groups::none),
                Rule::split_precision);
  const Type multiplied = c.split_precision ? Type::tf32 : input;
  check.require(first_arch(c.math, multiplied) != 0, Rule::math_for_type);
  check.require(has_instruction(c.arch, c.math, multiplied), Rule::math_on_arch, "arch", static_cast<int>(c.arch),
                first_arch(c.math, multiplied));
  check.require(!c.fast_accumulation || (is_fp8(input) && c.math == Math::wgmma), Rule::fast_accumulation);
}

constexpr void check_operand(Checker& check, const Config& c, const Operand& operand, const char* alignment_field,
                             const char* order_field, Order k_major) {
  check.require(c.math == Math::simt || alignment_bytes(operand) >= 4, Rule::alignment_for_math, alignment_field,
                operand.alignment, 32 / bits(operand.type));
  check.require(operand.order == k_major || reads_either_order(c, operand.type), Rule::operand_order, order_field,
                static_cast<int>(operand.order), static_cast<int>(k_major));
}

constexpr void check_groups(Checker& check, const Plan& p) {
  check.require(!p.gather || p.groups == Groups::along_m, Rule::gather_needs_groups);
  if (p.groups == Groups::none) return;
  check.require(bits(p.a.type) >= 8, Rule::grouped_type, "", bits(p.a.type), 8);
  const auto order = [&](const char* field, Order given, Order needed) {
    check.require(given == needed || (p.loader != Loader::tma && !p.gather), Rule::grouped_order, field,
                  static_cast<int>(given), static_cast<int>(needed));
  };
  order("a.order", p.a.order, p.groups == Groups::along_m ? Order::row_major : Order::column_major);
  if (p.groups == Groups::along_k) order("b.order", p.b.order, Order::row_major);
  if (p.gather) check.at_most(Rule::gather_cluster, "cluster.n", p.cluster.n, 1);
}

constexpr void check_block_scales(Checker& check, const Plan& p) {
  if (!has_block_scales(p)) return;
  check.require(is_fp8(p.a.type) && !p.fast_accumulation, Rule::block_scales_type);
  check.require(p.groups != Groups::along_k, Rule::block_scales_groups);
  check.require(p.math == Math::wgmma ? p.tile.k % scale_block == 0 : scale_block % p.tile.k == 0,
                Rule::block_scales_tile, "tile.k", p.tile.k, scale_block);
  if (p.math != Math::wgmma) return;
  check.equal_or_default(Rule::block_scales_need_tma, "a.alignment", p.a.alignment, 128 / bits(p.a.type));
  check.equal_or_default(Rule::block_scales_need_tma, "b.alignment", p.b.alignment, 128 / bits(p.b.type));
}

// Whether each of `blocks` blocks can send an equal share of a tile, in whole 8-line swizzle groups.
constexpr bool can_multicast(int lines, int blocks) { return lines % (8 * blocks) == 0; }

constexpr void check_planned_warp_tile(Checker& check, const Config& asked, const Plan& p) {
  check.equal_or_default(Rule::warp_tile_on_wgmma, "warp_tile.m", asked.warp_tile.m, p.warp_tile.m);
  check.equal_or_default(Rule::warp_tile_on_wgmma, "warp_tile.n", asked.warp_tile.n, p.warp_tile.n);
  check.equal_or_default(Rule::warp_tile_on_wgmma, "warp_tile.k", asked.warp_tile.k, p.warp_tile.k);
}

constexpr void check_hopper(Checker& check, const Config& asked, const Plan& p) {
  // f16 accumulators come four registers at a time, and integer wgmma skips odd multiples of 8.
  const bool coarse_n = p.accumulator == Type::f16 || (p.accumulator == Type::s32 && p.warp_tile.n > 24);
  const int warpgroup_step = (coarse_n || in_halves(p) ? 16 : 8) * (p.schedule == Schedule::cooperative_n ? 2 : 1);
  if (p.split_precision) {
    const auto columns = static_cast<int>(std::bit_floor(static_cast<unsigned>(max(p.tile.n, 32))));
    check.equal_or_default(Rule::split_tile, "tile.m", p.tile.m, 128);
    check.equal_or_default(Rule::split_tile, "tile.n", p.tile.n, min(columns, 128 / words(p.a.type)));
    check.equal_or_default(Rule::split_tile, "tile.k", p.tile.k, 1024 / bits(p.a.type));
  }
  check.multiple(Rule::tile_multiple, "tile.m", p.tile.m, 64);
  check.multiple(Rule::tile_multiple, "tile.n", p.tile.n,
                 is_k_major_b(p.b.order) ? warpgroup_step : mn_major_columns_step(p));
  check.multiple(Rule::tile_multiple, "tile.k", p.tile.k, p.instruction.k);
  if (p.schedule == Schedule::cooperative) check.multiple(Rule::cooperative_tile, "tile.m", p.tile.m, 128);
  check_planned_warp_tile(check, asked, p);
  // f16 sums are live both in pairs and widened.
  const int room = p.accumulator == Type::f16 && p.blocks_per_sm == 1 ? (p.registers - 72) * 2 / 3 : p.registers - 48;
  // A kernel that multiplies in halves has no epilogue that holds anything through its mainloop.
  check.at_most(Rule::accumulator_registers, "", p.accumulator_registers + scale_registers(p),
                room + (in_halves(p) ? 8 : 0));
  if (p.loader != Loader::tma) return;
  const int a_lines = is_k_major_a(p.a.order) ? p.tile.m : p.tile.k;
  const int b_lines = is_k_major_b(p.b.order) ? p.tile.n : p.tile.k;
  check.require(p.cluster.n == 1 || can_multicast(a_lines, p.cluster.n), Rule::multicast_slices, "cluster.n",
                p.cluster.n, a_lines);
  check.require(p.cluster.m == 1 || can_multicast(b_lines, p.cluster.m), Rule::multicast_slices, "cluster.m",
                p.cluster.m, b_lines);
}

constexpr void check_packed(Checker& check, const Config& asked, const Plan& p) {
  check.require(bits(p.a.type) == 16 && p.accumulator == Type::f32 && p.b == Operand{Type::u8, Order::column_major, 16},
                Rule::weights_operands);
  check.require(p.math == Math::wgmma && is_k_major_a(p.a.order) && alignment_bytes(p.a) == 16, Rule::weights_need_tma);
  check.multiple(Rule::tile_multiple, "tile.m", p.tile.m, 16);
  check.require(p.tile.n % 128 == 0, Rule::weights_tile, "tile.n", p.tile.n, 256);
  check.require(p.tile.k == 128, Rule::weights_tile, "tile.k", p.tile.k, 128);
  check.require(p.schedule == Schedule::cooperative_n, Rule::weights_layout, "this schedule");
  check.require(cluster_blocks(p.cluster) == 1, Rule::weights_layout, "a cluster");
  check.require(p.groups != Groups::along_k && !p.gather, Rule::weights_layout, p.gather ? "gather" : "along_k");
  check_planned_warp_tile(check, asked, p);
  check.at_most(Rule::accumulator_registers, "", p.accumulator_registers, 128);
}

// An upper estimate of what the mainloop keeps in registers, so that an accepted kernel does not spill.
constexpr int multistage_registers(const Plan& p) {
  const int edges = p.warp_tile.m + p.warp_tile.n;
  const int elements = ceil_div((p.tile.m + p.tile.n) * p.tile.k, p.threads);
  const int bookkeeping = p.groups == Groups::none ? 48 : 64;
  if (p.math == Math::simt) // one k of operands, and the elements in flight
    return p.accumulator_registers + bookkeeping + (p.warp_tile.m / 8 + p.warp_tile.n / 4) * words(p.accumulator) +
           (p.loader == Loader::registers ? elements * (words(p.a.type) + 1) : 0);
  const int in_flight = p.loader == Loader::registers ? ceil_div(k_bytes(p, elements), 4) : 0;
  const int addresses = p.math == Math::wmma ? p.warp_tile.k / 8 : 0; // of its unrolled steps
  return p.accumulator_registers + bookkeeping + addresses + edges / 2 * (p.a.type == Type::c64 ? 2 : 1) + in_flight -
         (p.loader == Loader::registers ? edges / 4 : 0); // operands are double-buffered only beside cp.async
}

constexpr void check_multistage(Checker& check, const Config& asked, const Plan& p) {
  const Tile granule = warp_granule(p);
  const auto dimension = [&](const char* tile_field, const char* warp_field, int Tile::* side) {
    check.multiple(Rule::tile_multiple, tile_field, p.tile.*side, granule.*side);
    check.multiple(Rule::warp_tile_multiple, warp_field, p.warp_tile.*side, granule.*side);
    check.require(p.tile.*side % p.warp_tile.*side == 0, Rule::warp_tile_divides, warp_field, p.warp_tile.*side,
                  p.tile.*side);
  };
  dimension("tile.m", "warp_tile.m", &Tile::m);
  dimension("tile.n", "warp_tile.n", &Tile::n);
  dimension("tile.k", "warp_tile.k", &Tile::k);
  if (p.math == Math::wmma) {
    const int m = p.instruction.m == 8 || p.instruction.m == 32 ? p.instruction.m : 16;
    check.equal_or_default(Rule::instruction_shape, "instruction.m", p.instruction.m, m);
    check.equal_or_default(Rule::instruction_shape, "instruction.n", p.instruction.n, 256 / m);
    check.equal_or_default(Rule::instruction_shape, "instruction.k", p.instruction.k, 16);
  }
  check.at_most(Rule::thread_count, "", p.threads, max_threads);
  check.at_most(Rule::accumulator_registers, "", p.accumulator_registers, min(128, p.registers - 80));
  check.at_most(Rule::register_budget, "", multistage_registers(p), p.registers);
  check.require(p.loader != Loader::registers || p.stages == 2, Rule::double_buffered, "stages", p.stages, 2);
  check.require(asked.schedule == Schedule::automatic, Rule::schedule_needs_wgmma);
}

// The first broken rule of a group.
constexpr Check check_rules(const Config& config, RuleGroup group) {
  Checker check{group, config};
  check_ranges(check, config);
  if (check.any_broken) return check.verdict;
  const Plan plan = make_plan(config);
  check.config = plan;
  if (widens(plan)) check_packed(check, config, plan);
  check_types(check, plan);
  check_operand(check, plan, plan.a, "a.alignment", "a.order", Order::row_major);
  check_operand(check, plan, plan.b, "b.alignment", "b.order", Order::column_major);
  check_groups(check, plan);
  check_block_scales(check, plan);
  if (plan.math == Math::wgmma && !widens(plan)) check_hopper(check, config, plan);
  else if (!widens(plan)) check_multistage(check, config, plan);
  check.equal_or_default(Rule::instruction_shape, "instruction.m", config.instruction.m, plan.instruction.m);
  check.equal_or_default(Rule::instruction_shape, "instruction.n", config.instruction.n, plan.instruction.n);
  check.equal_or_default(Rule::instruction_shape, "instruction.k", config.instruction.k, plan.instruction.k);
  if (plan.loader != Loader::tma)
    check.at_most(Rule::cluster_needs_tma, "cluster.m * cluster.n", cluster_blocks(plan.cluster), 1);
  const int room = limits(plan.arch).shared_bytes;
  check.at_most(Rule::shared_memory, "", plan.shared.total_bytes, room);
  if (check.verdict.rule == Rule::shared_memory) {
    Config fewer = config;
    for (fewer.stages = plan.stages; fewer.stages >= 2 && make_plan(fewer).shared.total_bytes > room;) --fewer.stages;
    check.verdict.fitting_stages = fewer.stages;
  }
  return check.verdict;
}

} // namespace detail

constexpr Check check(const Config& config) { return detail::check_rules(config, detail::RuleGroup::all); }

// The plan of a valid Config. That of an invalid one shows how far planning got, and means nothing more.
constexpr Plan plan(const Config& config) {
  detail::Checker ranges;
  detail::check_ranges(ranges, config);
  return ranges.any_broken ? Plan{config} : detail::make_plan(config);
}

} // namespace gemm
