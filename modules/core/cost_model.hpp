// The time that a launch should take. It ranks the ways to run a product, so it need only be right about differences.
#pragma once

#include "tiling.hpp"

namespace gemm::detail {

// Fitted on an H100 to `gemm-bench --all-kernels`. Times are in microseconds, and rates in bytes a microsecond.
// A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 3.69e6; // of f16, by the tensor cores
  double shared_read_rate = 201e3;
  double shared_write_rate = 1.23e6;
  double sm_load_rate = 126e3; // from L2
  double l2_rate = 105e3;
  double shared_b = 0.55;
  double load_latency = 1.06;
  double stage = 0.00571;
  double past_edge = 0.265;
  double narrow_boxes = 0.593;
  double promoting = 1.13;
  double copying = 2.3;
  double one_warpgroup = 0.992;
  // Work draws power, which lowers the clock: each of these rates adds its time
  double powered_multiply_adds = 160e6;
  double powered_shared_rate = 9.83e6;
  double powered_l2_rate = 2.91e6;
  double powered_memory = 0.145;
  // Memory
  double memory_efficiency = 0.965;
  double short_lines = 1.05;
  double rereads = 0.501;
  double stream_misses = 0.324;
  double head_start = 0.21;
  // The epilogue
  double tile = 0.656;
  double tile_rate = 177e3;
  double store_rate = 61.1e3;
  double unaligned_stores = 2.96;
  double transposed_stores = 1.49;
  double step = 0.724;         // of the long way
  double term = 1e-5;       // for each result, on the short way
  double activation = 4.54e-5; // likewise
  // Reductions
  double cluster_sum = 0.0652;
  double cluster_rate = 48.6e3;
  double warp_rate = 12.9e3;
  double handover = 1.04;
  double partial_rate = 53.4e3;
  double second_kernel = 1.31;
  double slice_rate = 22.3e3;
  double slice = 0.0259;
  // Launches
  double launch = 0.155;
  double first_stage_rate = 62.9e3;
  double late_start = 0.316; // of blocks that do not fit beside the previous kernel's
  double barely_late = 1;
  double shared_sm = 0.604;
  double cluster_launch = 0.303;
  double large_cluster = 0.965;
  double overlap = 0.136;
  double memory_overlap = 0.151;
};

class Estimate {
public:
  constexpr Estimate(const Plan& plan, const Strategy& strategy, const Shape& shape, const Tiling& tiling,
                     const Gpu& gpu, const CostConstants& constants = {})
      : plan_(plan), strategy_(strategy), shape_(shape), tiling_(tiling), gpu_(gpu), c_(constants) {}

