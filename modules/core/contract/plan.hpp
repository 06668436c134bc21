// Plan: a Config with every decision made. Kernels read it and decide nothing.
#pragma once

#include "../api/arch.hpp"

#include <initializer_list>

namespace gemm {

enum class Loader { tma = 0, cp_async = 1, registers = 2 };
enum class Store { tma = 0, registers = 1 };

// Offsets and sizes in bytes. On Hopper the parts follow each other. The other policies have no barriers, and
// their staging reuses the stages.
struct SharedMemoryMap {
  int a_bytes = 0; // in each stage; B follows
  int stage_bytes = 0;
  int staging_offset = 0;
  int staging_bytes = 0; // where results wait on their way to D
  int barrier_offset = 0;
  int total_bytes = 0;
  int scales_offset = 0; // on Hopper, each stage's block scales follow the barriers
  int scales_bytes = 0;  // of one stage
  constexpr bool operator==(const SharedMemoryMap&) const = default;
};

// One of the things that each stage holds.
struct StageEntry {
  Loader loader = Loader::registers;
  int offset = 0;
  int bytes = 0;
  constexpr bool operator==(const StageEntry&) const = default;
};

struct Plan : Config {
  Loader loader = Loader::registers;
  Store store = Store::registers;
  int threads = 0;
  int blocks_per_sm = 1;
  int accumulator_registers = 0; // of each thread that multiplies
  int registers = 0;             // that such a thread may use
  int producer_registers = 0;
  int a_swizzle_bytes = 0;
  int b_swizzle_bytes = 0;
  SharedMemoryMap shared{};
  StageEntry stage[2] = {}; // A, then B
  constexpr bool operator==(const Plan&) const = default;
};

namespace detail {

inline constexpr int max_stages = 32;
inline constexpr int staging_buffer_bytes = 2048; // each warp has one or two
inline constexpr int widest_swizzle_bytes = 128;
inline constexpr int hopper_consumer_warps = 8;
inline constexpr int hopper_barrier_bytes = 1024;
inline constexpr int promotion_k = 128; // fp8 accumulators move into f32 registers after this much of K
inline constexpr int scale_block = 128; // a block scale covers this much of K, and 1 or this many rows or columns
inline constexpr int used_barrier_bytes = 896;

constexpr bool is_k_major_a(Order order) { return order == Order::row_major; }
constexpr bool is_k_major_b(Order order) { return order == Order::column_major; }
constexpr int alignment_bytes(const Operand& operand) { return operand.alignment * bits(operand.type) / 8; }
constexpr int k_bytes(const Config& config, int k) { return ceil_div(k * bits(config.a.type), 8); }
constexpr int words(Type type) { return ceil_div(bits(type), 32); }
constexpr int cluster_blocks(Cluster cluster) { return cluster.m * cluster.n; }

constexpr bool widens(const Config& plan) { return plan.weights != WeightType::none; }

constexpr bool promotes(const Config& plan) {
  return plan.math == Math::wgmma && is_fp8(plan.a.type) && !plan.fast_accumulation;
}

constexpr bool has_block_scales(const Config& plan) { return plan.block_scales != BlockScales::none; }

// Whether a warpgroup multiplies its columns half at a time, which leaves registers for a tile of 256.
constexpr bool in_halves(const Config& plan) {
  return plan.math == Math::wgmma && has_block_scales(plan) && plan.warp_tile.n > 192;
}

// How many columns of a Hopper tile share one scale of B. A tile that could hold gate and up has them for each half.
constexpr int columns_of_scale(const Config& plan) {
  if (plan.block_scales != BlockScales::per_block) return 1;
  const int columns = plan.tile.n % scale_block == 0 ? plan.tile.n / 2 : plan.instruction.n;
  return power_of_two_factor(static_cast<std::uint64_t>(columns), scale_block);
}

// The scales that a Hopper tile has for each 128 of K: A's, and then B's, in whole 16 bytes.
constexpr int scales_in_tile(const Config& plan) {
  return plan.tile.m + round_up(plan.tile.n / columns_of_scale(plan), 4);
}

// Those that a consumer needs for its scales, beyond the few that any kernel has to spare.
constexpr int scale_registers(const Config& plan) {
  return has_block_scales(plan) ? max(2 * plan.instruction.n / max(columns_of_scale(plan), 8) - 12, 0) : 0;
}

// Whether a kernel can load gate and up columns into the two halves of its tile, and multiply them itself.
constexpr bool can_gate(const Plan& plan) {
  return plan.loader == Loader::tma && plan.warp_tile.n == plan.tile.n && plan.tile.n % 64 == 0 &&
         (plan.registers - plan.accumulator_registers >= 64 || in_halves(plan));
}

// Of a Hopper kernel.
constexpr int warps_on_tile(const Plan& plan) { return plan.schedule == Schedule::pingpong ? 4 : 8; }

// How far one of two cooperating warpgroups runs ahead at the end of a tile: see Turns. That hides its stores, which
// take about as long as 256 bytes of K, and a large tile gains from more. A promoting warpgroup cannot keep the tensor
// cores busy alone.
constexpr int leading_k_tiles(const Plan& plan) {
  if (plan.schedule == Schedule::pingpong || plan.loader != Loader::tma || promotes(plan) || widens(plan)) return 0;
  const int lead_bytes = plan.tile.m * plan.tile.n > 128 * 128 ? 384 : 256;
  return min(plan.stages - 1, lead_bytes / k_bytes(plan, plan.tile.k));
}

// An MN-major B is swizzled in rows of 32 bytes or more, and a warpgroup's columns start on a whole row.
constexpr int mn_major_columns_step(const Plan& plan) { return plan.schedule == Schedule::cooperative_n ? 128 : 16; }

// The widest swizzle whose rows tile a line of an operand's tile.
constexpr int swizzle_bytes(Type type, bool k_major, int extent, int k) {
  return power_of_two_factor(static_cast<std::uint64_t>((k_major ? k : extent) * bits(type) / 8), widest_swizzle_bytes);
}

// What a warp tile must be a multiple of.
constexpr Tile warp_granule(const Config& plan) {
  const int element_bits = bits(plan.a.type);
  if (plan.math == Math::simt) return {32, 16, 1};
  if (plan.math == Math::wmma) return {32, 32, 256 / element_bits};
  return {16, 16, (element_bits >= 64 ? 1024 : 256) / element_bits};
}

// The warps of a block that multiply one tile, along M, N and K.
constexpr Tile warp_grid(const Config& plan) {
  return {ceil_div(plan.tile.m, plan.warp_tile.m), ceil_div(plan.tile.n, plan.warp_tile.n),
          ceil_div(plan.tile.k, plan.warp_tile.k)};
}

// TMA is slow with narrow boxes, so it loads a wide MN-major tile in whole swizzle rows.
constexpr int loaded_columns(const Plan& plan, bool k_major) {
  return plan.loader == Loader::tma && !k_major && plan.tile.n > 64 ? round_up(plan.tile.n, 64) : plan.tile.n;
}

// Of a stage of A and of packed weights, which take `strip_bytes` for each 16 columns.
constexpr int packed_stage_bytes(const Plan& plan, int strip_bytes) {
  return round_up(plan.tile.m * k_bytes(plan, plan.tile.k), 1024) + round_up(plan.tile.n / 16 * strip_bytes, 1024);
}

// f32, f64 and complex, whose sums have the operands' own type.
constexpr bool is_wide(const Config& plan) { return plan.a.type == plan.accumulator && bits(plan.a.type) >= 32; }

} // namespace detail
} // namespace gemm
