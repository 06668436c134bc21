// The time that a launch should take after somebody else's kernel. It ranks the ways to run a product, so it need only
// be right about differences.
#pragma once

#include "../kernel_set.hpp"
#include "block_scale_costs.hpp"
#include "multistage_model.hpp"

namespace gemm::detail {

// What the model needs to know of a kernel, whatever the product.
struct KernelFigures {
  double line_bytes;    // of a k-tile
  double element_bytes; // of the operands
  double multiply_adds; // of a k-tile, as so many of f16 on wgmma
  double read_bytes;    // by wgmma from shared memory, for a k-tile
  double tile_elements;
  double accumulator_bytes;
  int mn_major_step[2]; // TMA loads an MN-major A or B in whole atoms of so many rows or columns
  int lead;
  bool promotes;
  bool packs;
  double scaling_us; // that block scales add to a k-tile

  constexpr explicit KernelFigures(const Build& build)
      : line_bytes(k_bytes(build.plan, build.plan.tile.k)), element_bytes(bits(build.plan.a.type) / 8.0),
        multiply_adds(1.0 * build.plan.tile.m * build.plan.tile.n * build.plan.tile.k / relative_rate(build.plan)),
        read_bytes(build.plan.math != Math::wgmma
                       ? 0
                       : build.plan.tile.m / 64.0 * line_bytes *
                             (64.0 * build.plan.tile.n / build.plan.warp_tile.n * (in_halves(build.plan) ? 2 : 1) +
                              build.plan.tile.n)),
        tile_elements(build.plan.tile.m * build.plan.tile.n),
        accumulator_bytes(tile_elements * bytes(build.plan.accumulator)),
        mn_major_step{atom_elements(build.plan, Side::a), atom_elements(build.plan, Side::b)},
        lead(leading_k_tiles(build.plan)), promotes(detail::promotes(build.plan)), packs(packs_stages(build)),
        scaling_us(block_scales_us(build.plan)) {}

private:
  static constexpr int atom_elements(const Plan& plan, Side side) {
    return plan.loader == Loader::tma ? tile_layout(plan, side, false).row_elements() : 1;
  }

  static constexpr double relative_rate(const Plan& plan) {
    const double by_width = 16.0 / bits(plan.a.type);
    if (plan.split_precision)
      return by_width / (is_complex(plan.a.type) ? 6 : 3) * (plan.instruction.n < 128 ? 0.56 : 0.72);
    if (plan.math == Math::wgmma) return by_width * (plan.loader == Loader::tma ? 1 : 0.6);
    const double reuse = min(1.0, 0.5 + plan.accumulator_registers / 256.0);
    if (plan.math == Math::simt || bits(plan.a.type) >= 64) return reuse / (is_complex(plan.a.type) ? 64 : 16);
    return 0.55 * by_width * reuse;
  }
};

// A kernel on a product, before a cluster and a split of K are chosen.
class CostModel {
public:
  constexpr CostModel(const KernelSet& set, const KernelFigures& figures, const ProductFigures& product,
                      const CostConstants& constants = fitted_costs)
      : set_(set), plan_(set.build.plan), f_(figures), p_(product), shape_(product.shape), gpu_(product.gpu),
        c_(constants) {}

  // The launch's time.
  [[nodiscard]] constexpr double us(const Tiling& tiling) const {
    const Deal& deal = tiling.deal;
    if (MultistageModel::covers(plan_)) return MultistageModel(plan_, p_, c_).us(deal.slices, deal.split);
    const Run run = run_of(tiling);
    const double k_tile = k_tile_us(tiling, run);
    const double mainloop = run.k_tiles * k_tile;
    const double stores = store_us(tiling, run) * (c_.lone_stores + run.busy) / (c_.lone_stores + 1);
    const double arithmetic = arithmetic_us(tiling);
    const double hidden = min(arithmetic + stores, f_.lead * k_tile * c_.stagger);
    const double between = pingpong_ ? overlapped(mainloop, arithmetic + stores, c_.epilogue_overlap)
                                     : mainloop + arithmetic + stores - hidden;
    const double computing = max(run.waves - 1, 0.0) * (between + (shape_.d_row_major ? 0 : c_.transposed_tile)) +
                             min(run.waves, 1.0) * mainloop;
    const double memory = memory_us(tiling, run);
    const double all_k_tiles = 1.0 * deal.tiles * cluster_blocks(tiling.cluster) * deal.k_tiles * p_.per_sm;
    const double throttling =
        all_k_tiles * (run.from_l2 / c_.powered_l2_rate + c_.powered_reads * reading_us_) + c_.powered_memory * memory;
    const double tail = c_.last_k_tile * multiplying_us_ + arithmetic + stores - c_.last_stagger * hidden;
    return launch_us(tiling, run) + overlapped(computing + throttling, memory, c_.memory_overlap) + tail +
           reduction_us(tiling, run);
  }

