// A warp's part of the sums along a side of D, and of its largest magnitude.
#pragma once

#include "../support/policy.cuh"

namespace gemm::detail {

// Magnitudes are compared as integers, in which NaN is the largest. A comparison as signed ones finds the largest
// positive value, and one as unsigned the most negative. That takes fewer instructions than clearing each sign.
template <class Real> struct Magnitude {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, unsigned long long>;
  using SignedBits = std::conditional_t<sizeof(Real) == 4, std::int32_t, long long>;
  SignedBits positive = 0;
  Bits negative = 0;

  GEMM_DEVICE void include(Real value) {
    positive = max(positive, reinterpret<SignedBits>(value));
    negative = max(negative, reinterpret<Bits>(value));
  }

  [[nodiscard]] GEMM_DEVICE Bits bits() const { return max(static_cast<Bits>(positive), negative & ~Bits{0} >> 1); }

  [[nodiscard]] GEMM_DEVICE Real of_warp() const {
    Bits all = bits();
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) all = max(all, __shfl_xor_sync(~0U, all, distance));
    return reinterpret<Real>(all);
  }
};

template <class Real, int columns_in_part> class WarpTally {
public:
  GEMM_DEVICE WarpTally(const Tally& tally, const Output& d) : tally_(tally), d_(d) {}

  // The values of 16 rows from `at` on, in half `half` of D. Those that lie outside it become 0.
  template <int count> GEMM_DEVICE void add(Real (&values)[count], Position at, int half) {
    if (tally_.sums == nullptr) return;
    const LaneLayout lane;
    if (!d_.contains(at, 16, 2 * count)) {
      const int rows = d_.rows - at.row - lane.row(0);
      const int columns = d_.columns - at.column - lane.column(0);
#pragma unroll
      for (int i = 0; i < count; ++i)
        values[i] = LaneLayout::row_offset(i) < rows && LaneLayout::column_offset(i) < columns ? values[i] : 0;
    }
    if (tally_.largest != nullptr) add_to_largest(values);
    if (tally_.side == Sums::of_columns) sum_columns(values, at, half);
    if (tally_.side == Sums::of_rows) sum_rows(values, at, half);
  }

  // They must all lie inside D.
  template <int count> GEMM_DEVICE void add_to_largest(const Real (&values)[count]) {
#pragma unroll
    for (const Real value : values) largest_.include(value);
  }

  // By every warp of the launch.
  GEMM_DEVICE void close(int warp_in_launch) const {
    if (tally_.largest != nullptr) static_cast<Real*>(tally_.largest)[warp_in_launch] = largest_.of_warp();
  }

private:
  const Tally& tally_;
  const Output& d_;
  Magnitude<Real> largest_;

  [[nodiscard]] GEMM_DEVICE Real* part(int batch, int index) const {
    return static_cast<Real*>(tally_.sums) + (Index{batch} * tally_.parts + index) * tally_.length;
  }

  // Eight lanes hold the same columns. At each of three steps, a lane keeps half of its columns and hands the others to
  // a partner, so that the shuffles halve too.
  template <int count> GEMM_DEVICE void sum_columns(const Real (&values)[count], Position at, int half) const {
    const LaneLayout lane;
    Real sums[count / 2];
#pragma unroll
    for (int i = 0; i < count / 2; ++i) sums[i] = values[i / 2 * 4 + i % 2] + values[i / 2 * 4 + i % 2 + 2];
    int first = 0;
#pragma unroll
    for (int step = 0; step < 3; ++step) {
      const int kept = count / 4 >> step;
      const bool upper = (lane.lane() & 16 >> step) != 0;
      if (kept == 0) sums[0] += __shfl_xor_sync(~0U, sums[0], 16 >> step);
#pragma unroll
      for (int i = 0; i < count / 4; ++i)
        if (i < kept)
          sums[i] =
              (upper ? sums[i + kept] : sums[i]) + __shfl_xor_sync(~0U, upper ? sums[i] : sums[i + kept], 16 >> step);
      first += upper ? kept : 0;
    }
    Real* to = part(at.batch, at.row / Tally::rows_in_part) + half * d_.columns;
#pragma unroll
    for (int i = 0; i < max(count / 16, 1); ++i) {
      const int column = at.column + lane.column(0) + (first + i) / 2 * 8 + (first + i) % 2;
      if (column < d_.columns) to[column] = sums[i];
    }
  }

  template <int count> GEMM_DEVICE void sum_rows(const Real (&values)[count], Position at, int half) const {
    constexpr int in_part = columns_in_part / 2; // of a lane's values
    const LaneLayout lane;
#pragma unroll
    for (int first = 0; first < count; first += in_part) {
      const int column = at.column + 2 * first;
      Real sums[2] = {};
#pragma unroll
      for (int i = 0; i < in_part; ++i) sums[i / 2 % 2] += values[first + i];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i % 2] += __shfl_xor_sync(~0U, sums[i % 2], 1 + i / 2);
      const bool lower = lane.lane() % 2 != 0;
      const int row = at.row + lane.row(0) + (lower ? 8 : 0);
      if (row < d_.rows && column < d_.columns)
        part(at.batch, half * tally_.parts / 2 + column / columns_in_part)[row] = lower ? sums[1] : sums[0];
    }
  }
};

} // namespace gemm::detail
