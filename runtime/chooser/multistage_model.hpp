// The time of a multistage kernel for f32, f64, complex or narrow chunks. Several of its blocks share an SM, so the
// time is that of the SM's instructions, of one block's chain of latencies, or of the memory.
#pragma once

#include "cost_constants.hpp"
#include "product_figures.hpp"

namespace gemm::detail {

// The main model is fitted to products that TMA reads and writes. Others take so many times its estimate.
inline constexpr double awkward_slowdown = 1.25;

class MultistageModel {
public:
  // Hopper's small 16-bit kernels, for operands that TMA cannot load.
  static constexpr bool is_narrow(const Plan& plan) {
    return plan.math == Math::mma && plan.arch == Arch::sm90 && bits(plan.a.type) == 16 && alignment_bytes(plan.a) < 16;
  }

  static constexpr bool covers(const Plan& plan) {
    return plan.math != Math::wgmma && plan.groups == Groups::none && (is_wide(plan) || is_narrow(plan));
  }

  constexpr MultistageModel(const Plan& plan, const ProductFigures& product, const CostConstants& constants)
      : plan_(plan), p_(product), shape_(product.shape), c_(constants) {}

  [[nodiscard]] constexpr double us(int slices, Split split) const {
    const bool streams = split == Split::stream_k;
    const double jobs = tiles_ * slices;
    const double on_sm = streams ? jobs * p_.per_sm : whole(jobs * p_.per_sm);
    const double waves = streams ? jobs / resident_ : whole(jobs / resident_);
    const double k_tiles = ceil_div(k_tiles_, slices);
    const double at_once = max(min(on_sm, resident_ * p_.per_sm), 1.0);
    const double lone = at_once * plan_.threads < 256 ? c_.lone_warps : 1;
    const double working = on_sm * (k_tiles * k_tile_us_ * lone + job_us_);
    const double waiting =
        max(k_tile_us_ * (plan_.threads < 256 ? c_.lone_warps : 1), c_.stage_latency / (plan_.stages - 1));
    const double storing = rows_ * columns_ * p_.d_bytes * (1 + p_.inputs) / c_.block_store_rate *
                           (is_straight_ ? c_.straight_latency : 1);
    const double chain = waves * k_tiles * waiting + max(waves, 1.0) * (c_.job_latency + job_us_ + storing);
    const double computing = overlapped(working, chain, c_.chain_overlap * (1 - 1 / at_once));
    const double from_l2 = on_sm * k_tiles * (rows_ + columns_) * plan_.tile.k * size_ / c_.copied_rate;
    return c_.multistage_launch + overlapped(computing, max(memory_us(), from_l2), c_.copied_overlap) +
           reduction_us(slices, split, waves);
  }

  // Of the splits that the search tries.
  [[nodiscard]] constexpr double least_us(bool may_split) const {
    const double unsplit = us(1, Split::none);
    if (!may_split) return unsplit;
    const auto slices = static_cast<int>(min(resident_ / tiles_, k_tiles_ / 2.0));
    if (slices < 2) return k_tiles_ >= 16 ? min(unsplit, us(1, Split::stream_k)) : unsplit;
    return min(min(unsplit, us(slices, Split::parallel)),
               slices >= 8 ? us(slices / 2, Split::parallel) : us(min(slices, 3), Split::serial));
  }

private:
  const Plan& plan_;
  const ProductFigures& p_;
  const Shape& shape_;
  const CostConstants& c_;

  double size_ = bytes(plan_.a.type);
  double rows_ = static_cast<double>(min(shape_.m, plan_.tile.m));
  double columns_ = static_cast<double>(min(shape_.n, plan_.tile.n));
  double tiles_ = p_.batches * ceil_div(static_cast<int>(shape_.m), plan_.tile.m) *
                  ceil_div(static_cast<int>(shape_.n), plan_.tile.n);
  int k_tiles_ = ceil_div(static_cast<int>(shape_.k), plan_.tile.k);
  double resident_ = resident_workers(plan_, shape_, p_.gpu.sms, 1);
  double k_tile_us_ = multiplying_us() + copying_us(shape_.m, plan_.tile.m, shape_.a_k_major) +
                      copying_us(shape_.n, plan_.tile.n, shape_.b_k_major) + c_.warp_k_tile * plan_.threads / 32;
  bool is_unstaged_ = is_wide(plan_) && shape_.d_type == plan_.accumulator && shape_.activation == Activation::none &&
                      shape_.terms == min(shape_.whole_inputs, 1);
  bool is_straight_ =
      is_unstaged_ && !shape_.d_row_major && shape_.m >= plan_.warp_tile.m && shape_.n >= plan_.warp_tile.n;
  double job_us_ = c_.warp_job * plan_.threads / 32 + storing_us();

  [[nodiscard]] constexpr double multiplying_us() const {
    const Tile& warp = plan_.warp_tile;
    const bool simt = plan_.math == Math::simt;
    const double each = simt ? c_.simt_multiply_add : size_ == 2 ? c_.half_multiply_add : c_.f64_multiply_add;
    return 1.0 * plan_.tile.m * plan_.tile.n * plan_.tile.k *
           (each * (is_complex(plan_.a.type) ? 4 : 1) +
            (simt ? c_.simt_operand : c_.mma_operand) * size_ * (warp.m + warp.n) / (warp.m * warp.n));
  }

  [[nodiscard]] constexpr double copying_us(Index extent, int tile, bool k_major) const {
    const double each = plan_.math != Math::simt ? c_.mma_copy * size_ / alignment_bytes(plan_.a)
                        : k_major                ? c_.transposing_copy
                                                 : c_.simt_copy;
    return tile * plan_.tile.k * each * (extent < tile || shape_.k < plan_.tile.k ? c_.edge_copies : 1);
  }

  [[nodiscard]] constexpr double storing_us() const {
    const double by_columns = size_ > 4 ? c_.wide_column_stores : c_.column_stores;
    const double results = max(rows_, 16.0) * plan_.tile.n *
                           (is_straight_         ? c_.straight_stores
                            : shape_.d_row_major ? 1
                                                 : by_columns);
    return results * (is_unstaged_ ? c_.unstaged_byte * size_ : c_.staged_result) * (1 + shape_.terms);
  }

  [[nodiscard]] constexpr double memory_us() const {
    const auto read = [&](double elements, bool k_major, int across) {
      return elements * (size_ + c_.copied_short_lines / (k_major ? plan_.tile.k : across));
    };
    return (read(p_.a_elements, shape_.a_k_major, plan_.tile.m) + read(p_.b_elements, shape_.b_k_major, plan_.tile.n) +
            p_.results *
                ((p_.d_bytes + (shape_.d_aligned ? 0 : c_.ragged_stores)) * p_.outputs + p_.d_bytes * p_.inputs)) *
           p_.us_per_byte * c_.copied_memory;
  }

  [[nodiscard]] constexpr double reduction_us(int slices, Split split, double waves) const {
    const double sum_bytes = bytes(plan_.accumulator);
    const double handover = c_.multistage_handover + c_.multistage_partial * plan_.tile.m * plan_.tile.n * sum_bytes;
    const double handovers = split == Split::serial     ? waves * (slices - 1)
                             : split == Split::stream_k ? max(1 / waves, 1.0)
                                                        : 0;
    const bool reduces = split == Split::parallel || shape_.trains() || shape_.interleaved_gates;
    const double each_slice = c_.multistage_slice + p_.results * sum_bytes * p_.per_sm / c_.multistage_slice_rate;
    return handovers * handover + (reduces ? c_.multistage_reducing + slices * each_slice : 0);
  }
};

} // namespace gemm::detail