  // A quick idea of the least time of any strategy, from the same terms but without L2 and clusters.
  [[nodiscard]] constexpr double rough_us(bool may_split) const {
    if (MultistageModel::covers(plan_)) return MultistageModel(plan_, p_, c_).least_us(may_split);
    const int sms = gpu_.sms * (plan_.math == Math::wgmma ? 1 : plan_.blocks_per_sm);
    const int rows = ceil_div(static_cast<int>(shape_.m), plan_.tile.m);
    const int columns = ceil_div(static_cast<int>(shape_.n), plan_.tile.n);
    const double tiles = 1.0 * rows * columns * p_.batches;
    const int columns_loaded = loaded(1, plan_.tile.n);
    const double into_sm = (rows_ + columns_loaded) * f_.line_bytes;
    const double k_tile =
        overlapped(multiplying_us_,
                   max((into_sm + narrow_box_bytes(columns_loaded)) / c_.rough_load_rate, latency_us(into_sm)),
                   c_.overlap) *
        (sms * p_.per_sm);
    const double k_tiles = ceil_div(static_cast<int>(shape_.k), plan_.tile.k);
    const double mainloop = k_tiles * k_tile;
    const double epilogue = c_.tile + f_.tile_elements * (each_result_us_ + p_.outputs * p_.d_bytes / c_.store_rate) +
                            (shape_.only_vectors                                    ? 0
                             : adds_tile() || has_tile_epilogue(set_.build, shape_) ? inputs_us()
                                                                                    : general_us());
    const double tile = pingpong_ ? max(mainloop, epilogue) : mainloop + c_.rough_epilogue * epilogue;
    const double memory = (a_bytes_ + b_bytes_ + p_.results * p_.d_bytes * (p_.outputs + p_.inputs)) * us_per_byte_;
    const double throttling =
        tiles * k_tiles * p_.per_sm * (into_sm / c_.rough_powered_rate + c_.powered_reads * reading_us_);
    const auto total = [&](double computing, double busy) {
      return overlapped(computing + throttling, memory * (1 + c_.idle_sms * (1 - busy)), c_.memory_overlap) + epilogue +
             into_sm / c_.first_stage_rate;
    };
    const double waves = tiles / sms;
    const auto whole_waves = static_cast<double>(static_cast<Index>(waves + 1 - 0.5 / sms));
    double us =
        total((whole_waves - 1) * tile + mainloop, f_.packs && shape_.m <= 64 ? min(2 * waves, 1.0) : min(waves, 1.0));
    if (may_split) {
      const double slices = min(static_cast<double>(static_cast<Index>(1 / waves)), k_tiles / 2);
      const double summing = c_.rough_split + f_.accumulator_bytes / c_.partial_rate;
      if (slices >= 2) us = min(us, total(mainloop / slices, slices * waves) + summing);
      else if (k_tiles >= 16) us = min(us, total(waves * tile * c_.rough_stream, 1) + 2 * summing);
    }
    return us + (needs_reducing_kernel(set_.build, shape_) ? c_.second_kernel + 8 * p_.results * us_per_byte_ : 0);
  }

