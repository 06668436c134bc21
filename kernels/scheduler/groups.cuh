// Groups along M: how a warp finds the group of a tile, with no table and no kernel before it.
#pragma once

#include "jobs.cuh"

namespace gemm::detail {

// It walks through the groups 31 at a time. A lane holds where one group ends, in rows and in rows of tiles, and lane 0
// holds that for the group before.
class GroupCursor {
public:
  // The group that has this row of tiles, or past the last one a group without rows. A call must not ask for an earlier
  // row than the call before.
  GEMM_DEVICE Group find(const GroupTiles& tiles, int tile_row) {
    unsigned later = 0;
    while ((later = __ballot_sync(~0U, tile_rows_end_ > tile_row)) == 0) {
      if (first_ + 31 >= tiles.ends.count) return {};
      advance(tiles);
    }
    const int holder = __ffs(static_cast<int>(later)) - 1;
    const auto range = [&](int end) { return Range{__shfl_sync(~0U, end, holder - 1), __shfl_sync(~0U, end, holder)}; };
    return {first_ + holder - 1, range(rows_end_), range(tile_rows_end_)};
  }

  // Once find() has run out of groups. Each of `warps` warps takes some of D's lines.
  GEMM_DEVICE void zero(const UngroupedRows& ungrouped, int warp_index, int warps) const {
    const Output& d = ungrouped.d;
    const int first = __shfl_sync(~0U, rows_end_, 31);
    if (!ungrouped.zeroed || first == d.rows) return;
    const Index bytes = Index{d.row_major ? d.columns : d.rows - first} * d.element_bytes;
#pragma unroll 1
    for (int line = warp_index; line < (d.row_major ? d.rows - first : d.columns); line += warps) {
      char* to =
          d.address(d.row_major ? Position{first + line, 0} : Position{first, line}, d.row_major, d.element_bytes);
      const int unit = (reinterpret_cast<std::uintptr_t>(to) | bytes) % 16 == 0 ? 16 : 1;
#pragma unroll 1
      for (Index byte = lane() * unit; byte < bytes; byte += 32 * unit) {
        if (unit == 16) *reinterpret_cast<Chunk*>(to + byte) = {};
        else to[byte] = 0;
      }
    }
  }

private:
  int first_ = -31; // lane 1's group
  int rows_end_ = 0;
  int tile_rows_end_ = 0;

  // Combines each lane's value with those of all lanes before it.
  template <class Combine> static GEMM_DEVICE int scan(int value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const int before = __shfl_up_sync(~0U, value, distance);
      if (lane() >= distance) value = combine(before, value);
    }
    return value;
  }

  GEMM_DEVICE void advance(const GroupTiles& tiles) {
    first_ += 31;
    const int last_row = __shfl_sync(~0U, rows_end_, 31);
    const int last_tile_row = __shfl_sync(~0U, tile_rows_end_, 31);
    const int end = lane() == 0 ? last_row : tiles.ends.end(min(first_ + lane(), tiles.ends.count) - 1);
    rows_end_ = scan(end, [](int a, int b) { return max(a, b); });
    const int rows = rows_end_ - __shfl_up_sync(~0U, rows_end_, 1);
    tile_rows_end_ = scan(lane() == 0 ? last_tile_row : tiles.tile_rows(rows), [](int a, int b) { return a + b; });
  }
};

template <std::derived_from<GroupsAlongM> Scheduler> class Jobs<Scheduler> {
public:
  static constexpr bool reads_memory = true;

  GEMM_DEVICE explicit Jobs(const Scheduler& scheduler) : scheduler_(scheduler), busy_workers_(count_busy_workers()) {}

  GEMM_DEVICE Job at(const BlockPlace& place, int step) {
    const int tile = place.worker < busy_workers_ ? place.worker + step * busy_workers_ : INT32_MAX;
    const Group group = cursor_.find(scheduler_.tiles, tile / scheduler_.tiles.columns);
    return group.rows.size() > 0 ? scheduler_.job(place, group, tile) : Job{};
  }

  GEMM_DEVICE void close(int warp_index, int warps) const {
    cursor_.zero(scheduler_.ungrouped, static_cast<int>(blockIdx.x) * warps + warp_index,
                 static_cast<int>(gridDim.x) * warps);
  }

private:
  const Scheduler& scheduler_;
  int busy_workers_;
  GroupCursor cursor_;

  // The fewest that need no more waves, as in Deal: a last wave of few workers could not keep the memory busy. Ends
  // that fall make the count of tiles wrong, which costs only time.
  [[nodiscard]] GEMM_DEVICE int count_busy_workers() const {
    const GroupTiles& tiles = scheduler_.tiles;
    unsigned rows = 0;
#pragma unroll 4
    for (int group = lane(); group < tiles.ends.count; group += 32)
      rows += tiles.tile_rows(tiles.ends.range(group).size());
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) rows += __shfl_xor_sync(~0U, rows, distance);
    const unsigned count = min(max(__shfl_sync(~0U, rows, 0) * tiles.columns.value, 1U), 1U << 30);
    return static_cast<int>(ceil_div(count, ceil_div(count, static_cast<unsigned>(scheduler_.workers))));
  }
};

// A group does not start on a block of 16 rows, so a lane saves its accumulators in pairs.
template <class P>
GEMM_DEVICE bool reduce(const ReducingGroupsAlongM& scheduler, const Job& job, WarpPlace place,
                        Accumulators<P>& accumulators) {
  using S = Accumulators<P>;
  using Partial = typename P::Partial;
  const Slices& slices = scheduler.slices;
  if (slices.count == 0) return true;
  const Position first = LaneLayout().position(place.in(job.origin), 0);
#pragma unroll
  for (int half = 0; half < 2 * S::blocks; ++half) {
    const int row = first.row + half / 2 * S::row_step + half % 2 * 8;
    if (row >= job.group.end) break;
    auto* to = static_cast<Partial*>(slices.data) + partial_offset(row, first.column, slices.block_columns);
#pragma unroll
    for (int column = 0; column < S::columns; column += 8) {
      const auto* pair = &accumulators.at(half / 2, column / 2 + half % 2 * 2);
      if (first.column + column < slices.columns)
        *reinterpret_cast<Vector<Partial, 2>*>(to + partial_offset(0, column, 0)) = {convert<Partial>(pair[0]),
                                                                                     convert<Partial>(pair[1])};
    }
  }
  return false;
}

} // namespace gemm::detail
