// The time that a launch should take. It ranks the ways to run a product, so it need only be right about differences.
#pragma once

#include "../kernel_set.hpp"
#include "../tiling.hpp"
#include "cost_constants.hpp"

namespace gemm::detail {

class Estimate {
public:
  constexpr Estimate(const KernelSet& set, const Shape& shape, const Tiling& tiling, const Gpu& gpu,
                     const CostConstants& constants = {})
      : set_(set), plan_(set.build.plan), shape_(shape), tiling_(tiling), gpu_(gpu), c_(constants) {}

  [[nodiscard]] constexpr double us() const {
    const double mainloop = k_tiles_ * k_tile_us();
    const double stores = store_us() * (c_.lone_stores + 1.0 * blocks_ / gpu_.sms) / (c_.lone_stores + 1);
    const double arithmetic = arithmetic_us();
    const double between = pingpong_ ? overlapped(mainloop, arithmetic + stores)
                           : in_place_ && shape_.d_aligned && leading_k_tiles(plan_) > 0
                               ? overlapped(mainloop, stores) + arithmetic
                               : mainloop + arithmetic + stores;
    const double computing = max(rounds_ - 1, 0.0) * (between + (shape_.d_row_major ? 0 : c_.transposed_tile)) +
                             min(rounds_, 1.0) * mainloop;
    const double memory = memory_us();
    const double all_k_tiles = tiles_ * cluster_blocks(tiling_.cluster) * work_.k_tiles;
    const double throttling =
        all_k_tiles / gpu_.sms * (from_l2_ / c_.powered_l2_rate + c_.powered_reads * reading_us()) +
        c_.powered_memory * memory;
    const double running = overlapped(computing + throttling, memory, c_.memory_overlap);
    return launch_us() + running + arithmetic + stores + reduction_us();
  }

private:
  const KernelSet& set_;
  const Plan& plan_;
  const Shape& shape_;
  const Tiling& tiling_;
  const Gpu& gpu_;
  CostConstants c_;

  const Deal& work_ = tiling_.deal;
  Tile tile_ = plan_.tile;
  bool streams_ = work_.split == Split::stream_k;
  bool wgmma_ = plan_.math == Math::wgmma;
  bool pingpong_ = plan_.schedule == Schedule::pingpong;
  bool in_place_ = set_.kernels.list[set_.kernels.pick(set_.build, shape_, tiling_)].epilogue !=
                   index_of<GeneralEpilogue>(Epilogues{});
  double tiles_ = 1.0 * tiling_.rows * tiling_.columns * static_cast<double>(shape_.batches);
  double rounds_ = streams_ ? tiles_ / work_.workers
                            : ceil_div(work_.items, min(work_.workers, max(tiling_.resident_workers, work_.slices)));
  double k_tiles_ = ceil_div(work_.k_tiles, work_.slices);
  int blocks_ = min(tiling_.blocks, cluster_blocks(tiling_.cluster) * tiling_.resident_workers); // at a time
  double results_ = static_cast<double>(shape_.m) * static_cast<double>(shape_.n) * static_cast<double>(shape_.batches);

  // What one block loads for a k-tile: rows and columns, then bytes.
  TileLayout b_ = tile_layout(plan_, Side::b, shape_.b_k_major);
  int width_ = tiling_.gates ? tile_.n : tiling_.tile_columns;
  int rows_ = loaded_extent(tile_layout(plan_, Side::a, shape_.a_k_major), min(shape_.m, tile_.m));
  int columns_ = loaded_extent(b_, min(shape_.n, width_));
  double line_ = k_bytes(plan_, tile_.k);
  double into_sm_ = (rows_ + columns_) * line_;
  Neighbours neighbours_{plan_, tiling_};
  double from_l2_ =
      line_ * (rows_ * requests(tiling_.cluster.n, neighbours_.columns, shape_.a_splits_lines) +
               columns_ * requests(tiling_.cluster.m, neighbours_.rows,
                                   shape_.b_splits_lines || (!shape_.b_k_major && k_bytes(plan_, tile_.n) % 128 != 0)));

  // That reach L2 for a line of a tile. Neighbours' requests merge only if they are at the same K, and no multicasts.
  [[nodiscard]] constexpr double requests(int senders, double sharing, bool splits_lines) const {
    const double in_step = streams_ ? work_.items / tiles_ : work_.slices == 1 || work_.tiles_first ? 1 : 0;
    const double own = senders > 1
                           ? c_.multicast / senders
                           : 1 - in_step * (1 - 1 / sharing) / (1 + c_.unmerged + c_.drift * rounds_ * k_tiles_);
    return own * (splits_lines ? c_.split_lines : 1) * (tiling_.reduced_slices > 0 ? c_.slice_requests : 1);
  }

