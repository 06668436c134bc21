// How a direct kernel covers a product, and the time that it should take.
#pragma once

#include "../direct.hpp"
#include "multistage_model.hpp"

namespace gemm::detail {

// The tile that is as square as the product allows. There may be fewer slices than were asked for.
constexpr DirectTiling direct_tiling(const Shape& shape, Patch patch, int k_lanes, int slices) {
  const auto even = [](Index extent, int most) { return static_cast<int>(ceil_div(extent, ceil_div(extent, most))); };
  const int lanes = direct_threads / k_lanes;
  const Index down = ceil_div(shape.m, patch.m);
  const int side = 1 << std::bit_width(static_cast<unsigned>(lanes * patch.m / patch.n)) / 2;
  DirectTiling tiling{.patch = patch, .k_lanes = k_lanes};
  tiling.n_lanes = even(ceil_div(shape.n, patch.n), static_cast<int>(min(max(side, lanes / down), lanes)));
  tiling.m_lanes = even(down, lanes / tiling.n_lanes);
  tiling.batches = even(shape.batches, lanes / (tiling.m_lanes * tiling.n_lanes));
  tiling.slice_k = static_cast<int>(min(round_up(ceil_div(shape.k, slices), max(k_lanes, 16)), shape.k));
  tiling.slices = static_cast<int>(ceil_div(shape.k, tiling.slice_k));
  return tiling;
}

// Fitted to the times of many tilings of random products. Work is in instructions of a warp, and time in microseconds.
struct DirectCosts {
  double job = 189;
  double result = 10.1;
  double lane_sum = 53.5; // for each halving of the lanes along K, like the next
  double lane_result = 1.05;
  double step = 81.4;
  double run = 42.9;
  double chunk = 10.8;
  double operand = 0.958;
  double widening = 0.058;
  double rounding = 4.54; // to tf32
  double wavefront = 1.39;
  double f32_multiply_add = 0.611;
  double f64_multiply_add = 1.34;
  double issue = 0.00075;   // an SM's time for an instruction of each of a block's warps
  double in_chain = 0.0016; // and a lone block's
  double latency = 0.138;
  double chain_overlap = 0.607;
  double memory = 1.06;     // times its least time
  double short_runs = 21.7; // bytes lost for each run that is read
  double short_stores = 9;
  double l2_rate = 2.88e+04;
  double memory_overlap = 0.469;
  double launch = 1.87;
  double summing = 1.22;
  double slice = 0.00134;
  double slice_rate = 7.44e+05;
  double lone_loads = 0.37;      // the time that one block takes to load 64 KiB
  double least_run = 54.4;       // a shorter run takes the room and the time of so many bytes
  double input_latency = 0.449;  // of C or a residual, which is loaded after the sums are done
  double result_latency = 0.143; // and for each result of a thread
  // The shallow kernels
  double shallow_launch = 1.26;
  double shallow_latency = 0.0672;    // for each k and each 4 bytes of an element, of which few are in flight at a time
  double shallow_rows_latency = 0.35; // for each k, in a patch of several rows
  double shallow_thread = 130;
  double shallow_result = 13.2;
  double shallow_load = 4.45;
  double shallow_line = 2.14;       // of L1, that a warp's load touches
  double shallow_line_byte = 0.106; // and for each byte of an element
  double shallow_memory = 1.3;
};

class DirectModel {
public:
  constexpr DirectModel(const ProductFigures& product, Type input, const DirectCosts& costs = {})
      : p_(product), shape_(product.shape), input_(input), sum_(format(input).accumulator), size_(bytes(input)),
        c_(costs) {}

  // No tiling with this patch takes less.
  [[nodiscard]] constexpr double least_us(Patch patch) const {
    const double each = multiply_add() + (c_.operand + c_.wavefront) * (patch.m + patch.n) / (patch.m * patch.n);
    const double multiplying = p_.results * static_cast<double>(shape_.k) * p_.per_sm / direct_threads * each;
    const double moved = (p_.a_elements + p_.b_elements) * size_ + p_.results * p_.d_bytes;
    return c_.launch + max(max(multiplying * c_.issue, moved * p_.us_per_byte * c_.memory), c_.latency);
  }

