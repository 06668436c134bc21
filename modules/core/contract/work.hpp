// Who multiplies what: the order of the tiles, and the partition of K. A worker is a block, or the blocks of a
// cluster that share their loads; a tile here is what one worker computes at a time.
#pragma once

#include "../api/modes.hpp"

namespace gemm::detail {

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

// A tile and a range of K, in k-tiles. Slots hold partial sums that one worker hands to another.
struct Work {
  int tile = -1; // none is left
  int slice = 0;
  int k_begin = 0;
  int k_end = 0;
  int load_slot = -1; // has the sum over K before k_begin
  int save_slot = -1; // takes the sum so far, which then does not go to D

  constexpr explicit operator bool() const { return tile >= 0; }
  [[nodiscard]] constexpr int k_tiles() const { return k_end - k_begin; }
};

// `total` things in `parts` consecutive runs whose lengths differ by at most one.
struct EvenSplit {
  int quotient = 0;
  int remainder = 0;

  constexpr EvenSplit() = default;
  constexpr EvenSplit(int total, int parts) : quotient(total / parts), remainder(total % parts) {}
  [[nodiscard]] constexpr int start(int part) const { return part * quotient + min(part, remainder); }
};

inline constexpr Index max_work_items = Index{1} << 30;

// The work of every worker. A worker only ever waits for one before it, which the GPU starts no later.
// So no block needs a later one to be resident, and a launch finishes even if other kernels hold most SMs.
struct WorkList {
  Reduction reduction = Reduction::automatic; // automatic: none
  int workers = 1;
  int items = 0; // (tile, slice) pairs that are dealt out in turn
  Divisor slices;
  bool tiles_first = false; // neighbours have the same slice of different tiles, and so read the same operands
  Divisor run;              // the tiles if so, and otherwise the slices
  Divisor k_tiles;
  EvenSplit k_split;
  int dealt_rounds = 0; // stream-K: after these, the k-tiles of the other tiles are split among the workers
  EvenSplit stream;

  constexpr WorkList() = default;

  // `resident` workers fit on the GPU at a time. There are no more slices than k-tiles.
  constexpr WorkList(int tiles, int k_tile_count, int slice_count, Reduction how, int resident)
      : reduction(how), items(tiles * slice_count), slices(slice_count), run(slice_count), k_tiles(k_tile_count),
        k_split(k_tile_count, slice_count) {
    if (how == Reduction::stream_k) {
      // Only the ragged last round and the one before it are cut, so a tile has few pieces.
      dealt_rounds = max(tiles / resident - 1, 0);
      items = dealt_rounds * resident;
      const int streamed = (tiles - items) * k_tile_count;
      workers = min(resident, streamed);
      stream = {streamed, workers};
    } else if (how == Reduction::cluster) {
      workers = items; // the sums overwrite the ring, so a block has one tile
    } else {
      // A tile's serial slices run in the same round. The fewest workers that need no more rounds do as well.
      const int together = how == Reduction::serial ? slice_count : 1;
      const int groups = items / together;
      workers = together * ceil_div(groups, ceil_div(groups, max(resident / together, 1)));
      tiles_first = slice_count > 1 && (how == Reduction::parallel || workers == items);
      if (tiles_first) run = Divisor(tiles);
    }
  }

  [[nodiscard]] constexpr int slots() const {
    if (reduction == Reduction::stream_k) return workers - 1;
    return reduction == Reduction::serial ? items - items / slices : 0;
  }

  // A worker calls this with step 0, 1, ... until no work is left.
  [[nodiscard]] constexpr Work at(int worker, int step) const {
    const int item = worker + step * workers;
    if (item >= items) return reduction == Reduction::stream_k ? streamed_at(worker, step - dealt_rounds) : Work{};
    Work work{.tile = tiles_first ? item % run : item / run, .slice = tiles_first ? item / run : item % run};
    work.k_begin = k_split.start(work.slice);
    work.k_end = k_split.start(work.slice + 1);
    if (reduction == Reduction::serial) {
      const int slot = work.tile * (slices.value - 1) + work.slice;
      if (work.slice > 0) work.load_slot = slot - 1;
      if (work.slice < slices.value - 1) work.save_slot = slot;
    }
    return work;
  }

private:
  // From the end of the worker's range backwards: the sum that the next worker needs is ready long before it does.
  [[nodiscard]] constexpr Work streamed_at(int worker, int step) const {
    const int begin = stream.start(worker);
    const int end = stream.start(worker + 1);
    const int tile = (end - 1) / k_tiles - step;
    const int base = tile * k_tiles.value;
    if (base + k_tiles.value <= begin) return {};
    return {.tile = items + tile,
            .k_begin = max(begin - base, 0),
            .k_end = min(end - base, k_tiles.value),
            .load_slot = begin > base ? worker - 1 : -1,
            .save_slot = end < base + k_tiles.value ? worker : -1};
  }
};

} // namespace gemm::detail
