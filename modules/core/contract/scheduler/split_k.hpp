// The scheduler that can also cut K: into slices, with any reduction, or as stream-K. kernels/scheduler/split_k.cuh
// adds the pieces up.
#pragma once

#include "tile_grid.hpp"

namespace gemm::detail {

// A tile and a range of K, in k-tiles. Slots hold partial sums that one worker hands to another.
struct Work {
  int tile = 0;
  int slice = 0;
  int k_begin = 0;
  int k_end = 0;      // 0 if none is left
  int load_slot = -1; // has the sum over K before k_begin
  int save_slot = -1; // takes the sum so far, which then does not go to D

  constexpr explicit operator bool() const { return k_end > 0; }
};

// `total` things in `parts` consecutive runs whose lengths differ by at most one.
struct EvenSplit {
  int quotient;
  int remainder;

  constexpr EvenSplit(int total, int parts) : quotient(total / parts), remainder(total % parts) {}
  [[nodiscard]] constexpr int start(int part) const { return part * quotient + min(part, remainder); }
};

// The work of every worker. A worker only ever waits for one before it, which the GPU starts no later.
// So no block needs a later one to be resident, and a launch finishes even if other kernels hold most SMs.
class WorkList {
public:
  Split split;
  int slices;

  constexpr explicit WorkList(const Deal& deal)
      : split(deal.split), slices(deal.slices), workers_(deal.workers), items_(deal.items),
        tiles_first_(deal.tiles_first), run_(deal.tiles_first ? deal.tiles : deal.slices),
        k_split_(deal.k_tiles, deal.slices), k_tiles_(deal.k_tiles), dealt_waves_(deal.items / deal.workers),
        stream_(split == Split::stream_k ? deal.streamed_k_tiles() : 0, deal.workers) {}

  [[nodiscard]] constexpr Work at(int worker, int step) const {
    const int item = worker + step * workers_;
    if (item >= items_) return split == Split::stream_k ? streamed_at(worker, step - dealt_waves_) : Work{};
    Work work{.tile = tiles_first_ ? item % run_ : item / run_, .slice = tiles_first_ ? item / run_ : item % run_};
    work.k_begin = k_split_.start(work.slice);
    work.k_end = k_split_.start(work.slice + 1);
    if (split == Split::serial) {
      const int slot = work.tile * (slices - 1) + work.slice;
      if (work.slice > 0) work.load_slot = slot - 1;
      if (work.slice < slices - 1) work.save_slot = slot;
    }
    return work;
  }

private:
  int workers_;
  int items_;
  bool tiles_first_;
  Divisor run_; // the tiles if they come first, and otherwise the slices
  EvenSplit k_split_;
  Divisor k_tiles_;
  int dealt_waves_; // stream-K: after these, the k-tiles of the other tiles are split among the workers
  EvenSplit stream_;

  // From the end of the worker's range backwards: the sum that the next worker needs is ready long before it does.
  [[nodiscard]] constexpr Work streamed_at(int worker, int step) const {
    const int begin = stream_.start(worker);
    const int end = stream_.start(worker + 1);
    const int tile = (end - 1) / k_tiles_ - step;
    const int base = tile * k_tiles_.value;
    if (base + k_tiles_.value <= begin) return {};
    return {.tile = items_ + tile,
            .k_begin = max(begin - base, 0),
            .k_end = min(end - base, k_tiles_.value),
            .load_slot = begin > base ? worker - 1 : -1,
            .save_slot = end < base + k_tiles_.value ? worker : -1};
  }
};

// The partial sums that the reducing kernel adds up: `count` whole batches of M x N, in blocks of 16 x 8.
struct Slices {
  void* data;
  Index batch_elements;
  int count; // 0 if the multiplying kernel writes D itself
  int rows;
  int columns;
  int batches;
  int block_columns;

  constexpr explicit Slices(const Launch& launch)
      : data(launch.scratch + launch.tiling.slices_offset), batch_elements(launch.tiling.batch_elements),
        count(launch.tiling.reduced_slices), rows(static_cast<int>(launch.shape.m)),
        columns(static_cast<int>(launch.shape.n)), batches(static_cast<int>(launch.shape.batches)),
        block_columns(ceil_div(columns, 8)) {}
};

// In a cluster reduction, each warp's accumulators go to the block of one slice, whose stages take them. This many
// of the other slices fit there at a time.
constexpr int cluster_senders_at_once(const Plan& plan, int slices) {
  const int warp_bytes = plan.warp_tile.m * plan.warp_tile.n * bytes(plan.accumulator);
  return min(slices - 1, plan.shared.staging_offset / (ceil_div(warps_on_tile(plan), slices) * warp_bytes));
}

struct SplitJob : Job {
  int slice = 0;
  int load_slot = -1;
  int save_slot = -1;
};

struct SplitK {
  WorkList work;
  TileGrid grid;
  Divisor cluster_slices;
  int senders_at_once;
  int columns_of_warp;
  Slices slices;
  void* slots;
  // A slot is ready when its flag holds this launch's token, and its reader clears the flag. So the workspace
  // needs no clearing, which would cost a second launch; junk matches a token with a chance of 2^-64.
  void* flags;
  std::uint64_t token;

  static constexpr bool serves(const Shape& /*shape*/, const Tiling& /*tiling*/) { return true; }

  constexpr explicit SplitK(const Launch& launch)
      : work(launch.tiling.deal), grid(launch.build.plan, launch.tiling), cluster_slices(work.slices),
        senders_at_once(work.split == Split::cluster ? cluster_senders_at_once(launch.build.plan, work.slices) : 0),
        columns_of_warp(warp_columns(launch.build.plan, launch.tiling)), slices(launch),
        slots(launch.scratch + launch.tiling.slots_offset), flags(launch.scratch), token(launch.token) {}

  [[nodiscard]] constexpr BlockPlace place(int block) const { return grid.place(block); }

  [[nodiscard]] constexpr SplitJob job(const BlockPlace& place, int step) const {
    const Work next = work.at(place.worker, step);
    return {{grid.origin(place, next.tile), next.k_begin, next.k_end}, next.slice, next.load_slot, next.save_slot};
  }
};

} // namespace gemm::detail