  // The larger of two times that overlap, and more when they are close, since the overlap is never perfect.
  static constexpr double overlapped(double a, double b, double excess) {
    const double ratio = min(a, b) / max(max(a, b), 1e-9);
    return max(a, b) * (1 + excess * ratio * ratio * ratio);
  }
  [[nodiscard]] constexpr double overlapped(double a, double b) const { return overlapped(a, b, c_.overlap); }

  // Exact at powers of two, and straight between them.
  static constexpr double rough_log2(int value) {
    const int whole = static_cast<int>(std::bit_width(static_cast<unsigned>(value))) - 1;
    return whole - 1 + 1.0 * value / (1 << whole);
  }

  // Multiply-adds relative to f16 on wgmma.
  [[nodiscard]] constexpr double relative_rate() const {
    const double by_width = 16.0 / bits(plan_.a.type);
    if (wgmma_) return by_width / (plan_.loader == Loader::tma ? 1 : c_.copying) / (promotes(plan_) ? c_.promoting : 1);
    const double reuse = min(1.0, 0.5 + plan_.accumulator_registers / 256.0);
    if (plan_.math == Math::simt || bits(plan_.a.type) >= 64) return reuse / (is_complex(plan_.a.type) ? 64 : 16);
    return 0.55 * by_width * reuse;
  }

  // Of a k-tile, by wgmma from shared memory.
  [[nodiscard]] constexpr double reading_us() const {
    return wgmma_ ? tile_.m / 64.0 * (64 + tile_.n) * line_ / c_.shared_read_rate : 0;
  }

  [[nodiscard]] constexpr double k_tile_us() const {
    const double multiplying = tile_.m * tile_.n * tile_.k / (c_.multiply_adds * relative_rate());
    const double slow_lines = wgmma_ ? c_.narrow_boxes * (128.0 / b_.row_bytes - 1) * columns_ : 0;
    const int blocks = cluster_blocks(tiling_.cluster);
    const double sm_rate = (blocks > 2   ? c_.wide_multicast_rate
                            : blocks > 1 ? c_.multicast_rate
                                         : c_.sm_load_rate) /
                           (1 + c_.crowding * rough_log2(min(tiling_.rows, tiling_.columns)));
    const double loading =
        overlapped((into_sm_ + slow_lines * line_) / sm_rate, blocks_ * from_l2_ / (c_.l2_rate * gpu_.sms));
    return overlapped(
        ceil_div(blocks_, gpu_.sms) * max(multiplying, reading_us()),
        max(loading, c_.load_latency / (packs_stages(set_.build) ? min(plan_.shared.staging_offset / into_sm_, 16.0) - 1
                                                                 : plan_.stages - 1)));
  }

  [[nodiscard]] constexpr double operand_bytes(Index extent) const {
    return static_cast<double>(extent) * static_cast<double>(shape_.k) * bits(plan_.a.type) / 8;
  }

  [[nodiscard]] constexpr double memory_us() const {
    constexpr double l2_bytes = 50e6;
    // Stream-K's workers are at different K, so L2 must keep what one reads until another does.
    const double scattered = streams_ ? c_.stream_misses * (1 - work_.items / tiles_) : 0;
    const auto read = [&](Index extent, bool batched, int readers, bool k_major, int across) {
      const double all = operand_bytes(extent) * static_cast<double>(batched ? shape_.batches : 1);
      const double again = c_.rereads * (1 - 1.0 / readers) + scattered * (readers - 1) * min(all / l2_bytes, 1.0);
      return all * (1 + again) * (k_bytes(plan_, k_major ? tile_.k : across) < 256 ? c_.short_lines : 1);
    };
    // Once even the smaller operand outgrows L2, each band of rounds reads the other again.
    const auto [a, b] = std::pair(operand_bytes(shape_.m), operand_bytes(shape_.n));
    const auto batches = static_cast<double>(shape_.batches);
    const int waves = static_cast<int>(min(max(rounds_ / batches, 1.0), 1e6) * 16);
    const double evicted = c_.evictions * (rough_log2(waves) - 4) * (a + b) * batches * min(min(a, b) / l2_bytes, 1.0);
    const double moved = evicted + read(shape_.m, shape_.a_batched, tiling_.columns, shape_.a_k_major, rows_) +
                         read(shape_.n, shape_.b_batched, tiling_.rows, shape_.b_k_major, columns_) +
                         results_ * bytes(shape_.d_type);
    const double idle = max(1 - 1.0 * blocks_ / gpu_.sms, 0.0);
    return moved / (gpu_.memory_gb_per_s * 1e3 * c_.memory_efficiency) * (1 + c_.idle_sms * idle);
  }