  [[nodiscard]] constexpr double us() const {
    const double mainloop = k_tiles_ * k_tile_us();
    const bool pingpong = plan_.schedule == Schedule::pingpong;
    const double stores = store_us();
    const double arithmetic = arithmetic_us();
    const double between = pingpong                               ? overlapped(mainloop, arithmetic + stores)
                           : in_place_ && results_can_wait(plan_) ? overlapped(mainloop, stores) + arithmetic
                                                                  : mainloop + arithmetic + stores;
    const double computing = max(rounds_ - 1, 0.0) * between + min(rounds_, 1.0) * mainloop;
    const double memory = memory_us();
    const double running = overlapped(computing + power_us() + c_.powered_memory * memory, memory, c_.memory_overlap);
    return launch_us() + running * (cluster_blocks(strategy_.cluster) > 2 ? c_.large_cluster : 1) + arithmetic +
           stores + reduction_us();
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
  bool in_place_ = wgmma_ && shape_.finishes_in_place();
  double tiles_ = 1.0 * tiling_.rows * tiling_.columns * static_cast<double>(shape_.batches);
  double rounds_ = streams_
                       ? tiles_ / work_.workers
                       : ceil_div(work_.items, min(work_.workers, max(tiling_.resident_workers, strategy_.slices)));
  double k_tiles_ = ceil_div(work_.k_tiles.value, strategy_.slices);
  int blocks_ = min(tiling_.blocks, tiling_.resident_workers* cluster_blocks(strategy_.cluster)); // at a time
  double results_ = static_cast<double>(shape_.m) * static_cast<double>(shape_.n) * static_cast<double>(shape_.batches);

  // Bytes that one block moves for a k-tile.
  double line_ = k_bytes(plan_, tile_.k);
  double rows_ = loaded(shape_.m, tile_.m, shape_.a_k_major);
  TileLayout b_ = tile_layout(plan_, Side::b, shape_.b_k_major);
  double columns_ = shape_.b_k_major ? min(shape_.n, tile_.n) : b_.line_bytes * 8 / b_.element_bits;
  double into_sm_ = (rows_ + columns_) * line_;
  double from_l2_ =
      (rows_ / strategy_.cluster.n + columns_ / strategy_.cluster.m * (tiling_.rows > 1 ? c_.shared_b : 1)) * line_;
  double from_shared_ = wgmma_ ? tile_.m / 64.0 * (64 + tile_.n) * line_ : 0;
  // The share of the blocks that must wait for an SM until the previous kernel has ended.
  double late_ = 2 * blocks_ <= gpu_.sms ? 0
                                         : min(c_.barely_late + 2.0 - 1.0 * gpu_.sms / blocks_, 1.0) *
                                               (plan_.blocks_per_sm > 1 ? c_.shared_sm : 1);

  [[nodiscard]] static constexpr double loaded(Index extent, int tile, bool k_major) {
    return static_cast<double>(k_major ? min(extent, tile) : tile);
  }

  // The larger of two times that overlap, and more when they are close, since the overlap is never perfect.
  [[nodiscard]] static constexpr double overlapped(double a, double b, double loss) {
    const double ratio = min(a, b) / max(max(a, b), 1e-9);
    return max(a, b) * (1 + loss * ratio * ratio * ratio);
  }
  [[nodiscard]] constexpr double overlapped(double a, double b) const { return overlapped(a, b, c_.overlap); }

  // Multiply-adds relative to f16 on wgmma.
  [[nodiscard]] constexpr double relative_rate() const {
    const double by_width = 16.0 / bits(plan_.a.type);
    if (wgmma_) return by_width / (plan_.loader == Loader::tma ? 1 : c_.copying) / (promotes(plan_) ? c_.promoting : 1);
    const double reuse = min(1.0, 0.5 + plan_.accumulator_registers / 256.0);
    if (plan_.math == Math::simt || bits(plan_.a.type) >= 64) return reuse / (is_complex(plan_.a.type) ? 64 : 16);
    return 0.55 * by_width * reuse;
  }

  [[nodiscard]] constexpr double k_tile_us() const {
    const double multiplying = tile_.m * tile_.n * tile_.k / (c_.multiply_adds * relative_rate());
    const double shared = from_shared_ / c_.shared_read_rate + into_sm_ / c_.shared_write_rate;
    const double narrow = wgmma_ ? (128.0 / b_.row_bytes - 1) * columns_ * line_ : 0;
    const auto past = [&](Index extent, double loaded, int tile, int cluster) {
      return min(loaded, max(0.0, static_cast<double>(round_up(extent, tile * cluster) - extent) - (tile - loaded)));
    };
    const double past_edge = max(past(shape_.m, rows_, tile_.m, strategy_.cluster.m),
                                 past(shape_.n, columns_, tile_.n, strategy_.cluster.n)) *
                             line_;
    const double loading =
        overlapped((into_sm_ + c_.past_edge * past_edge + c_.narrow_boxes * narrow) / c_.sm_load_rate,
                   blocks_ * from_l2_ / (c_.l2_rate * gpu_.sms));
    return overlapped(ceil_div(blocks_, gpu_.sms) * max(multiplying, shared) *
                          (plan_.schedule == Schedule::pingpong ? c_.one_warpgroup : 1),
                      max(loading, c_.load_latency / (plan_.stages - 1))) +
           c_.stage;
  }

  // Idle SMs and the zeros past an edge draw little, so that the others run at a higher clock.
  [[nodiscard]] constexpr double power_us() const {
    const double k_tiles = tiles_ * cluster_blocks(strategy_.cluster) * work_.k_tiles.value;
    return (results_ * static_cast<double>(shape_.k) * bits(plan_.a.type) / 16 / c_.powered_multiply_adds +
            k_tiles * (from_shared_ / c_.powered_shared_rate + from_l2_ / c_.powered_l2_rate)) /
           gpu_.sms;
  }

  [[nodiscard]] constexpr double memory_us() const {
    // Stream-K's workers are at different K, so L2 must keep what one reads until another does.
    const double scattered = streams_ ? c_.stream_misses * (1 - work_.items / tiles_) : 0;
    const auto read = [&](Index extent, bool batched, int readers, bool k_major, double across) {
      const double matrix = static_cast<double>(extent) * static_cast<double>(shape_.k) * bits(plan_.a.type) / 8;
      const double all = matrix * static_cast<double>(batched ? shape_.batches : 1);
      const bool short_lines = (k_major ? line_ : across * bits(plan_.a.type) / 8) < 256;
      return all * (1 + c_.rereads * (1 - 1.0 / readers) + scattered * (readers - 1) * min(all / 50e6, 1.0)) *
             (short_lines ? c_.short_lines : 1);
    };
    const double reads = read(shape_.m, shape_.a_batched, tiling_.columns, shape_.a_k_major, rows_) +
                         read(shape_.n, shape_.b_batched, tiling_.rows, shape_.b_k_major, columns_);
    const double prefetched =
        c_.head_start * min(reads, (1 - late_) * blocks_ * plan_.stages * max(rows_, columns_) * line_);
    return (reads - prefetched + results_ * bytes(shape_.d_type)) / (gpu_.memory_gb_per_s * 1e3 * c_.memory_efficiency);
  }

  [[nodiscard]] constexpr double arithmetic_us() const {
    const bool activates = shape_.activation != Activation::none;
    if (tiling_.reduced_slices > 0) return c_.tile;
    const int warpgroups = plan_.schedule == Schedule::pingpong ? 1 : 2;
    if (in_place_)
      return c_.tile + 2.0 * tile_.m * tile_.n / warpgroups / c_.tile_rate +
             2.0 * tile_.m * tile_.n / warpgroups * (shape_.terms * c_.term + (activates ? c_.activation : 0));
    const double steps = plan_.warp_tile.m / 16.0 * ceil_div(plan_.warp_tile.n, step_columns(plan_));
    return c_.tile + steps * c_.step * (1 + shape_.terms + (activates ? 1 : 0));
  }

  [[nodiscard]] constexpr double store_us() const {
    if (tiling_.reduced_slices > 0) return 0;
    return static_cast<double>(min(tile_.m, shape_.m) * min(tile_.n, shape_.n)) * bytes(shape_.d_type) / c_.store_rate *
           (shape_.d_aligned ? 1 : c_.unaligned_stores) * (shape_.d_row_major ? 1 : c_.transposed_stores);
  }

  [[nodiscard]] constexpr double reduction_us() const {
    const double sums = tile_.m * tile_.n * bytes(plan_.accumulator);
    const double handover = c_.handover + 2 * sums / c_.partial_rate;
    double us = 0;
    if (strategy_.reduction == Reduction::cluster)
      us = rounds_ * (sums / c_.cluster_rate +
                      (strategy_.slices - 1) * (c_.cluster_sum + sums * plan_.warp_tile.m / tile_.m / c_.warp_rate));
    if (strategy_.reduction == Reduction::serial) us = rounds_ * (strategy_.slices - 1) * handover;
    if (streams_) us = max(1 / rounds_, 1.0) * handover;
    if (tiling_.reduced_slices == 0) return us;
    return us + c_.second_kernel + tiling_.reduced_slices * c_.slice +
           2 * results_ * tiling_.reduced_slices * bytes(plan_.accumulator) / (c_.slice_rate * gpu_.sms);
  }

  [[nodiscard]] constexpr double launch_us() const {
    return c_.launch + c_.late_start * late_ + into_sm_ / c_.first_stage_rate +
           (tiling_.blocks_in_cluster > 1 ? c_.cluster_launch : 0);
  }
};

// Of a pass that reads and writes `bytes`.
constexpr double estimate_repack_us(double bytes, const Gpu& gpu, const CostConstants& c = {}) {
  return c.second_kernel + 2 * bytes / (gpu.memory_gb_per_s * 1e3 * c.memory_efficiency);
}

} // namespace gemm::detail
