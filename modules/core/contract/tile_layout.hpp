// Where things lie in shared memory: operand tiles, and subtiles of results.
#pragma once

#include "plan.hpp"

namespace gemm::detail {

// The hardware's pattern for rows of 32, 64 or 128 bytes: it spreads a column of 16-byte chunks over all banks.
constexpr int swizzle(int offset, int row_bytes) { return offset ^ (offset >> 3 & (row_bytes - 1) & 0x70); }

// One stage of A or B. A line is contiguous in global memory: it runs along K if the operand is K-major, and
// along M or N if not. Lines are cut into atoms one swizzle row wide, and an atom holds its part of every line.
struct TileLayout {
  bool k_major = true;
  int element_bits = 16;
  int lines = 0;
  int line_bytes = 0;
  int row_bytes = 0;
  bool swizzled = true;

  [[nodiscard]] constexpr int atoms() const { return line_bytes / row_bytes; }
  [[nodiscard]] constexpr int atom_bytes() const { return lines * row_bytes; }
  [[nodiscard]] constexpr int row_elements() const { return row_bytes * 8 / element_bits; }

  [[nodiscard]] constexpr int offset(unsigned line, unsigned byte) const {
    const auto in_atom = static_cast<int>(line * row_bytes + byte % row_bytes);
    return static_cast<int>(byte / row_bytes) * atom_bytes() + (swizzled ? swizzle(in_atom, row_bytes) : in_atom);
  }

  // Of the element at `outer` along M or N, and at `k`.
  [[nodiscard]] constexpr int element_offset(unsigned outer, unsigned k) const {
    return k_major ? offset(outer, k * element_bits / 8) : offset(k, outer * element_bits / 8);
  }

  // A wgmma matrix descriptor (PTX 9.7.15.5.1) for address 0. The address / 16 is added to it.
  [[nodiscard]] constexpr std::uint64_t descriptor() const {
    const std::uint64_t leading = k_major ? 1 : atom_bytes() / 16; // to the next atom along M or N
    const std::uint64_t stride = 8 * row_bytes / 16;               // to the next 8 lines
    const std::uint64_t mode = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
    return leading << 16 | stride << 32 | mode << 62;
  }
};

enum class Side { a, b };

constexpr TileLayout tile_layout(const Plan& plan, Side side, bool k_major) {
  // A flexible kernel's stages may have no room for more than the tile.
  const int columns = loaded_columns(plan, k_major);
  const bool fits = columns * k_bytes(plan, plan.tile.k) <= plan.stage[1].bytes;
  const int extent = side == Side::a ? plan.tile.m : fits ? columns : plan.tile.n;
  const int element_bits = bits(plan.a.type);
  // WMMA loads a fragment from plain rows, so its atoms are one fragment wide.
  const int fragment = k_major ? plan.instruction.k : side == Side::a ? plan.instruction.m : plan.instruction.n;
  const bool swizzled = plan.math != Math::wmma;
  return {k_major,
          element_bits,
          k_major ? extent : plan.tile.k,
          (k_major ? plan.tile.k : extent) * element_bits / 8,
          swizzled ? swizzle_bytes(plan.a.type, k_major, extent, plan.tile.k) : fragment * element_bits / 8,
          swizzled};
}

// A subtile is the 16 rows of results that a warp stages at a time, in D's type and order: one TMA box.
struct SubtileLayout {
  int columns = 0;
  int element_bytes = 0;
  bool row_major = true;

  [[nodiscard]] constexpr int line_bytes() const { return (row_major ? columns : 16) * element_bytes; }
  [[nodiscard]] constexpr int offset(int row, int column) const {
    return swizzle((row_major ? row * columns + column : column * 16 + row) * element_bytes, line_bytes());
  }
};

// A subtile fills a staging buffer, unless it would be wider than the warp's accumulators.
constexpr int subtile_columns(const Plan& plan, int element_bytes) {
  return min(element_bytes == 2 ? 64 : 32,
             static_cast<int>(std::bit_floor(static_cast<unsigned>(max(plan.warp_tile.n, 16)))));
}

// Partial sums are stored as threads hold them: in blocks of 16 x 8, four values for each lane.
constexpr Index partial_offset(Index row, Index column, Index block_columns) {
  return (row / 16 * block_columns + column / 8) * 128 + row % 8 * 16 + column % 8 / 2 * 4 + row % 16 / 8 * 2 +
         column % 2;
}

} // namespace gemm::detail
