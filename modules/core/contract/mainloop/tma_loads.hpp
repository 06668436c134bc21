// The Arguments of the mainloops that TMA feeds: which boxes each block sends, and the bytes that a stage waits for.
#pragma once

#include "../launch.hpp"
#include "variants.hpp"

namespace gemm::detail {

// A block's part of one tile. The blocks that need the same tile each send some of its lines to all.
struct Share {
  int line;     // its first, in the tile
  int boxes;    // one for each atom that holds something
  bool is_edge; // its boxes have `edge_lines`
  int bytes;    // of all shares
};

// One entry of a stage, which one producer thread loads: A, B, or B's gate or up columns. It is all data, so the
// producer is the same few instructions for every operand and order.
struct alignas(16) Loads {
  // This many of a tile's rows or columns are loaded, and none from `extent` on. The rest of the stage stays as it
  // was, and feeds only results that are never stored.
  int tile_extent = 0;
  int extent = 0;
  int first = 0; // the operand's row or column that goes with D's first
  int box_lines = 0;
  int offset = 0; // in the stage
  int atom_bytes = 0;
  int row_bytes = 0;
  int row_elements_log2 = 0;
  int atoms = 0;
  int receivers = 0;                   // the multicast mask, as the first block that needs a tile sees it; 0 for none
  std::int16_t edge_lines = 0;         // of the box that meets the edge; 0 if it is whole
  std::int16_t prefetched_k_tiles = 0; // into L2, while the previous kernel still runs
  bool is_b = false;
  bool k_major = true;
  bool batched = false;
  bool evicts_first = false;
  std::int8_t shift = 0; // D's row or column, doubled this often, is the operand's

  constexpr Loads() = default;

  // An `operand_extent` of 0 loads whole tiles, with zeros past the edge.
  constexpr Loads(const TileLayout& layout, int tile, int operand_extent, int senders)
      : tile_extent(tile), extent(operand_extent > 0 ? operand_extent : INT32_MAX), atom_bytes(layout.atom_bytes()),
        row_bytes(layout.row_bytes), row_elements_log2(std::countr_zero(static_cast<unsigned>(layout.row_elements()))),
        atoms(layout.atoms()), k_major(layout.k_major) {
    // If there is less than a tile, the senders share out what there is, in whole swizzle groups.
    if (extent < tile) tile_extent = min(tile, senders == 1 ? extent : round_up(extent, 8 * senders));
    box_lines = (k_major ? tile_extent : layout.lines) / senders;
    if (k_major) edge_lines = static_cast<std::int16_t>(operand_extent % box_lines);
  }

  // Of the tile that starts at D's row or column `start`.
  [[nodiscard]] constexpr Share share(int start, int sender) const {
    return share_of(max(min(extent - start, tile_extent), 0), sender);
  }

  // The same for A's rows in a group that ends at `end`. No box fits every group, so it is the short one or all.
  [[nodiscard]] constexpr Share share_in_group(int start, int end, int sender) const {
    return share_of(end - start <= edge_lines ? edge_lines : tile_extent, sender);
  }

private:
  [[nodiscard]] constexpr Share share_of(int present, int sender) const {
    const int line = sender * box_lines;
    if (k_major) return {line, present > line ? atoms : 0, present - line < box_lines, present * row_bytes * atoms};
    const int boxes = (present + (1 << row_elements_log2) - 1) >> row_elements_log2;
    return {line, boxes, false, boxes * atom_bytes};
  }
};

// Where the stages lie. Those of a K-major operand hold `atom_bytes` for each atom.
struct Stages {
  int count;
  int bytes;
  int offset[2];
  int atom_bytes[2];

  constexpr explicit Stages(const Plan& plan)
      : count(plan.stages), bytes(plan.shared.stage_bytes), offset{plan.stage[0].offset, plan.stage[1].offset},
        atom_bytes{tile_layout(plan, Side::a, true).atom_bytes(), tile_layout(plan, Side::b, true).atom_bytes()} {}
};

// A thin product runs at the speed of memory only with many bytes in flight, and most of its stages would be empty
// lines. So the built-in kernels of 64 rows are told their Stages at launch, with room for only the lines that exist.
constexpr bool packs_stages(const Build& build) {
  return build.flexible && build.plan.loader == Loader::tma && build.plan.tile.m == 64 &&
         build.plan.groups == Groups::none;
}

// `lines` are those of a tile of A and of B, or 0 to leave it whole. wgmma still reads whole tiles, into what follows.
constexpr Stages packed_stages(const Plan& plan, const int (&lines)[2]) {
  Stages stages(plan);
  stages.bytes = 0;
  for (const int side : {0, 1}) {
    if (lines[side] > 0) stages.atom_bytes[side] = round_up(lines[side], 8) * widest_swizzle_bytes;
    stages.offset[side] = stages.bytes;
    stages.bytes += lines[side] > 0 ? round_up(lines[side], 8) * k_bytes(plan, plan.tile.k) : plan.stage[side].bytes;
  }
  const int overrun = max(plan.tile.m, plan.tile.n) * widest_swizzle_bytes;
  stages.count = min(min(plan.shared.staging_offset, plan.shared.total_bytes - overrun) / stages.bytes, 16);
  return stages.count > plan.stages ? stages : Stages(plan);
}

// TMA fills lines past an edge more slowly than it loads real ones, so the box that meets the edge has its own height.
struct InputMaps {
  TensorMap inner;
  TensorMap edge;
};

struct TmaLoads {
  static constexpr int max_entries = 3;
  Loads entries[max_entries];
  int entry_count = 2;
  int variant;
  int k;
  Stages stages;
  InputMaps maps[2];

