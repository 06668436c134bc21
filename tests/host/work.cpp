// The index arithmetic that deals tiles and slices of K to blocks.
#include "../../modules/core/api/names.hpp"
#include "../../modules/core/contract/scheduler/groups_along_m.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <set>
#include <utility>
#include <vector>

using namespace gemm;
using namespace gemm::detail;

namespace {

struct Case {
  int tiles;
  int k_tiles;
  int slices;
  Split split;
  int resident;

  [[nodiscard]] Deal deal() const { return {tiles, k_tiles, slices, split, resident}; }
  [[nodiscard]] std::string describe() const {
    return text("split ", static_cast<int>(split), ": ", tiles, " tiles, ", k_tiles, " k-tiles, ", slices, " slices, ",
                resident, " resident");
  }
};

Case any_case(Random& random, Split split) {
  const bool sliced = split != Split::none && split != Split::stream_k;
  const int k_tiles = random.size(6);
  return {random.size(9), k_tiles, sliced ? min(random.size(3), k_tiles) : 1, split, random.size(8)};
}

std::vector<Work> work_of(const WorkList& list, int worker) {
  std::vector<Work> all;
  for (int step = 0; const Work work = list.at(worker, step); ++step) all.push_back(work);
  return all;
}

// Runs the workers one at a time and in order, as a GPU with one free SM would. So it fails if a worker
// waits for a later one, as well as if a sum is lost, repeated or added out of K's order.
class Simulation {
public:
  explicit Simulation(const Case& launch)
      : launch_(launch), list_(launch.deal()), slots_(launch.deal().slots()), summed_k_(launch.tiles),
        results_(launch.tiles) {}

  void run() {
    for (int worker = 0; worker < launch_.deal().workers; ++worker) {
      const std::vector<Work> works = work_of(list_, worker);
      REQUIRE(!works.empty());
      for (const Work& work : works) perform(worker, work);
    }
    const bool hands_on = launch_.split == Split::serial || launch_.split == Split::stream_k;
    REQUIRE(std::ranges::count(summed_k_, launch_.k_tiles) == launch_.tiles);
    REQUIRE(std::ranges::count(results_, hands_on ? 1 : launch_.slices) == launch_.tiles);
    // A reader clears its flag; one left set would be mistaken for a sum when a graph replays.
    REQUIRE(std::ranges::all_of(slots_, [](const auto& slot) { return !slot || slot->taken; }));
  }

private:
  struct Handover {
    int worker;
    int tile;
    int k_end;
    bool taken = false;
  };

  Case launch_;
  WorkList list_;
  std::vector<std::optional<Handover>> slots_;
  std::vector<int> summed_k_;
  std::vector<int> results_;
  std::set<std::pair<int, int>> covered_;

  void perform(int worker, const Work& work) {
    REQUIRE((work.tile < launch_.tiles && work.slice < launch_.slices));
    REQUIRE((0 <= work.k_begin && work.k_begin <= work.k_end && work.k_end <= launch_.k_tiles));
    for (int k = work.k_begin; k < work.k_end; ++k) REQUIRE(covered_.emplace(work.tile, k).second);
    summed_k_[work.tile] += work.k_end - work.k_begin;
    if (work.load_slot >= 0) take(slots_.at(work.load_slot), worker, work);
    if (work.save_slot < 0) ++results_[work.tile];
    else REQUIRE(!std::exchange(slots_.at(work.save_slot), Handover{worker, work.tile, work.k_end}));
  }

  static void take(std::optional<Handover>& slot, int worker, const Work& work) {
    REQUIRE(slot.has_value());
    REQUIRE((slot->worker < worker && slot->tile == work.tile && slot->k_end == work.k_begin));
    REQUIRE(!std::exchange(slot->taken, true));
  }
};

} // namespace

static_assert(100 / Divisor(7) == 14 && 100 % Divisor(7) == 2 && INT_MAX / Divisor() == INT_MAX);

TEST_CASE("Divisor divides as the operator does") {
  Random random(9);
  std::vector<int> divisors{INT_MAX};
  for (int small = 1; small <= 2000; ++small) divisors.insert(divisors.end(), {small, random.size(30)});
  for (int log2 = 2; log2 <= 30; ++log2) divisors.insert(divisors.end(), {(1 << log2) - 1, 1 << log2, (1 << log2) + 1});
  for (const int value : divisors) {
    const Divisor divisor(value);
    const int top = INT_MAX / value * value; // rounding errors are largest just below a large multiple
    for (const int dividend : {0, value - 1, value, top - 1, top, INT_MAX, random.between(0, INT_MAX)}) {
      INFO(dividend, " / ", value);
      REQUIRE(dividend / divisor == dividend / value);
      REQUIRE(dividend % divisor == dividend % value);
    }
  }
}

TEST_CASE("the tile order visits every tile once") {
  Random random(10);
  for (int draw = 0; draw < 1000; ++draw) {
    const auto [rows, columns, batches, band] =
        std::array{random.size(5), random.size(5), random.size(2), random.size(5)};
    INFO(rows, " x ", columns, " x ", batches, " in bands of ", band);
    const bool transposed = draw % 2 == 1;
    TileOrder order(transposed ? columns : rows, transposed ? rows : columns, band);
    order.transposed = transposed;
    std::vector<bool> seen(rows * columns * batches);
    for (int tile = 0; tile < std::ssize(seen); ++tile) {
      const auto [m, n, batch] = order.locate(tile);
      REQUIRE((m >= 0 && m < rows && n >= 0 && n < columns && batch >= 0 && batch < batches));
      seen[(batch * rows + m) * columns + n] = true;
    }
    REQUIRE(std::ranges::count(seen, false) == 0);
  }
}