  [[nodiscard]] constexpr double arithmetic_us() const {
    const bool activates = shape_.activation != Activation::none;
    if (tiling_.reduced_slices > 0) return c_.tile;
    const double each =
        (shape_.terms * c_.term + (activates ? c_.activation : 0)) * (pingpong_ ? 2 : 1); // by one warpgroup
    if (in_place_) return c_.tile + tile_.m * tile_.n * (c_.result + each);
    const double steps = plan_.warp_tile.m / 16.0 * ceil_div(plan_.warp_tile.n, 32);
    return c_.tile + steps * c_.step * (1 + shape_.terms + (activates ? 1 : 0));
  }

  [[nodiscard]] constexpr double store_us() const {
    const auto stored = static_cast<double>(min(tile_.m, shape_.m) * min(width_, shape_.n));
    if (tiling_.reduced_slices > 0) return stored * bytes(plan_.accumulator) / c_.slice_store_rate;
    return stored * bytes(shape_.d_type) / c_.store_rate * (shape_.d_aligned ? 1 : c_.unaligned_stores) *
               (shape_.d_row_major ? 1 : c_.transposed_stores) +
           (width_ < tile_.n                            ? c_.irregular
            : tile_.n * bytes(shape_.d_type) % 128 != 0 ? c_.partial_piece
                                                        : 0);
  }

  [[nodiscard]] constexpr double reduction_us() const {
    const double sums = tile_.m * tile_.n * bytes(plan_.accumulator);
    const double handover = c_.handover + 2 * sums / c_.partial_rate;
    const double from_each_block = c_.cluster_sum + sums * plan_.warp_tile.m / tile_.m / c_.warp_rate;
    double us = 0;
    if (work_.split == Split::cluster)
      us = rounds_ * (sums / c_.cluster_rate + (work_.slices - 1) * from_each_block) + (rounds_ - 1) * c_.next_block;
    if (work_.split == Split::serial) us = rounds_ * (work_.slices - 1) * handover;
    if (streams_) us = (rounds_ > 1 ? c_.stream_handovers : 1 / rounds_) * handover;
    if (tiling_.reduced_slices == 0) return us;
    const double each_slice = c_.slice + 2 * results_ * bytes(plan_.accumulator) / (c_.slice_rate * gpu_.sms);
    return us + c_.second_kernel + tiling_.reduced_slices * each_slice;
  }

  [[nodiscard]] constexpr double launch_us() const {
    const bool in_cluster = tiling_.blocks_in_cluster > 1;
    const double first_stage = c_.launch + into_sm_ / c_.first_stage_rate;
    if (tiling_.reduced_slices > 0) return first_stage + (plan_.blocks_per_sm > 1 ? 0 : c_.whole_sm);
    const double late = max(2 - 1.0 * gpu_.sms / blocks_, 0.0);
    return first_stage + late * (in_cluster ? c_.late_cluster : c_.late_start) + (in_cluster ? c_.cluster_exit : 0);
  }
};

// Of a pass that reads and writes `bytes`.
constexpr double repack_us(double bytes, const Gpu& gpu, const CostConstants& c = {}) {
  return c.second_kernel + 2 * bytes / (gpu.memory_gb_per_s * 1e3 * c.memory_efficiency);
}

constexpr double rough_us(const Plan& plan, const Shape& shape, const Gpu& gpu, bool may_split, bool repacks_a,
                          bool repacks_b) {
  constexpr CostConstants c;
  const auto [m, n, k] = std::array{static_cast<int>(shape.m), static_cast<int>(shape.n), static_cast<int>(shape.k)};
  const double tiles = 1.0 * ceil_div(m, plan.tile.m) * ceil_div(n, plan.tile.n) * static_cast<double>(shape.batches);
  const double size = bits(plan.a.type) / 8.0;
  const double multiplying =
      plan.tile.m * plan.tile.n * size / 2 / c.multiply_adds * (plan.loader == Loader::tma ? 1 : 1.7);
  const double loading = (min(m, plan.tile.m) + min(n, plan.tile.n)) * size / 1e5;
  const double tile = k * (max(multiplying, loading) + 0.2 * loading);
  const double waves = tiles / gpu.sms;
  double us = std::ceil(waves) * tile;
  if (may_split) us = min(us, waves * tile + 1 + plan.tile.m * plan.tile.n * 1e-4);
  return us + ((repacks_a ? m : 0.0) + (repacks_b ? n : 0.0)) * k * size * static_cast<double>(shape.batches) / 1.5e6;
}

} // namespace gemm::detail