  // Of a pass that reads and writes `bytes`.
  [[nodiscard]] constexpr double repack_us(double bytes) const { return c_.second_kernel + 2 * bytes * us_per_byte_; }
  [[nodiscard]] constexpr double operand_bytes(int side) const { return side == 0 ? a_bytes_ : b_bytes_; }

private:
  const KernelSet& set_;
  const Plan& plan_;
  const KernelFigures& f_;
  const ProductFigures& p_;
  const Shape& shape_;
  const Gpu& gpu_;
  const CostConstants& c_;

  bool pingpong_ = plan_.schedule == Schedule::pingpong;
  double us_per_byte_ = p_.us_per_byte / c_.memory_efficiency;
  double reading_us_ = f_.read_bytes / c_.shared_read_rate;
  double multiplying_us_ = max(f_.multiply_adds / c_.multiply_adds * (f_.promotes ? c_.promoting : 1) *
                                   (plan_.tile.m > 128 ? c_.tall_tile : 1),
                               reading_us_) +
                           f_.scaling_us;
  double a_bytes_ = p_.a_elements * f_.element_bytes;
  double b_bytes_ = p_.b_elements * f_.element_bytes;
  double each_result_us_ = (max(shape_.terms - shape_.whole_inputs, 0) * c_.term +
                            (shape_.activation != Activation::none ? c_.activation : 0) +
                            (shape_.differentiates ? c_.derivative : 0) + (shape_.tallies() ? c_.tally : 0)) *
                           (pingpong_ ? c_.lone_warpgroup : 1);
  int rows_ = loaded(0, plan_.tile.m);

  // What a Tiling adds to those.
  struct Run {
    double waves;
    double k_tiles; // of a job
    int blocks;     // at a time
    double busy;    // the share of the SMs that have one
    int width;      // of a tile
    int columns;    // that a block loads
    double into_sm; // bytes, for a k-tile
    double from_l2; // the part of them that L2 must send
  };

  // The rows of A or columns of B that a block loads of a tile.
  [[nodiscard]] constexpr int loaded(int side, int tile) const {
    const auto extent = static_cast<int>(min(side == 0 ? shape_.m : shape_.n, tile));
    const int step = (side == 0 ? shape_.a_k_major : shape_.b_k_major) ? 1 : f_.mn_major_step[side];
    return (extent + step - 1) & -step;
  }

  [[nodiscard]] constexpr Run run_of(const Tiling& tiling) const {
    const Deal& deal = tiling.deal;
    const bool streams = deal.split == Split::stream_k;
    Run run{};
    run.waves = streams ? 1.0 * deal.tiles / deal.workers
                        : ceil_div(deal.items, min(deal.workers, max(tiling.resident_workers, deal.slices)));
    run.k_tiles = ceil_div(deal.k_tiles, deal.slices);
    run.blocks = min(tiling.blocks, cluster_blocks(tiling.cluster) * tiling.resident_workers);
    run.busy = run.blocks * p_.per_sm;
    run.width = tiling.gates ? plan_.tile.n : tiling.tile_columns;
    run.columns = loaded(1, run.width);
    run.into_sm = (rows_ + run.columns) * f_.line_bytes;

    // Neighbours' requests for a line merge only if they are at the same K, and are no multicasts.
    const Neighbours neighbours(plan_, tiling);
    const double in_step = streams ? 1 - c_.streamed_apart * (1 - 1.0 * deal.items / deal.tiles)
                           : deal.slices == 1 || deal.tiles_first ? 1
                                                                  : 0;
    const double tile_drift =
        (pingpong_ ? c_.pingpong_drift : c_.tile_drift) * (p_.inputs + p_.outputs > 1 ? c_.tensor_drift : 1);
    const double merging =
        in_step / (1 + c_.unmerged + c_.drift * run.waves * run.k_tiles + tile_drift * max(run.waves - 1, 0.0));
    const auto requests = [&](int senders, double sharing, bool splits_lines) {
      return (senders > 1 ? c_.multicast / senders : 1 - merging * (1 - 1 / sharing)) *
             (splits_lines ? c_.split_lines : 1);
    };
    const bool b_splits = shape_.b_splits_lines || (!shape_.b_k_major && plan_.tile.n % 64 != 0);
    run.from_l2 = f_.line_bytes * (tiling.reduced_slices > 0 ? c_.slice_requests : 1) *
                  (rows_ * requests(tiling.cluster.n, neighbours.columns, shape_.a_splits_lines) +
                   run.columns * requests(tiling.cluster.m, neighbours.rows, b_splits));
    return run;
  }

