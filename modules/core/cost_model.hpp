// The time that a launch should take. It ranks the ways to run a product, so it need only be right about differences.
#pragma once

#include "tiling.hpp"

namespace gemm::detail {

// Fitted on an H100 to `gemm-bench --all-kernels`. Times are in microseconds, and rates in bytes a microsecond.
// A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 3.63e6; // of f16, by the tensor cores
  double promoting = 1.09;       // times slower
  double copying = 2.27;         // times slower, with cp.async for TMA
  double shared_read_rate = 171e3;
  double sm_load_rate = 114e3; // from L2
  double l2_rate = 77.3e3;
  double shared_b = 0.532; // blocks that run side by side share B's tile, and pay only this much of it
  double load_latency = 1.05;
  double past_edge = 0.457;    // extra, for a line that TMA fills with zeros
  double narrow_boxes = 0.648; // extra, for each further box that 128 bytes of a line take
  double large_cluster = 0.952;
  double overlap = 0.132;
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 3.74e6;
  double powered_memory = 0.131;
  // Memory
  double memory_efficiency = 0.996;
  double short_lines = 1.05; // times slower
  double idle_sms = 0.146;
  double rereads = 0.694; // when several workers ask for a line at about the same time
  double stream_misses = 0.415;
  // The epilogue
  double tile = 0.642;
  double result = 8.52e-6; // on the short way, like the next two
  double term = 1.02e-5;
  double activation = 3.01e-5;
  double step = 0.585; // of the long way
  double store_rate = 61.4e3;
  double unaligned_stores = 4.43;
  double transposed_stores = 1.43;
  double partial_piece = 0.176; // which TMA cannot store
  // Reductions
  double cluster_sum = 0.0317;
  double cluster_rate = 51.1e3;
  double warp_rate = 13.8e3; // from another block's shared memory
  double handover = 1.18;
  double partial_rate = 48.6e3;
  double second_kernel = 1.92;
  double slice = 0.0215;
  double slice_store_rate = 68.3e3;
  double slice_rate = 25e3;
  // Launches
  double launch = 0.131;
  double first_stage_rate = 59.8e3;
  double late_start = 0.235; // of blocks that find no idle SM beside the previous kernel's
  double shared_sm = 0.647;  // of that, if they fit on its SMs
  double cluster_launch = 0.319;
};

class Estimate {
public:
  constexpr Estimate(const Plan& plan, const Strategy& strategy, const Shape& shape, const Tiling& tiling,
                     const Gpu& gpu, const CostConstants& constants = {})
      : plan_(plan), strategy_(strategy), shape_(shape), tiling_(tiling), gpu_(gpu), c_(constants) {}

  [[nodiscard]] constexpr double us() const {
    const double mainloop = k_tiles_ * k_tile_us();
    const double stores = store_us();
    const double arithmetic = arithmetic_us();
    const double between = pingpong_                              ? overlapped(mainloop, arithmetic + stores)
                           : in_place_ && results_can_wait(plan_) ? overlapped(mainloop, stores) + arithmetic
                                                                  : mainloop + arithmetic + stores;
    const double computing = max(rounds_ - 1, 0.0) * between + min(rounds_, 1.0) * mainloop;
    const double memory = memory_us();
    const double l2_bytes = tiles_ * cluster_blocks(strategy_.cluster) * work_.k_tiles.value * from_l2_;
    const double throttling = l2_bytes / (c_.powered_l2_rate * gpu_.sms) + c_.powered_memory * memory;
    const double running =
        overlapped(computing + throttling, memory) * (cluster_blocks(strategy_.cluster) > 2 ? c_.large_cluster : 1);
    return launch_us() + running + arithmetic + stores + reduction_us();
  }

private:
  const Plan& plan_;
  const Strategy& strategy_;
  const Shape& shape_;
  const Tiling& tiling_;
  const Gpu& gpu_;
  CostConstants c_;

