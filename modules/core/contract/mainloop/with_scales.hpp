// The Arguments of a mainloop that applies block scales: those of its loads, and where the scales lie.
#pragma once

#include "gathering_loads.hpp"

namespace gemm::detail {

template <class Loads> struct WithScales : Loads {
  ScalesOf<const float> a_scales;
  ScalesOf<const float> b_scales;
  int last_row; // a tile that passes the edge repeats the last scales
  int last_column;
  int last_chunked_row; // a tile that starts no later can take its scales in chunks of 16 bytes
  int last_chunked_column;
  int blocks;       // along K
  int column_shift; // D's column, doubled this often, is B's
  int up_jump;      // what the second half of a tile's columns adds, if those are up columns

  static constexpr bool serves(const Plan& plan) { return has_block_scales(plan) && Loads::serves(plan); }

  explicit WithScales(const Launch& launch)
      : Loads(launch), a_scales(launch.scales.a), b_scales(launch.scales.b),
        last_row(static_cast<int>(launch.shape.m) - 1), last_column(static_cast<int>(launch.shape.n) - 1),
        last_chunked_row(last_chunked(a_scales, last_row + 1, launch.build.plan.tile.m)),
        last_chunked_column(launch.tiling.gates ? -1
                                                : last_chunked(b_scales, last_column + 1, launch.build.plan.tile.n)),
        blocks(static_cast<int>(ceil_div(launch.shape.k, scale_block))),
        column_shift(launch.tiling.gates && launch.shape.interleaved_gates ? 1 : 0),
        up_jump(launch.tiling.gates && column_shift == 0 ? launch.formula.up_offset - launch.build.plan.tile.n / 2
                                                         : 0) {}

  // B's column at `column` of a tile of `width`, which starts at D's column `start`.
  [[nodiscard]] constexpr int column_of_b(int start, int column, int width) const {
    return (start << column_shift) + column + (column >= width / 2 ? up_jump : 0);
  }

private:
  // No chunk may cross the edge.
  static int last_chunked(const ScalesOf<const float>& scales, int extent, int tile) {
    const bool aligned =
        std::bit_cast<std::uintptr_t>(scales.data) % 16 == 0 && (scales.block_stride | scales.batch_stride) % 4 == 0;
    if (!aligned || scales.outer_stride != 1 || scales.shift != 0) return -1;
    return extent % 4 == 0 ? extent : extent - tile;
  }
};

} // namespace gemm::detail