  static constexpr bool serves(const Plan& plan) { return plan.loader == Loader::tma; }

  explicit TmaLoads(const Launch& launch)
      : entries{entry(launch, Side::a), entry(launch, Side::b)}, variant(launch.variant),
        k(static_cast<int>(launch.shape.k)), stages(launch.build.plan) {
    const Plan& plan = launch.build.plan;
    Loads& b = entries[1];
    if (packs_stages(launch.build))
      stages = packed_stages(plan, {entries[0].k_major ? entries[0].tile_extent : 0,
                                    b.k_major && !launch.tiling.gates ? b.tile_extent : 0});
    for (const int side : {0, 1}) {
      Loads& loads = entries[side];
      loads.offset = stages.offset[side];
      if (loads.k_major) loads.atom_bytes = stages.atom_bytes[side];
      const AnyView& view = side == 0 ? launch.a : launch.b;
      const Type type = plan.a.type == Type::tf32 ? Type::tf32 : view.type;
      const BoxShape box{loads.row_bytes, loads.box_lines, streams_short_lines(loads, launch.shape),
                         plan.groups == Groups::along_k};
      launch.maps.encode(maps[side].inner, view, type, box);
      if (loads.edge_lines > 0)
        launch.maps.encode(maps[side].edge, view, type, {box.line_bytes, loads.edge_lines, box.reads_ahead});
    }
    if (!loads_halves(launch)) return;
    Loads& up = entries[entry_count++] = b;
    up.first = launch.formula.up_offset;
    up.offset += b.k_major ? plan.tile.n / 2 * b.row_bytes : b.atoms / 2 * b.atom_bytes;
  }

private:
  // Interleaved gate and up columns are one entry, as wide as both.
  static constexpr bool loads_halves(const Launch& launch) {
    return launch.tiling.gates && !launch.shape.interleaved_gates;
  }

  static constexpr Loads entry(const Launch& launch, Side side) {
    const Plan& plan = launch.build.plan;
    const Shape& shape = launch.shape;
    const Cluster cluster = launch.tiling.cluster;
    const bool is_b = side == Side::b;
    const int senders = is_b ? cluster.m : cluster.n;
    const bool in_groups = !is_b && plan.groups == Groups::along_m;
    const int shift = is_b && launch.tiling.gates && shape.interleaved_gates ? 1 : 0;
    const auto extent = static_cast<int>(is_b ? shape.n / (loads_halves(launch) ? 2 : 1) : shape.m);
    // A user's functor also sees the accumulators past the edge, so for it they stay 0.
    Loads loads(tile_layout(plan, side, is_b ? shape.b_k_major : shape.a_k_major),
                is_b ? launch.tiling.tile_columns << shift : plan.tile.m,
                launch.build.has_functor || in_groups ? 0 : extent, senders);
    loads.shift = static_cast<std::int8_t>(shift);
    if (in_groups) loads.edge_lines = static_cast<std::int16_t>(min(plan.tile.m > 64 ? 64 : 16, loads.box_lines));
    for (int sender = 0; sender < senders && senders > 1; ++sender)
      loads.receivers |= 1 << sender * (is_b ? 1 : cluster.m);
    loads.is_b = is_b;
    loads.batched = is_b ? shape.b_batched : shape.a_batched;
    loads.evicts_first =
        plan.groups == Groups::none
            ? (loads.batched || shape.batches == 1) && passes_through(is_b, shape, launch.tiling)
            : plan.groups == Groups::along_m && is_b && loads.batched && rows_in_group(shape) <= plan.tile.m / 4;
    // Enough to keep the memory busy while the previous kernel ends. The real loads queue behind it.
    constexpr int prefetched_bytes = 64 * 1024;
    if (launch.starts_early && loads.evicts_first)
      loads.prefetched_k_tiles =
          static_cast<std::int16_t>(min(prefetched_bytes / (loads.tile_extent * k_bytes(plan, plan.tile.k)), 16));
    return loads;
  }

  // On average. Without groups along M, all rows are one.
  static constexpr Index rows_in_group(const Shape& shape) {
    return shape.groups == Groups::along_m ? shape.m / shape.group_count : shape.m;
  }

  // Memory is faster in longer runs than the 128 bytes that a k-tile takes of a line. That shows in an operand that is
  // multiplied by few rows, so there L2 fetches the next k-tile's too.
  static constexpr bool streams_short_lines(const Loads& loads, const Shape& shape) {
    return loads.k_major && loads.atoms == 1 && (loads.is_b ? rows_in_group(shape) : shape.n) <= 320;
  }

  // Whether an operand should leave L2 first, and so not push out what is read again: the other, or partial sums.
  static constexpr bool passes_through(bool is_b, const Shape& shape, const Tiling& tiling) {
    if (tiling.deal.tiles_first && min(tiling.rows, tiling.columns) <= 2) return true;
    constexpr int least_ratio = 48; // of its size to D's. Beside more writes, the hint costs time.
    return (is_b ? tiling.rows : tiling.columns) == 1 && (is_b ? shape.m : shape.n) <= shape.k / least_ratio;
  }
};

} // namespace gemm::detail
