// What the schedulers share: the order of the tiles, and where a block's part of one lies.
#pragma once

#include "../launch.hpp"

namespace gemm::detail {

// A worker's blocks have consecutive ranks in their cluster, M first. A cluster that splits K holds several workers.
struct BlockPlace {
  int worker = 0;
  int blocks = 1; // of the worker
  int rank = 0;   // in the worker
  int m = 0;      // and along the worker's sides
  int n = 0;
};

// A launch's blocks, as workers.
class Workers {
public:
  constexpr explicit Workers(Cluster cluster) : blocks_(cluster_blocks(cluster)), m_(cluster.m), n_(cluster.n) {}

  [[nodiscard]] constexpr BlockPlace place(int block) const {
    const int rank = block % blocks_;
    return {block / blocks_, blocks_.value, rank, rank % m_, rank / m_};
  }

  // Which of all blocks' tiles a block has, along M and N, when its worker has this one.
  [[nodiscard]] constexpr int tile_row(const BlockPlace& place, int row) const { return row * m_.value + place.m; }
  [[nodiscard]] constexpr int tile_column(const BlockPlace& place, int column) const { return column * n_ + place.n; }

private:
  Divisor blocks_;
  Divisor m_;
  int n_;
};

// What a scheduler gives a block to do: a tile, and a range of K in k-tiles. An empty range means that none is left.
struct Job {
  Position origin; // the first element of D in the block's part of the tile
  int k_begin = 0;
  int k_end = 0;
  Range group{}; // its rows or its K, in a kernel with groups

  constexpr explicit operator bool() const { return k_end > 0; }
  [[nodiscard]] constexpr int k_tiles() const { return k_end - k_begin; }
};

struct TileIndex {
  int m = 0;
  int n = 0;
  int batch = 0;
};

// Goes down a band of tile rows, then on to the next column, so that the tiles in flight form a rectangle
// whose operands stay in L2. Every other band runs backwards, and starts on the columns of B that are still there.
// When transposed, rows and columns trade places.
struct TileOrder {
  Divisor per_batch;
  Divisor per_band;
  Divisor band_rows;
  Divisor last_band_rows;
  int last_band = 0;
  int columns = 1;
  bool transposed = false;

  constexpr TileOrder() = default;
  constexpr TileOrder(int tile_rows, int tile_columns, int rows_in_band)
      : per_batch(tile_rows * tile_columns), per_band(min(rows_in_band, tile_rows) * tile_columns),
        band_rows(min(rows_in_band, tile_rows)), last_band_rows((tile_rows - 1) % rows_in_band + 1),
        last_band((tile_rows - 1) / rows_in_band), columns(tile_columns) {}

  [[nodiscard]] constexpr TileIndex locate(int tile) const {
    const int in_batch = tile % per_batch;
    const int band = in_batch / per_band;
    const int in_band = in_batch % per_band;
    const Divisor rows = band == last_band ? last_band_rows : band_rows;
    const int column = in_band / rows;
    const int m = band * band_rows.value + in_band % rows;
    const int n = band % 2 == 0 ? column : columns - 1 - column;
    return {transposed ? n : m, transposed ? m : n, tile / per_batch};
  }
};

// Consecutive blocks run on the 16 or so SMs of one GPC, whose requests for the same line can reach L2 as one.
// So the tile order goes the way in which those workers load the fewest different lines.
struct Neighbours {
  bool along_n = true;
  float rows = 1; // of tiles, that the workers of a GPC are spread over
  float columns = 1;
  float workers = 1;

  constexpr Neighbours(const Plan& plan, const Tiling& tiling) {
    constexpr int gpc_sms = 16;
    workers = static_cast<float>(min(gpc_sms / cluster_blocks(tiling.cluster), Index{tiling.rows} * tiling.columns));
    const float in_row = min(static_cast<float>(tiling.columns), workers);
    const float in_column = min(static_cast<float>(tiling.rows), workers);
    const auto lines = [&](float down, float across) {
      return down * static_cast<float>(plan.tile.m * tiling.cluster.m) +
             across * static_cast<float>(plan.tile.n * tiling.cluster.n);
    };
    along_n = lines(workers / in_row, in_row) <= lines(in_column, workers / in_column);
    rows = along_n ? workers / in_row : in_column;
    columns = along_n ? in_row : workers / in_column;
  }
};

// Its bands are as wide as makes the tiles in flight a square.
constexpr TileOrder tile_order(const Plan& plan, const Tiling& tiling) {
  const bool along_n = Neighbours(plan, tiling).along_n;
  const int count = along_n ? tiling.columns : tiling.rows;
  const int height = plan.tile.m * tiling.cluster.m;
  const int width = plan.tile.n * tiling.cluster.n;
  const int in_flight = min(tiling.deal.workers / tiling.deal.slices, tiling.resident_workers);
  const int area = along_n ? in_flight * height / width : in_flight * width / height;
  int side = 1;
  while (side * side < area) ++side;
  TileOrder order(count, along_n ? tiling.rows : tiling.columns, ceil_div(count, max((count + side / 2) / side, 1)));
  order.transposed = along_n;
  return order;
}

class TileGrid {
public:
  constexpr TileGrid(const Plan& plan, const Tiling& tiling)
      : workers_(tiling.cluster), tile_rows_(plan.tile.m), tile_columns_(tiling.tile_columns),
        order_(tile_order(plan, tiling)) {}

  [[nodiscard]] constexpr BlockPlace place(int block) const { return workers_.place(block); }

  [[nodiscard]] constexpr Position origin(const BlockPlace& place, int tile) const {
    const TileIndex index = order_.locate(tile);
    return {workers_.tile_row(place, index.m) * tile_rows_, workers_.tile_column(place, index.n) * tile_columns_,
            index.batch};
  }

private:
  Workers workers_;
  int tile_rows_;
  int tile_columns_;
  TileOrder order_;
};

} // namespace gemm::detail
