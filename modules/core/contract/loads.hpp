// How TMA loads an operand: which boxes each block sends, and the bytes that a stage waits for.
#pragma once

#include "tile_layout.hpp"

namespace gemm::detail {

// A block's part of one tile. The blocks that need the same tile each send some of its lines to all.
struct Share {
  int line;     // its first, in the tile
  int boxes;    // along M or N, that hold something
  bool is_edge; // its box has `edge_lines`
  int bytes;    // of all shares
};

struct Loads {
  std::uint64_t cache_policy = 0;
  // This many of a tile's rows or columns are loaded, and none from `extent` on. The rest of the stage stays as it
  // was, and feeds only results that are never stored.
  int tile_extent = 0;
  int extent = 0;
  int box_lines = 0;
  int gap = 0;                // the columns of B between a tile's halves, when they hold gate and up columns
  int receivers = 0;          // the multicast mask, as the first block that needs a tile sees it
  int prefetching_extent = 0; // a tile is prefetched by the blocks that start within this of D's edge
  int boxes = 1;              // of each sender
  bool k_major = true;
  bool batched = false;
  std::int16_t edge_lines = 0; // of the box that meets the edge; 0 if it is whole

  constexpr Loads() = default;

  // An `operand_extent` of 0 loads whole tiles, with zeros past the edge. No box straddles a tile `in_halves`.
  constexpr Loads(const TileLayout& layout, int tile, int operand_extent, int senders, bool in_halves)
      : tile_extent(tile), extent(operand_extent > 0 ? operand_extent : INT32_MAX),
        boxes(in_halves && layout.k_major && senders == 1 ? 2 : 1), k_major(layout.k_major) {
    // If there is less than a tile, the senders share out what there is, in whole swizzle groups.
    if (extent < tile) tile_extent = min(tile, senders == 1 ? extent : round_up(extent, 8 * senders));
    box_lines = (k_major ? tile_extent : layout.lines) / (senders * boxes);
    if (k_major) edge_lines = static_cast<std::int16_t>(operand_extent % box_lines);
  }

  // Of the tile that starts at row or column `start`.
  [[nodiscard]] constexpr Share share(const TileLayout& layout, int start, int sender) const {
    const int present = max(min(extent - start, tile_extent), 0);
    const int line = sender * boxes * box_lines;
    if (layout.k_major)
      return {line, present > line ? boxes : 0, present - line < box_lines, present * layout.line_bytes};
    const int atoms = ceil_div(present, layout.row_elements());
    return {line, atoms, false, atoms * layout.atom_bytes()};
  }

  [[nodiscard]] constexpr bool prefetches(int other_coordinate) const { return other_coordinate < prefetching_extent; }
};

} // namespace gemm::detail
