// The time that a launch should take. It ranks the ways to run a product, so it need only be right about differences.
#pragma once

#include "tiling.hpp"

namespace gemm::detail {

// Fitted on an H100 to `gemm-bench --all-kernels`. Times are in microseconds, and rates in bytes a microsecond.
struct CostConstants {
  double multiply_adds = 3.35e6; // of f16, by one SM's tensor cores
  double sm_load_rate = 110e3;   // from L2 into one SM
  double l2_rate = 42e3;         // for each SM of the GPU
  double memory_efficiency = 0.92;
  double load_latency = 0.7;
  double stage = 0.02;
  double launch = 1.8;
  double cluster_launch = 0.2;
  double tile = 0.2;
  double store_rate = 60e3; // by one SM
  double step = 0.15;       // of the epilogue's long way
  double cluster_sum = 0.7;
  double cluster_rate = 50e3;
  double handover = 1.0;
  double partial_rate = 30e3;
  double second_kernel = 2.0;
};

// The larger of two times that overlap, and more when they are close, since the overlap is never perfect.
constexpr double overlapped(double a, double b) {
  const double ratio = min(a, b) / max(max(a, b), 1e-9);
  return max(a, b) * (1 + 0.1 * ratio * ratio * ratio);
}

// Multiply-adds relative to f16 on wgmma.
constexpr double relative_rate(const Plan& plan) {
  const double by_width = 16.0 / bits(plan.a.type);
  if (plan.math == Math::simt || bits(plan.a.type) >= 64) return is_complex(plan.a.type) ? 1.0 / 64 : 1.0 / 16;
  if (plan.math != Math::wgmma) return 0.55 * by_width * min(1.0, 0.5 + plan.accumulator_registers / 256.0);
  // Below N = 64, wgmma waits for its operands from shared memory.
  const double fed = min(1.0, plan.tile.n / (32 + plan.tile.n / 2.0));
  return by_width * fed * (plan.loader == Loader::tma ? 1 : 0.65) * (promotes(plan) ? 0.85 : 1);
}

constexpr double estimate_us(const Plan& plan, const Strategy& strategy, const Shape& shape, const Tiling& tiling,
                             const Gpu& gpu, const CostConstants& c = {}) {
  const WorkList& work = tiling.work;
  const Tile tile = plan.tile;
  const bool streams = strategy.reduction == Reduction::stream_k;
  const double tiles = static_cast<double>(tiling.rows) * tiling.columns * static_cast<double>(shape.batches);
  const double rounds = streams
                            ? tiles / work.workers
                            : ceil_div(work.items, min(work.workers, max(tiling.resident_workers, strategy.slices)));
  const double k_tiles = ceil_div(work.k_tiles.value, strategy.slices);
  const double blocks = min(tiling.blocks, tiling.resident_workers * cluster_blocks(strategy.cluster));
  const double sharing = ceil_div(static_cast<int>(blocks), gpu.sms);

  const double line_bytes = k_bytes(plan, tile.k);
  const double multiplying = sharing * tile.m * tile.n * tile.k / (c.multiply_adds * relative_rate(plan));
  const double into_sm = (tile.m + tile.n) * line_bytes / c.sm_load_rate;
  const double from_l2 = blocks * (1.0 * tile.m / strategy.cluster.n + 1.0 * tile.n / strategy.cluster.m) * line_bytes /
                         (c.l2_rate * gpu.sms);
  const double loading = max(overlapped(into_sm, from_l2), c.load_latency / (plan.stages - 1));
  const double mainloop = k_tiles * (overlapped(multiplying, loading) + c.stage);

  const bool packs = plan.math == Math::wgmma && shape.finishes_in_place();
  const double steps = packs ? 0 : plan.warp_tile.m / 16.0 * ceil_div(plan.warp_tile.n, step_columns(plan));
  const double weight = 1 + shape.terms + (shape.activation == Activation::none ? 0 : 1);
  const double store_rate = c.store_rate * (shape.d_aligned ? 1 : 0.4) * (shape.d_row_major ? 1 : 0.6);
  const double epilogue = c.tile + steps * c.step * weight + tile.m * tile.n * bytes(shape.d_type) / store_rate;
  const bool hidden = plan.schedule == Schedule::pingpong || (packs && results_can_wait(plan));
  const double between = hidden ? overlapped(mainloop, epilogue) + (plan.schedule == Schedule::pingpong ? 0 : c.tile)
                                : mainloop + epilogue;
  const double computing = (rounds - 1) * between + mainloop;

  const auto matrices = [&](bool batched) { return static_cast<double>(batched ? shape.batches : 1); };
  const auto m = static_cast<double>(shape.m);
  const auto n = static_cast<double>(shape.n);
  const double results = m * n * matrices(true);
  const double traffic = (m * matrices(shape.a_batched) + n * matrices(shape.b_batched)) *
                             static_cast<double>(shape.k) * bits(plan.a.type) / 8 +
                         results * bytes(shape.d_type);
  const double memory = traffic / (gpu.memory_gb_per_s * 1e3 * c.memory_efficiency);

  const double sums_bytes = tile.m * tile.n * bytes(plan.accumulator);
  double reducing = 0;
  if (strategy.reduction == Reduction::cluster) reducing = rounds * (c.cluster_sum + sums_bytes / c.cluster_rate);
  if (strategy.reduction == Reduction::serial || streams)
    reducing = (streams ? max(1 / rounds, 1.0) : rounds * (strategy.slices - 1)) *
               (c.handover + 2 * sums_bytes / c.partial_rate);
  if (tiling.reduced_slices > 0)
    reducing +=
        c.second_kernel + 2 * results * tiling.reduced_slices * bytes(plan.accumulator) / (c.partial_rate * gpu.sms);
  return c.launch + (tiling.blocks_in_cluster > 1 ? c.cluster_launch : 0) + overlapped(computing, memory) + epilogue +
         reducing;
}

// Of a pass that reads and writes `bytes`.
constexpr double estimate_repack_us(double bytes, const Gpu& gpu, const CostConstants& c = {}) {
  return c.second_kernel + 2 * bytes / (gpu.memory_gb_per_s * 1e3 * c.memory_efficiency);
}

} // namespace gemm::detail