  [[nodiscard]] constexpr double us(const DirectTiling& tiling) const {
    const Index jobs = tiling.jobs(shape_);
    const DirectRoom room(sum_, tiling.patch, jobs, shape_, p_.gpu);
    const auto rows = static_cast<double>(min(tiling.rows(), shape_.m));
    const auto columns = static_cast<double>(min(tiling.columns(), shape_.n));
    const double a_bytes = rows * (shape_.a_batched ? tiling.batches : 1) * size_ * tiling.slice_k;
    const double b_bytes = columns * (shape_.b_batched ? tiling.batches : 1) * size_ * tiling.slice_k;
    const double d_bytes = rows * columns * tiling.batches * (tiling.slices > 1 ? bytes(sum_) : p_.d_bytes);
    const double depth = tiling.slice_k / max(whole((a_bytes + b_bytes) / room.bytes), 1.0);
    const auto run_of = [&](double across, Index extent, bool k_major) {
      return k_major ? run_bytes(depth, shape_.k, across, size_) : run_bytes(across, extent, depth, size_);
    };
    const double a_run = run_of(rows, shape_.m, shape_.a_k_major);
    const double b_run = run_of(columns, shape_.n, shape_.b_k_major);
    const double d_run = shape_.d_row_major || tiling.slices > 1 ? run_bytes(columns, shape_.n, rows, p_.d_bytes)
                                                                 : run_bytes(rows, shape_.m, columns, p_.d_bytes);
    const auto padded = [&](double all, double run) {
      return run * tiling.batches >= all ? all : all * max(c_.least_run / run, 1.0); // whole matrices may join
    };
    const double loaded = padded(a_bytes, a_run) + padded(b_bytes, b_run);
    const double steps = max(whole(loaded / room.bytes), 1.0);

    const int count = tiling.patch.m * tiling.patch.n;
    const double work = c_.job + count * c_.result * (1 + shape_.terms) + moving(d_bytes, d_run) +
                        rough_log2(tiling.k_lanes) * (c_.lane_sum + count * c_.lane_result) +
                        steps * (c_.step + moving(a_bytes / steps, a_run) + moving(b_bytes / steps, b_run)) +
                        ceil_div(tiling.slice_k, tiling.k_lanes) * each_k(tiling);
    const double on_sm = whole(static_cast<double>(jobs) * p_.per_sm);
    constexpr double round_trip_us = 1; // of a step that no other block's loads overlap
    const double latency = shape_.max_sms > 0 ? round_trip_us : c_.latency;
    const double job_us = steps * latency + work * c_.in_chain + inputs_us(tiling.slices > 1 ? 0 : count);
    const double chain = whole(on_sm / room.blocks) * job_us + c_.lone_loads * loaded / 65536;
    const double from_l2 = on_sm * loaded / c_.l2_rate;
    const double moved = p_.a_elements * size_ * (1 + c_.short_runs / max(a_run, rows < shape_.m ? 0 : 256)) +
                         p_.b_elements * size_ * (1 + c_.short_runs / max(b_run, columns < shape_.n ? 0 : 256)) +
                         p_.results * p_.d_bytes * (1 + p_.inputs + c_.short_stores / max(d_run, 32.0));
    const double summing = c_.summing + tiling.slices * (c_.slice + p_.results * bytes(sum_) / c_.slice_rate);
    return c_.launch + (leaves_sums(tiling, shape_) ? summing : 0) +
           overlapped(overlapped(chain, on_sm * work * c_.issue, c_.chain_overlap),
                      max(moved * p_.us_per_byte * c_.memory, from_l2), c_.memory_overlap);
  }