  // TMA is slower with boxes whose lines are under 128 bytes, as if it moved so many more.
  [[nodiscard]] constexpr double narrow_box_bytes(int columns) const {
    if (shape_.b_k_major || f_.mn_major_step[1] == 1) return 0;
    return c_.narrow_boxes * (64.0 / f_.mn_major_step[1] - 1) * columns * f_.line_bytes;
  }

  // The least time for a k-tile that the loads in flight allow.
  [[nodiscard]] constexpr double latency_us(double into_sm) const {
    const double stages = f_.packs ? max(min(plan_.shared.staging_offset / into_sm, 16.0), plan_.stages) : plan_.stages;
    return c_.load_latency * block_scales_latency(plan_) / (stages - 1);
  }

  [[nodiscard]] constexpr double k_tile_us(const Tiling& tiling, const Run& run) const {
    const int blocks = cluster_blocks(tiling.cluster);
    const double sm_rate = blocks > 2 ? c_.wide_multicast_rate : blocks > 1 ? c_.multicast_rate : c_.sm_load_rate;
    const double crowding = 1 + c_.crowding * rough_log2(min(tiling.rows, tiling.columns));
    const double loading = overlapped((run.into_sm + narrow_box_bytes(run.columns)) * crowding / sm_rate,
                                      run.busy * run.from_l2 / c_.l2_rate, c_.overlap);
    const double waiting = latency_us(run.into_sm) * (blocks > 1 ? c_.multicast_latency : 1);
    const int on_sm = run.blocks <= gpu_.sms ? 1 : ceil_div(run.blocks, gpu_.sms);
    return overlapped(on_sm * multiplying_us_, max(loading, waiting), c_.overlap);
  }

  [[nodiscard]] constexpr double memory_us(const Tiling& tiling, const Run& run) const {
    constexpr double per_l2_byte = 1 / 50e6;
    const Deal& deal = tiling.deal;
    // Stream-K's workers are at different K, so L2 must keep what one reads until another does.
    const double scattered = deal.split == Split::stream_k ? c_.stream_misses * (1 - 1.0 * deal.items / deal.tiles) : 0;
    const auto read = [&](double all, int readers, bool k_major, int across) {
      const double again = c_.rereads * (1 - 1.0 / readers) + scattered * (readers - 1) * min(all * per_l2_byte, 1.0);
      return all * (1 + again + c_.short_lines / (k_major ? f_.line_bytes : across * f_.element_bytes));
    };
    // Once even the smaller operand outgrows L2, each band of waves reads the other again.
    const int waves = static_cast<int>(min(max(run.waves / p_.batches, 1.0), 1e6) * 16);
    const double smaller = static_cast<double>(min(shape_.m, shape_.n) * shape_.k) * f_.element_bytes;
    const double evicted =
        c_.evictions * (rough_log2(waves) - 4) * (a_bytes_ + b_bytes_) * min(smaller * per_l2_byte, 1.0);
    const double moved = evicted + read(a_bytes_, tiling.columns, shape_.a_k_major, rows_) +
                         read(b_bytes_, tiling.rows, shape_.b_k_major, run.columns) +
                         p_.results * p_.d_bytes * (p_.outputs * c_.writes + p_.inputs);
    // A last wave that few SMs work on cannot keep the memory busy either.
    const double filled =
        deal.split == Split::stream_k ? 1 : deal.items / (run.waves * min(deal.workers, tiling.resident_workers));
    return moved * us_per_byte_ * (1 + c_.idle_sms * max(1 - run.busy, 0.0) + c_.ragged_wave * max(1 - filled, 0.0));
  }

