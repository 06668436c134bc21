// The scheduler for groups along M. Each group's rows start a new row of tiles, and the tiles of all groups are dealt
// out in turn. Only the GPU knows how many there are, so kernels/scheduler/groups.cuh searches the ends for a tile.
#pragma once

#include "../epilogue/output.hpp"
#include "split_k.hpp"

namespace gemm::detail {

// A group, and the rows of tiles that it has among those of all groups.
struct Group {
  int index = 0;
  Range rows{};
  Range tile_rows{};
};

// The tiles of D's groups.
struct GroupTiles {
  static constexpr int most_in_band = 16;
  GroupEnds ends;
  Divisor height;  // of a tile
  Divisor columns; // of tiles
  int band = 1;    // rows of tiles, as in TileOrder

  [[nodiscard]] constexpr int tile_rows(int rows) const { return (rows + height.value - 1) / height; }

  // Where a tile lies in its group. The tiles that share columns of B are neighbours, so they run at the same time.
  [[nodiscard]] constexpr TileIndex locate(const Group& group, int tile) const {
    const int band_start = (tile / columns - group.tile_rows.begin) & -band;
    const auto in_band = static_cast<unsigned>(tile - (group.tile_rows.begin + band_start) * columns.value);
    const auto rows = static_cast<unsigned>(min(group.tile_rows.size() - band_start, band));
    return {band_start + static_cast<int>(in_band % rows), static_cast<int>(in_band / rows), group.index};
  }
};

// D, for setting its rows past the last group to 0.
struct UngroupedRows {
  Output d;
  bool zeroed;

  explicit UngroupedRows(const Launch& launch) : d(launch), zeroed(launch.zeroes_ungrouped_rows) {}
};

class GroupsAlongM {
public:
  GroupTiles tiles;
  int workers; // of the launch, which may be more than there are tiles
  UngroupedRows ungrouped;
  bool skips; // whether a warpgroup that has none of a group's rows leaves out its multiplies

  static constexpr bool serves(const Shape& /*shape*/, const Tiling& tiling) { return tiling.reduced_slices == 0; }

  explicit GroupsAlongM(const Launch& launch)
      : tiles{launch.ends, Divisor(launch.build.plan.tile.m * launch.tiling.cluster.m), Divisor(launch.tiling.columns),
              launch.tiling.cluster.m > 1 ? GroupTiles::most_in_band / 2 : GroupTiles::most_in_band},
        workers(launch.tiling.deal.workers), ungrouped(launch), skips(gains_by_skipping(launch.shape)),
        blocks_(launch.tiling.cluster), tile_rows_(launch.build.plan.tile.m), tile_columns_(launch.tiling.tile_columns),
        k_tiles_(launch.tiling.deal.k_tiles) {}

  [[nodiscard]] constexpr BlockPlace place(int block) const { return blocks_.place(block); }

  // `tile` is one of the group's.
  [[nodiscard]] constexpr Job job(const BlockPlace& place, const Group& group, int tile) const {
    const TileIndex index = tiles.locate(group, tile);
    const Position origin{group.rows.begin + blocks_.tile_row(place, index.m) * tile_rows_,
                          blocks_.tile_column(place, index.n) * tile_columns_, group.index};
    return {origin, 0, k_tiles_, group.rows};
  }

private:
  Workers blocks_;
  int tile_rows_;
  int tile_columns_;
  int k_tiles_;

  // A tile that takes less time puts its worker out of step with the others for good. L2 must then keep what one has
  // read until another does, which it cannot with a long K. In large groups that costs more than their few rows save.
  static constexpr bool gains_by_skipping(const Shape& shape) {
    return shape.m / shape.group_count * shape.k < 1 << 21;
  }
};

// The same, which can also leave its accumulators to the reducing kernel.
struct ReducingGroupsAlongM : GroupsAlongM {
  Slices slices;

  static constexpr bool serves(const Shape& /*shape*/, const Tiling& /*tiling*/) { return true; }

  explicit ReducingGroupsAlongM(const Launch& launch) : GroupsAlongM(launch), slices(launch) {}
};

} // namespace gemm::detail