TEST_CASE("the tiles in flight share few rows and columns") {
  const TileOrder order(64, 64, 8);
  for (int first = 0; first + 128 <= 64 * 64; first += 37) {
    std::set<int> rows;
    std::set<int> columns;
    for (int tile = first; tile < first + 128; ++tile) {
      rows.insert(order.locate(tile).m);
      columns.insert(order.locate(tile).n);
    }
    REQUIRE(rows.size() + columns.size() <= 16 + 17); // row by row it would be 2 + 64
  }
}

TEST_CASE("a group's tiles are each visited once, and those of a band are neighbours") {
  Random random(31);
  for (int draw = 0; draw < 500; ++draw) {
    const int columns = random.size(5);
    const GroupTiles tiles{{}, Divisor(64), Divisor(columns), 1 << random.between(0, 4)};
    const int first_row = random.between(0, (1 << 30) / columns - 64);
    const int rows = random.size(6);
    const Group group{7, {}, {first_row, first_row + rows}};
    INFO(rows, " x ", columns, " from ", first_row, " in bands of ", tiles.band);
    std::set<std::pair<int, int>> seen;
    for (int tile = 0; tile < rows * columns; ++tile) {
      const TileIndex index = tiles.locate(group, first_row * columns + tile);
      REQUIRE((index.m >= 0 && index.m < rows && index.n >= 0 && index.n < columns && index.batch == 7));
      REQUIRE(index.m / tiles.band == tile / columns / tiles.band);
      REQUIRE(seen.emplace(index.m, index.n).second);
    }
  }
}

TEST_CASE("any ends stay inside a panel") {
  constexpr std::array ends{INT_MIN, 130, 110, 99, INT_MAX};
  const GroupEnds panel{ends.data(), ends.size(), 100, 50};
  constexpr std::array<std::pair<int, int>, ends.size()> expected{{{0, 0}, {0, 30}, {30, 30}, {10, 10}, {0, 50}}};
  for (int group = 0; group < panel.count; ++group)
    CHECK(std::pair(panel.range(group).begin, panel.range(group).end) == expected[group]);
}

TEST_CASE("a ragged map gives zeros and then a group's lines") {
  for (const Range group : {Range{0, 1}, Range{5, 69}, Range{77, 200}, Range{1 << 29, 1 << 30}}) {
    const int padded = round_up(group.size(), 64);
    const Box first = Box::in_group(8, 0, group, padded);
    const Box last = Box::in_group(8, padded - 1, group, padded);
    CHECK(first.along_line == 8);
    CHECK(first.line == group.size() - padded);
    CHECK(first.batch == group.begin);
    CHECK(last.line + last.batch == group.end - 1);
  }
  const Box empty = Box::in_group(8, 63, {200, 200}, 64);
  CHECK((empty.line < 0 && empty.batch == 0));
}

TEST_CASE("every k-tile of every tile is summed once and a worker waits only for an earlier one") {
  Random random(11);
  for (const Split split : {Split::none, Split::parallel, Split::serial, Split::cluster, Split::stream_k})
    for (int draw = 0; draw < 400; ++draw) {
      const Case launch = any_case(random, split);
      INFO(launch.describe());
      Simulation(launch).run();
    }
}

TEST_CASE("neighbours share a slice of K, unless they must sum a tile together") {
  CHECK(WorkList(Deal(16, 64, 8, Split::parallel, 132)).at(1, 0).slice == 0);
  CHECK(WorkList(Deal(16, 64, 8, Split::serial, 132)).at(1, 0).slice == 0);
  CHECK(WorkList(Deal(99, 64, 8, Split::serial, 132)).at(1, 0).slice == 1); // in several waves
  CHECK(WorkList(Deal(16, 64, 8, Split::cluster, 132)).at(1, 0).slice == 1);
}

TEST_CASE("persistent workers fit on the GPU and get equal shares") {
  Random random(12);
  for (const Split split : {Split::none, Split::parallel, Split::serial, Split::stream_k})
    for (int draw = 0; draw < 400; ++draw) {
      const Case launch = any_case(random, split);
      INFO(launch.describe());
      const Deal deal = launch.deal();
      const WorkList list(deal);
      REQUIRE(deal.workers <= max(launch.resident, split == Split::serial ? launch.slices : 1));
      std::vector<int> shares(deal.workers); // in k-tiles for stream-K, and in items for the others
      for (int worker = 0; worker < deal.workers; ++worker)
        for (const Work& work : work_of(list, worker))
          shares[worker] += split == Split::stream_k ? work.k_end - work.k_begin : 1;
      REQUIRE(std::ranges::max(shares) - std::ranges::min(shares) <= 1);
    }
}

TEST_CASE("the largest work list stays within 32 bits") {
  constexpr int tiles = max_work_items;
  constexpr Deal deal(tiles, 1, 1, Split::none, 132);
  constexpr WorkList list(deal);
  constexpr int last_step = (tiles - 1) / deal.workers;
  CHECK(list.at((tiles - 1) % deal.workers, last_step).tile == tiles - 1);
  CHECK(!list.at(deal.workers - 1, last_step + 1));
  CHECK(TileOrder(1 << 15, 1 << 15, 8).locate(tiles - 1).m == (1 << 15) - 1);
}