  [[nodiscard]] constexpr double arithmetic_us(const Tiling& tiling) const {
    if (tiling.reduced_slices > 0) return c_.tile;
    const int epilogue = set_.kernels.list[set_.kernels.pick(set_.build, shape_, tiling)].epilogue;
    if (epilogue == index_of<PlainEpilogue>(Epilogues{})) return c_.tile;
    if (epilogue != index_of<GeneralEpilogue>(Epilogues{}))
      return c_.tile + c_.register_epilogue + f_.tile_elements * (c_.result + each_result_us_) + inputs_us();
    return c_.tile + general_us();
  }

  [[nodiscard]] constexpr bool adds_tile() const {
    return (shape_.adds_tile && VectorEpilogue::can_add(plan_)) || VectorEpilogue::can_add_to_d(plan_, shape_);
  }

  // A warp waits each time that it has used up what its buffers hold of an input. A tile epilogue loads into half.
  [[nodiscard]] constexpr double inputs_us() const {
    if (VectorEpilogue::can_add_to_d(plan_, shape_)) return 0;
    const double held_bytes = plan_.shared.staging_bytes * (pingpong_ ? 0.5 : 1) * (adds_tile() ? 1 : 0.5);
    return c_.input_subtile * max(f_.tile_elements * p_.d_bytes * p_.inputs / held_bytes - 1, 0.0);
  }

  [[nodiscard]] constexpr double general_us() const {
    const double steps = plan_.warp_tile.m / 16.0 * ceil_div(plan_.warp_tile.n, 32);
    return steps * c_.general_step * (1 + shape_.terms + (shape_.activation != Activation::none ? 1 : 0));
  }

  [[nodiscard]] constexpr double store_us(const Tiling& tiling, const Run& run) const {
    const auto stored = static_cast<double>(min(plan_.tile.m, shape_.m) * min(run.width, shape_.n));
    if (tiling.reduced_slices > 0) return stored * f_.accumulator_bytes / f_.tile_elements / c_.slice_store_rate;
    return stored * p_.outputs * p_.d_bytes / c_.store_rate * (shape_.d_aligned ? 1 : c_.unaligned_stores) *
               (VectorEpilogue::can_add_to_d(plan_, shape_) ? c_.added_stores : 1) *
               (shape_.d_row_major ? 1 : c_.transposed_stores) * (pingpong_ ? c_.pingpong_stores : 1) +
           (run.width < plan_.tile.n                ? c_.narrowed
            : run.width % 64 != 0 && run.width > 32 ? c_.short_subtile
                                                    : 0);
  }

  [[nodiscard]] constexpr double reduction_us(const Tiling& tiling, const Run& run) const {
    const Deal& deal = tiling.deal;
    const double handover = c_.handover + 2 * f_.accumulator_bytes / c_.partial_rate;
    double us = 0;
    if (deal.split == Split::cluster) {
      const double pushed = f_.accumulator_bytes * min(1.0 * rows_ / plan_.tile.m, 1.0);
      const double from_each_block = c_.cluster_slice + f_.accumulator_bytes / warps_on_tile(plan_) / c_.warp_rate;
      us = run.waves * (c_.cluster_sum + pushed / c_.cluster_rate + (deal.slices - 1) * from_each_block) +
           (run.waves - 1) * c_.next_block;
    }
    if (deal.split == Split::serial) us = run.waves * (deal.slices - 1) * handover;
    if (deal.split == Split::stream_k) us = (run.waves > 1 ? c_.stream_handovers : 1 / run.waves) * handover;
    if (tiling.reduced_slices == 0) return us;
    const double each_slice =
        c_.slice + 2 * p_.results * f_.accumulator_bytes / f_.tile_elements * p_.per_sm / c_.slice_rate;
    return us + c_.second_kernel + tiling.reduced_slices * each_slice;
  }

  [[nodiscard]] constexpr double launch_us(const Tiling& tiling, const Run& run) const {
    return c_.launch + run.into_sm / c_.first_stage_rate +
           (cluster_blocks(tiling.cluster) > 1 ? c_.multicast_start : 0) +
           (tiling.reduced_slices > 0 && plan_.blocks_per_sm == 1 ? c_.whole_sm : 0);
  }
};

} // namespace gemm::detail
