// How a lane's values get from its accumulators into a staged subtile.
#pragma once

#include "../ptx/copy.cuh"
#include "../ptx/pairs.cuh"
#include "../support/policy.cuh"

namespace gemm::detail {

// The `count` values of step `step` of the accumulators. A block's last step repeats its last value to fill up.
template <class Value, int count, class S> GEMM_DEVICE void pick(Value (&to)[count], const S& from, int step) {
  constexpr int steps_in_block = ceil_div(S::in_block, count);
  dispatch<S::blocks * steps_in_block>(step, [&](auto index) {
#pragma unroll
    for (int i = 0; i < count; ++i)
      to[i] = from.at(index / steps_in_block, min(index % steps_in_block * count + i, S::in_block - 1));
  });
}

// Two steps that follow each other, whose columns are gate and up in turn, become a step of gates and one of ups. Of 16
// columns, lane q of a row has pairs q and q + 4, and needs pairs 2q and 2q + 1.
template <int count> GEMM_DEVICE void deinterleave(float (&first)[count], float (&second)[count]) {
  const int lane = LaneLayout().lane();
  const bool is_odd = lane % 2 != 0;
  const bool is_late = lane % 4 >= 2;
  const int source = lane / 4 * 4 + lane % 2 * 2 + (is_late ? 1 : 0);
  float sorted[2][count];
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const float* pairs = &(i < count / 2 ? first : second)[i / 4 * 8 % count + i % 4];
    const float one = __shfl_sync(~0U, is_odd ? pairs[4] : pairs[0], source);
    const float other = __shfl_sync(~0U, is_odd ? pairs[0] : pairs[4], source ^ 1);
    sorted[i % 2][i / 2 * 2] = is_late ? other : one;
    sorted[i % 2][i / 2 * 2 + 1] = is_late ? one : other;
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    first[i] = sorted[0][i];
    second[i] = sorted[1][i];
  }
}

template <class T, class Value> GEMM_DEVICE Vector<T, 2> convert_pair(Value low, Value high) {
  if constexpr (is_fp8(type_of<T>) && std::same_as<Value, float>)
    return reinterpret<Vector<T, 2>>(ptx::pack_fp8<T>(low, high));
  else return {convert<T>(low), convert<T>(high)};
}

// Converts values to any type, and writes them from column `first_column` of a subtile of `columns` on.
template <class T, class Value, int count>
GEMM_DEVICE void stage_values(char* buffer, int columns, bool row_major, int first_column,
                              const Value (&values)[count]) {
  const LaneLayout lane;
  const auto stage = [&](auto by_rows) {
    const SubtileLayout layout{columns, sizeof(T), by_rows};
    const int first = layout.offset(lane.row(0), first_column + lane.column(0));
    constexpr int together = by_rows && sizeof(T) <= 8 ? 2 : 1;
#pragma unroll
    for (int i = 0; i < count; i += together) {
      Vector<T, together> converted;
      if constexpr (together == 2) converted = convert_pair<T>(values[i], values[i + 1]);
      else converted = {convert<T>(values[i])};
      // The swizzle is linear in the bits of an offset.
      *reinterpret_cast<Vector<T, together>*>(
          buffer + (first ^ layout.offset(LaneLayout::row_offset(i), LaneLayout::column_offset(i)))) = converted;
    }
  };
  if (row_major) stage(std::true_type{});
  else stage(std::false_type{});
}

// The same for 16-bit types on Hopper, where one stmatrix moves 16 x 16. Matrix j of its four lies 8 * (j % 2) rows
// down, and 8 * (j / 2) columns along.
template <int columns> class PairStager {
public:
  GEMM_DEVICE explicit PairStager(bool row_major) : row_major_(row_major) {
    constexpr SubtileLayout by_rows{columns, 2, true};
    constexpr SubtileLayout by_columns{columns, 2, false};
    const int lane = LaneLayout().lane();
    first_ = row_major ? by_rows.offset(lane % 16, lane / 16 * 8)
                       : by_columns.offset(lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8);
  }

  template <class T, int count>
  GEMM_DEVICE void stage(char* buffer, int first_column, const float (&values)[count]) const {
    const int column_bytes = row_major_ ? 2 : 32;
#pragma unroll
    for (int i = 0; i < count; i += 8) {
      std::uint32_t pairs[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[j] = ptx::pack<T>(values[i + 2 * j], values[i + 2 * j + 1]);
      ptx::store_matrices(!row_major_, ptx::shared_address(buffer) + (first_ ^ (first_column + 2 * i) * column_bytes),
                          pairs);
    }
  }

private:
  bool row_major_;
  int first_; // the lane's row of the first matrices
};

// The way back: a lane's elements of a row-major subtile that TMA has loaded, in the order of its accumulators.
template <class T, int columns> class LoadedSubtile {
public:
  GEMM_DEVICE explicit LoadedSubtile(const char* buffer) {
    constexpr SubtileLayout layout{columns, sizeof(T), true};
    const LaneLayout lane;
    if constexpr (sizeof(T) == 2) {
      const int first = layout.offset(lane.lane() % 16, lane.lane() / 16 * 8);
#pragma unroll
      for (int i = 0; i < columns / 16; ++i) ptx::load_matrices<false>(words_[i], buffer + (first ^ 32 * i));
    } else {
      const int first = layout.offset(lane.row(0), lane.column(0));
#pragma unroll
      for (int i = 0; i < columns / 2; i += 2) {
        const auto pair = *reinterpret_cast<const Vector<std::uint32_t, 2>*>(
            buffer + (first ^ layout.offset(LaneLayout::row_offset(i), LaneLayout::column_offset(i))));
        words_[i / 4][i % 4] = pair.values[0];
        words_[i / 4][i % 4 + 1] = pair.values[1];
      }
    }
  }

  [[nodiscard]] GEMM_DEVICE float operator[](int index) const {
    if constexpr (sizeof(T) == 2) return ptx::unpack_half<T>(words_[index / 8][index / 2 % 4], index % 2);
    else return reinterpret<float>(words_[index / 4][index % 4]);
  }

private:
  std::uint32_t words_[columns * sizeof(T) / 32][4];
};

} // namespace gemm::detail