  const WorkList& work_ = tiling_.work;
  Tile tile_ = plan_.tile;
  bool streams_ = strategy_.reduction == Reduction::stream_k;
  bool wgmma_ = plan_.math == Math::wgmma;
  bool pingpong_ = plan_.schedule == Schedule::pingpong;
  bool in_place_ = wgmma_ && shape_.finishes_in_place();
  double tiles_ = 1.0 * tiling_.rows * tiling_.columns * static_cast<double>(shape_.batches);
  double rounds_ = streams_
                       ? tiles_ / work_.workers
                       : ceil_div(work_.items, min(work_.workers, max(tiling_.resident_workers, strategy_.slices)));
  double k_tiles_ = ceil_div(work_.k_tiles.value, strategy_.slices);
  int blocks_ = min(tiling_.blocks, cluster_blocks(strategy_.cluster) * tiling_.resident_workers); // at a time
  double results_ = static_cast<double>(shape_.m) * static_cast<double>(shape_.n) * static_cast<double>(shape_.batches);

  // What one block loads for a k-tile: rows and columns, then bytes.
  TileLayout b_ = tile_layout(plan_, Side::b, shape_.b_k_major);
  int rows_ = shape_.a_k_major ? static_cast<int>(min(shape_.m, tile_.m)) : tile_.m;
  int columns_ = shape_.b_k_major ? static_cast<int>(min(shape_.n, tile_.n)) : b_.line_bytes * 8 / b_.element_bits;
  double line_ = k_bytes(plan_, tile_.k);
  double into_sm_ = (rows_ + columns_) * line_;
  double from_l2_ = line_ * rows_ / strategy_.cluster.n +
                    line_ * columns_ / strategy_.cluster.m * (tiling_.rows > 1 ? c_.shared_b : 1);

  // The larger of two times that overlap, and more when they are close, since the overlap is never perfect.
  [[nodiscard]] constexpr double overlapped(double a, double b) const {
    const double ratio = min(a, b) / max(max(a, b), 1e-9);
    return max(a, b) * (1 + c_.overlap * ratio * ratio * ratio);
  }

  // Multiply-adds relative to f16 on wgmma.
  [[nodiscard]] constexpr double relative_rate() const {
    const double by_width = 16.0 / bits(plan_.a.type);
    if (wgmma_) return by_width / (plan_.loader == Loader::tma ? 1 : c_.copying) / (promotes(plan_) ? c_.promoting : 1);
    const double reuse = min(1.0, 0.5 + plan_.accumulator_registers / 256.0);
    if (plan_.math == Math::simt || bits(plan_.a.type) >= 64) return reuse / (is_complex(plan_.a.type) ? 64 : 16);
    return 0.55 * by_width * reuse;
  }

  // Of the last tile, which holds up the others.
  static constexpr double lines_past_edge(Index extent, int loaded, int tile, int cluster) {
    const Index beyond = round_up(extent, tile * cluster) - extent - (tile - loaded);
    return static_cast<double>(min(max(beyond, 0), loaded));
  }

  [[nodiscard]] constexpr double k_tile_us() const {
    const double multiplying = tile_.m * tile_.n * tile_.k / (c_.multiply_adds * relative_rate());
    const double reading = wgmma_ ? tile_.m / 64.0 * (64 + tile_.n) * line_ / c_.shared_read_rate : 0;
    const double slow_lines = c_.past_edge * max(lines_past_edge(shape_.m, rows_, tile_.m, strategy_.cluster.m),
                                                 lines_past_edge(shape_.n, columns_, tile_.n, strategy_.cluster.n)) +
                              (wgmma_ ? c_.narrow_boxes * (128.0 / b_.row_bytes - 1) * columns_ : 0);
    const double loading =
        overlapped((into_sm_ + slow_lines * line_) / c_.sm_load_rate, blocks_ * from_l2_ / (c_.l2_rate * gpu_.sms));
    return overlapped(ceil_div(blocks_, gpu_.sms) * max(multiplying, reading),
                      max(loading, c_.load_latency / (plan_.stages - 1)));
  }

