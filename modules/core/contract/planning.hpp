// From a Config to its Plan.
#pragma once

#include "plan.hpp"

namespace gemm::detail {

constexpr void fill_in(int& field, int value) {
  if (field == 0) field = value;
}

constexpr void fill_in(Tile& tile, Tile value) {
  fill_in(tile.m, value.m);
  fill_in(tile.n, value.n);
  fill_in(tile.k, value.k);
}

// The types, alignments and policy. Safe for any Config whose alignments are in range.
constexpr Config resolve_policy(Config config) {
  if (widens(config) && config.b == Operand{}) config.b = {Type::u8, Order::column_major}; // as pack() describes them
  for (Operand* operand : {&config.a, &config.b, &config.d}) fill_in(operand->alignment, 128 / bits(operand->type));
  if (config.accumulator == Type::automatic) config.accumulator = format(config.a.type).accumulator;
  if (config.split_precision && config.math == Math::automatic) config.math = Math::wgmma;
  if (config.math != Math::automatic) return config;
  const auto offers = [&](Math math) { return has_instruction(config.arch, math, config.a.type); };
  const bool copyable = min(alignment_bytes(config.a), alignment_bytes(config.b)) >= 4; // cp.async's least
  // fp8 on mma must be asked for: an sm89 Config that leaves it open may have orders and tiles that only simt takes.
  const bool tensor_cores = offers(Math::wgmma) || (offers(Math::mma) && !is_fp8(config.a.type));
  if (offers(Math::simt) && !(copyable && tensor_cores)) config.math = Math::simt;
  else config.math = offers(Math::wgmma) ? Math::wgmma : Math::mma;
  return config;
}

constexpr void plan_stage(Plan& plan, int a_bytes, int b_bytes) {
  constexpr int period = 1024; // of a swizzle pattern
  plan.shared.a_bytes = round_up(a_bytes, period);
  plan.stage[0] = {plan.loader, 0, plan.shared.a_bytes};
  plan.stage[1] = {plan.loader, plan.shared.a_bytes, round_up(b_bytes, period)};
  plan.shared.stage_bytes = plan.stage[1].offset + plan.stage[1].bytes;
}

constexpr void plan_swizzled_stage(Plan& plan) {
  const int columns = loaded_columns(plan, is_k_major_b(plan.b.order));
  const int pieces = plan.split_precision ? 2 * words(plan.a.type) : 1; // a complex number becomes a real 2 x 2 matrix
  plan_stage(plan, plan.tile.m * k_bytes(plan, plan.tile.k), pieces * columns * k_bytes(plan, plan.tile.k));
  if (plan.math == Math::wmma) return; // its loads know no swizzle
  plan.a_swizzle_bytes = swizzle_bytes(plan.a.type, is_k_major_a(plan.a.order), plan.tile.m, plan.tile.k);
  plan.b_swizzle_bytes = swizzle_bytes(plan.b.type, is_k_major_b(plan.b.order), columns, plan.tile.k);
}

// What the stages' block scales take, beyond the room that the barriers leave. A tile of 64 rows may pack 16 stages.
constexpr int bytes_after_barriers(const Plan& plan, int stages) {
  const int most = plan.tile.m == 64 && plan.groups == Groups::none ? max(stages, 16) : stages;
  return max(used_barrier_bytes + most * plan.shared.scales_bytes - hopper_barrier_bytes, 0);
}

// setmaxnreg moves registers from the producer to the consumers, in steps of 8.
constexpr void share_registers(Plan& plan, int for_producer) {
  const int pool = 3 * (registers_per_sm / (plan.threads * plan.blocks_per_sm) / 8 * 8);
  for_producer += plan.groups == Groups::along_m ? 16 : 0; // for finding a tile's group
  plan.registers = (pool - for_producer) / 16 * 8;
  plan.producer_registers = pool - 2 * plan.registers;
}

// One producer warpgroup fills a pipeline of stages for two consumer warpgroups.
constexpr void plan_hopper(Plan& plan) {
  const bool tma = min(alignment_bytes(plan.a), alignment_bytes(plan.b)) >= 16 && !plan.split_precision;
  plan.loader = tma ? Loader::tma : Loader::cp_async;
  plan.store = alignment_bytes(plan.d) >= 16 && !is_complex(plan.d.type) ? Store::tma : Store::registers;
  if (tma && plan.tile == Tile{} && plan.cluster == Cluster{} && plan.groups != Groups::along_m) plan.cluster = {2, 1};
  const bool narrow = promotes(plan) || plan.schedule == Schedule::pingpong || plan.tile.m > 128;
  if (plan.split_precision) fill_in(plan.tile.n, 128 / words(plan.a.type));
  if (plan.split_precision && plan.schedule == Schedule::automatic) plan.schedule = Schedule::cooperative;
  fill_in(plan.tile, {128, narrow ? 128 : 256, 1024 / bits(plan.a.type)});
  if (plan.schedule == Schedule::automatic)
    plan.schedule = plan.tile.m % 128 == 0 ? Schedule::cooperative : Schedule::pingpong;
  const int across = plan.schedule == Schedule::cooperative_n ? 2 : 1;
  plan.warp_tile = {ceil_div(plan.tile.m, warps_on_tile(plan) / across), ceil_div(plan.tile.n, across), plan.tile.k};
  plan.instruction = {64, plan.warp_tile.n / (in_halves(plan) ? 2 : 1), 256 / bits(plan.a.type)};
  plan.threads = 384;
  plan.accumulator_registers =
      (plan.warp_tile.m * plan.warp_tile.n + (promotes(plan) ? 16 * plan.instruction.n : 0)) / 32;
  if (plan.split_precision) { // the sums of a k-tile beside the total, and A's pieces
    plan.instruction.n *= words(plan.a.type);
    plan.accumulator_registers = plan.instruction.n + 32;
  }

  plan_swizzled_stage(plan);
  if (plan.gather) plan.stage[0].loader = Loader::cp_async;
  SharedMemoryMap& shared = plan.shared;
  constexpr int buffers_bytes = hopper_consumer_warps * staging_buffer_bytes;
  if (has_block_scales(plan)) shared.scales_bytes = plan.tile.k / scale_block * scales_in_tile(plan) * 4;
  int room = limits(plan.arch).shared_bytes - hopper_barrier_bytes - buffers_bytes;
  int fitting = min(room / shared.stage_bytes, 16);
  while (fitting > 2 && fitting * shared.stage_bytes + bytes_after_barriers(plan, fitting) > room) --fitting;
  fill_in(plan.stages, max(2, fitting));
  room -= bytes_after_barriers(plan, plan.stages);
  shared.staging_offset = plan.stages * shared.stage_bytes;
  // A small block leaves half of the SM to the next kernel's, which then sets itself up early.
  const int half_room = room - (limits(plan.arch).shared_bytes + 1024) / 2;
  if (tma && shared.staging_offset <= half_room && plan.accumulator_registers <= 32 && plan.groups == Groups::none) {
    plan.blocks_per_sm = 2;
    room = half_room;
  }
  shared.staging_bytes = buffers_bytes * (shared.staging_offset + buffers_bytes <= room ? 2 : 1);
  shared.barrier_offset = shared.staging_offset + shared.staging_bytes;
  shared.total_bytes = shared.barrier_offset + hopper_barrier_bytes + bytes_after_barriers(plan, plan.stages);
  if (has_block_scales(plan)) shared.scales_offset = shared.barrier_offset + used_barrier_bytes;
  const bool holds_pointers = shared.scales_bytes > (plan.groups == Groups::none ? 5 : 8) * 32 * 4;
  share_registers(plan, (tma ? 24 : plan.split_precision ? 88 : 72) + (holds_pointers ? 16 : 0));
}

// The Hopper kernel for packed weights. Each warp has all the tile's rows, and an eighth of its columns. The stages are
// sized for the smallest groups, and a launch with larger ones fits more of them into the same room.
constexpr void plan_packed(Plan& plan) {
  plan.loader = Loader::tma;
  fill_in(plan.tile, {16, 128, 128});
  if (plan.schedule == Schedule::automatic) plan.schedule = Schedule::cooperative_n;
  plan.warp_tile = {plan.tile.m, ceil_div(plan.tile.n, hopper_consumer_warps), plan.tile.k};
  plan.instruction = {64, plan.tile.m, 16};
  plan.threads = 384;
  plan.accumulator_registers = plan.warp_tile.m * plan.warp_tile.n / 32;
  plan.a_swizzle_bytes = widest_swizzle_bytes;
  const int strip_bytes = 16 * (plan.tile.k * code_bits(plan.weights) / 8 + 12);
  plan_stage(plan, plan.tile.m * k_bytes(plan, plan.tile.k), plan.tile.n / 16 * strip_bytes);

  // Two blocks of a thin tile share an SM, so that more slices of K can run at once.
  SharedMemoryMap& shared = plan.shared;
  const int room = limits(plan.arch).shared_bytes - hopper_barrier_bytes;
  const int half_room = room - (limits(plan.arch).shared_bytes + 1024) / 2;
  const int most_rows = plan.groups == Groups::none ? 64 : 32; // that half the registers hold
  const bool is_thin = plan.tile.m <= most_rows && plan.tile.n <= 128 && plan.stages * shared.stage_bytes <= half_room;
  plan.blocks_per_sm = is_thin ? 2 : 1;
  shared.staging_offset = plan.stages > 0 ? plan.stages * shared.stage_bytes : is_thin ? half_room : room;
  fill_in(plan.stages, max(2, min(shared.staging_offset / shared.stage_bytes, 16)));
  shared.staging_offset = max(shared.staging_offset, plan.stages * shared.stage_bytes);
  shared.barrier_offset = shared.staging_offset;
  shared.total_bytes = shared.barrier_offset + hopper_barrier_bytes;
  share_registers(plan, 24);
}

// Of a multistage kernel. fp8 on mma, and any with block scales, holds the sum of a short run of K beside the total.
constexpr int registers_per_sum(const Config& plan) {
  return (plan.math == Math::mma && is_fp8(plan.a.type)) || has_block_scales(plan) ? 2 : words(plan.accumulator);
}

// Halves the tile until there are enough warps, none with over 128 accumulator registers. Without cp.async, the
// tensor cores' operands also pass through registers, so more warps share them.
constexpr Tile default_warp_tile(const Plan& plan) {
  const Tile granule = warp_granule(plan);
  const int enough = plan.math != Math::simt && plan.loader == Loader::registers ? 8 : 4;
  Tile warp = plan.tile;
  for (int warps = 1; warps < enough || warp.m * warp.n * registers_per_sum(plan) > 128 * 32; warps *= 2) {
    const bool halves_m = warp.m % (2 * granule.m) == 0;
    const bool halves_n = warp.n % (2 * granule.n) == 0;
    if (halves_n && (warp.n >= warp.m || !halves_m)) warp.n /= 2;
    else if (halves_m) warp.m /= 2;
    else break;
  }
  return warp;
}

// Every warp of the block both loads and multiplies.
constexpr void plan_multistage(Plan& plan) {
  const bool simt = plan.math == Math::simt;
  const int accumulator_words = words(plan.accumulator);
  const int element_bits = bits(plan.a.type);
  // cp.async cannot convert, and SIMT takes it only to fill more stages than registers can.
  const bool copies = !simt || (is_wide(plan) && plan.stages > 2);
  plan.loader = copies && limits(plan.arch).cp_async ? Loader::cp_async : Loader::registers;
  const int tile_k = simt ? 8 : (element_bits >= 64 ? 1024 : 512) / element_bits;
  // Finding a tile's group takes registers too.
  fill_in(plan.tile, {(accumulator_words == 4 ? 64 : 128) / (plan.groups == Groups::none ? 1 : 2),
                      simt                    ? 128 / accumulator_words
                      : accumulator_words > 1 ? 64
                                              : 128,
                      tile_k});
  fill_in(plan.warp_tile, default_warp_tile(plan));
  if (plan.math == Math::wmma) fill_in(plan.instruction, {16, 16, 16});
  else plan.instruction = simt ? Tile{1, 1, 1} : Tile{16, 8, max(4, 256 / element_bits)};
  const Tile grid = warp_grid(plan);
  plan.threads = 32 * min(Index{grid.m} * grid.n * grid.k, 1024);
  plan.accumulator_registers = plan.warp_tile.m * plan.warp_tile.n / 32 * registers_per_sum(plan);
  // Small tiles of wide elements wait mostly for memory and need few registers, so more of them share an SM.
  constexpr int light_threads = 384;
  const bool is_light = is_wide(plan) && plan.loader == Loader::cp_async && plan.accumulator_registers <= 32 &&
                        plan.threads == 128 && plan.groups == Groups::none;
  plan.registers = min(255, registers_per_sm / round_up(is_light ? light_threads : plan.threads, 128) / 8 * 8);

  // SIMT keeps its tiles in the accumulator's type, with 4 elements of padding for each k.
  const int line_bytes = plan.tile.k * bytes(plan.accumulator);
  if (simt) plan_stage(plan, (plan.tile.m + 4) * line_bytes, (plan.tile.n + 4) * line_bytes);
  else plan_swizzled_stage(plan);
  SharedMemoryMap& shared = plan.shared;
  const int fitting = max(2, min(limits(plan.arch).shared_bytes / shared.stage_bytes, 4));
  fill_in(plan.stages, plan.loader == Loader::registers ? 2 : fitting);
  shared.staging_bytes = plan.threads / 32 * 2 * staging_buffer_bytes;
  // Warps that split K meet behind the staging buffers.
  const int partial_bytes = grid.k > 1 ? plan.tile.m * plan.tile.n * 4 * accumulator_words : 0;
  shared.total_bytes = max(plan.stages * shared.stage_bytes, shared.staging_bytes + partial_bytes);
  const int by_shared_memory = (limits(plan.arch).shared_bytes + 1024) / (shared.total_bytes + 1024);
  const int by_registers = (is_light ? light_threads : registers_per_sm / 256) / plan.threads;
  plan.blocks_per_sm = max(1, min(by_shared_memory, by_registers));
}

// For a Config whose numbers are in range, which check() sees to.
constexpr Plan make_plan(const Config& config) {
  Plan plan{resolve_policy(config)};
  if (widens(plan)) plan_packed(plan);
  else if (plan.math == Math::wgmma) plan_hopper(plan);
  else plan_multistage(plan);
  fill_in(plan.cluster.m, 1);
  fill_in(plan.cluster.n, 1);
  return plan;
}

} // namespace gemm::detail
