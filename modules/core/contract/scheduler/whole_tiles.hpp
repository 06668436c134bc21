// The scheduler that deals out whole tiles in turn.
#pragma once

#include "tile_grid.hpp"

namespace gemm::detail {

class WholeTiles {
public:
  static constexpr bool serves(const Shape& /*shape*/, const Tiling& tiling) {
    return tiling.deal.split == Split::none && tiling.reduced_slices == 0;
  }

  constexpr explicit WholeTiles(const Launch& launch)
      : workers_(launch.tiling.deal.workers), tiles_(launch.tiling.deal.tiles), k_tiles_(launch.tiling.deal.k_tiles),
        grid_(launch.build.plan, launch.tiling) {}

  [[nodiscard]] constexpr BlockPlace place(int block) const { return grid_.place(block); }

  // A block calls this with step 0, 1, ... until no job is left.
  [[nodiscard]] constexpr Job job(const BlockPlace& place, int step) const {
    const int tile = place.worker + step * workers_;
    if (tile >= tiles_) return {};
    return {grid_.origin(place, tile), 0, k_tiles_};
  }

private:
  int workers_;
  int tiles_;
  int k_tiles_;
  TileGrid grid_;
};

} // namespace gemm::detail