  [[nodiscard]] constexpr double memory_us() const {
    // Stream-K's workers are at different K, so L2 must keep what one reads until another does.
    const double scattered = streams_ ? c_.stream_misses * (1 - work_.items / tiles_) : 0;
    const auto read = [&](Index extent, bool batched, int readers, bool k_major, int across) {
      const double matrix = static_cast<double>(extent) * static_cast<double>(shape_.k) * bits(plan_.a.type) / 8;
      const double all = matrix * static_cast<double>(batched ? shape_.batches : 1);
      const double again = c_.rereads * (1 - 1.0 / readers) + scattered * (readers - 1) * min(all / 50e6, 1.0);
      return all * (1 + again) * (k_bytes(plan_, k_major ? tile_.k : across) < 256 ? c_.short_lines : 1);
    };
    const double moved = read(shape_.m, shape_.a_batched, tiling_.columns, shape_.a_k_major, rows_) +
                         read(shape_.n, shape_.b_batched, tiling_.rows, shape_.b_k_major, columns_) +
                         results_ * bytes(shape_.d_type);
    const double idle = max(1 - 1.0 * blocks_ / gpu_.sms, 0.0);
    return moved / (gpu_.memory_gb_per_s * 1e3 * c_.memory_efficiency) * (1 + c_.idle_sms * idle);
  }

  [[nodiscard]] constexpr double arithmetic_us() const {
    const bool activates = shape_.activation != Activation::none;
    if (tiling_.reduced_slices > 0) return c_.tile;
    const double results = tile_.m * tile_.n * (pingpong_ ? 2 : 1); // one warpgroup works at half the pace of two
    if (in_place_) return c_.tile + results * (c_.result + shape_.terms * c_.term + (activates ? c_.activation : 0));
    const double steps = plan_.warp_tile.m / 16.0 * ceil_div(plan_.warp_tile.n, step_columns(plan_));
    return c_.tile + steps * c_.step * (1 + shape_.terms + (activates ? 1 : 0));
  }

  [[nodiscard]] constexpr double store_us() const {
    const auto stored = static_cast<double>(min(tile_.m, shape_.m) * min(tile_.n, shape_.n));
    if (tiling_.reduced_slices > 0) return stored * bytes(plan_.accumulator) / c_.slice_store_rate;
    return stored * bytes(shape_.d_type) / c_.store_rate * (shape_.d_aligned ? 1 : c_.unaligned_stores) *
               (shape_.d_row_major ? 1 : c_.transposed_stores) +
           (tile_.n * bytes(shape_.d_type) % 128 != 0 ? c_.partial_piece : 0);
  }

  [[nodiscard]] constexpr double reduction_us() const {
    const double sums = tile_.m * tile_.n * bytes(plan_.accumulator);
    const double handover = c_.handover + 2 * sums / c_.partial_rate;
    const double from_each_block = c_.cluster_sum + sums * plan_.warp_tile.m / tile_.m / c_.warp_rate;
    double us = 0;
    if (strategy_.reduction == Reduction::cluster)
      us = rounds_ * (sums / c_.cluster_rate + (strategy_.slices - 1) * from_each_block);
    if (strategy_.reduction == Reduction::serial) us = rounds_ * (strategy_.slices - 1) * handover;
    if (streams_) us = max(1 / rounds_, 1.0) * handover;
    if (tiling_.reduced_slices == 0) return us;
    const double each_slice = c_.slice + 2 * results_ * bytes(plan_.accumulator) / (c_.slice_rate * gpu_.sms);
    return us + c_.second_kernel + tiling_.reduced_slices * each_slice;
  }

  [[nodiscard]] constexpr double launch_us() const {
    const double late = 2 * blocks_ <= gpu_.sms || tiling_.reduced_slices > 0 ? 0
                        : plan_.blocks_per_sm > 1                             ? c_.shared_sm
                                                                              : 1;
    return c_.launch + c_.late_start * late + into_sm_ / c_.first_stage_rate +
           (tiling_.blocks_in_cluster > 1 ? c_.cluster_launch : 0);
  }
};

// Of a pass that reads and writes `bytes`.
constexpr double estimate_repack_us(double bytes, const Gpu& gpu, const CostConstants& c = {}) {
  return c.second_kernel + 2 * bytes / (gpu.memory_gb_per_s * 1e3 * c.memory_efficiency);
}

} // namespace gemm::detail