  [[nodiscard]] constexpr double shallow_us(Patch patch) const {
    const int together = patch.k_in_flight();
    const auto rounds = static_cast<double>(ceil_div(shape_.k, together));
    const auto k = static_cast<double>(shape_.k);
    const auto across = static_cast<double>(min(shape_.n, 32));
    const double down = min(static_cast<double>(ceil_div(shape_.m, patch.m)), 32 / across);
    const double batches = 32 / (across * down);
    const auto lines = [&](double lanes, double apart, bool k_major, Index extent, bool batched) {
      const double in_batch = lanes * min(apart * size_ * (k_major ? k : 1) / 128, 1.0);
      const double of_batch = min(static_cast<double>(extent) * k * size_ / 128, 1.0);
      return max(max(in_batch, of_batch) * (batched ? batches : 1), 1.0);
    };
    const double touched = patch.m * lines(down, patch.m, shape_.a_k_major, shape_.m, shape_.a_batched) +
                           lines(across, 1, shape_.b_k_major, shape_.n, shape_.b_batched);
    const double work =
        c_.shallow_thread + patch.m * c_.shallow_result * (1 + shape_.terms) +
        max(rounds * together * ((patch.m + 1) * (c_.shallow_load + converting()) + patch.m * multiply_add()),
            k * touched * (c_.shallow_line + c_.shallow_line_byte * size_));
    const double on_sm = whole(static_cast<double>(shallow_threads(shape_, patch)) / direct_threads * p_.per_sm);
    const double latency =
        patch.m > 1 ? c_.shallow_rows_latency : c_.shallow_latency * (input_ == Type::tf32 ? 3 : max(size_ / 4, 1.0));
    const int blocks_per_sm = shape_.max_sms > 0 ? 1 : patch.m == 1 ? 12 : 8;
    const double chain = whole(on_sm / blocks_per_sm) * (k * latency + inputs_us(patch.m));
    const double moved = (p_.a_elements + p_.b_elements) * size_ + p_.results * p_.d_bytes * (1 + p_.inputs);
    return c_.shallow_launch + overlapped(overlapped(chain, on_sm * work * c_.issue, c_.chain_overlap),
                                          moved * p_.us_per_byte * c_.shallow_memory, c_.memory_overlap);
  }

private:
  const ProductFigures& p_;
  const Shape& shape_;
  Type input_;
  Type sum_;
  double size_;
  DirectCosts c_;

  // Of a tile of a packed matrix, whose whole lines may join: see Runs.
  static constexpr double run_bytes(double along, Index line, double lines, double size) {
    const double bytes = along * size;
    const bool joins = along >= static_cast<double>(line) &&
                       Runs::may_join_lines(static_cast<Index>(bytes), static_cast<Index>(bytes * lines));
    return joins ? bytes * lines : bytes;
  }

  [[nodiscard]] constexpr double moving(double bytes, double run) const {
    const double lanes = Runs::least_lanes(static_cast<Index>(run));
    return c_.run * whole(bytes / max(run, 64.0 / lanes) * lanes / direct_threads) +
           c_.chunk * bytes / (16 * direct_threads);
  }

  [[nodiscard]] constexpr double inputs_us(int results) const {
    return p_.inputs * (c_.input_latency + results * c_.result_latency);
  }

  [[nodiscard]] constexpr double converting() const {
    return input_ == Type::tf32 ? c_.rounding : size_ < 4 ? c_.widening : 0;
  }

  [[nodiscard]] constexpr double multiply_add() const {
    return (sum_ == Type::f64 || sum_ == Type::c64 ? c_.f64_multiply_add : c_.f32_multiply_add) *
           (is_complex(sum_) ? 4 : 1);
  }

  // Shared memory gives a warp 8 pieces of 16 bytes at a time, and lanes that are neighbours may share a piece.
  [[nodiscard]] constexpr double each_k(const DirectTiling& tiling) const {
    const int inner = shape_.a_k_major ? min(tiling.k_lanes, 32) : 1;
    const int across = min(tiling.n_lanes, 32 / inner);
    const int down = min(tiling.m_lanes, max(32 / (inner * across), 1));
    const auto operand = [&](int sharing, int neighbours) {
      const double pieces = 32.0 / sharing / min(1.0 * neighbours, 16 / size_);
      return c_.operand + converting() + c_.wavefront * max(pieces / 8, 1.0);
    };
    return tiling.patch.m * operand(across, shape_.a_k_major ? inner : down) +
           tiling.patch.n * operand(down, shape_.b_k_major ? inner : across) +
           tiling.patch.m * tiling.patch.n * multiply_add();
  }
};

} // namespace gemm::detail
