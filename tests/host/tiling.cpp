// How a launch covers a product: the way of its tile order, and the width of its tiles.
#include "../../runtime/tiling.hpp"
#include "../../modules/core/contract/scheduler/split_k.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

#include <set>

using namespace gemm;
using namespace gemm::detail;

namespace {

constexpr Plan hopper_plan(Tile tile) {
  return make_plan(
      {.arch = Arch::sm90, .a = {Type::f16}, .b = {Type::f16, Order::column_major}, .d = {Type::f16}, .tile = tile});
}

Tiling tiling_of(const Plan& plan, const Strategy& strategy, const Shape& shape, const Gpu& gpu = {}) {
  Tiling tiling;
  REQUIRE(make_tiling({plan}, strategy, shape, gpu, tiling) == Obstacle::none);
  return tiling;
}

TileIndex second_tile(Cluster cluster, const Shape& shape) {
  constexpr Plan plan = hopper_plan({128, 128});
  return tile_order(plan, tiling_of(plan, {cluster}, shape)).locate(1);
}

} // namespace

TEST_CASE("neighbours share the operand that no multicast shares") {
  constexpr Shape square{4096, 4096, 4096};
  CHECK(second_tile({2, 1}, square).n == 1);
  CHECK(second_tile({1, 2}, square).m == 1);
}

TEST_CASE("without a cluster, tiles go along the shorter side") {
  CHECK(second_tile({1, 1}, {512, 4096, 4096}).m == 1);
  CHECK(second_tile({1, 1}, {4096, 512, 4096}).n == 1);
}

TEST_CASE("a thin product's tiles are narrowed until nearly every SM has one") {
  constexpr Plan plan = hopper_plan({64, 64});
  CHECK(narrowed(plan, {}, {3, 4608, 3584}, {}).tile_columns == 40);
  CHECK(narrowed(plan, {}, {3, 132 * 64, 3584}, {}).tile_columns == 0);
  CHECK(narrowed(plan, {}, {200, 4608, 3584}, {}).tile_columns == 0);
}

TEST_CASE("narrowed tiles cover the product in no more waves") {
  Random random(18);
  int narrower = 0;
  for (int draw = 0; draw < 5000; ++draw) {
    const Plan plan = hopper_plan({64, 16 * random.between(1, 12)});
    const Shape shape{random.between(1, 64), random.size(17), 4096};
    const Gpu gpu{.sms = random.between(16, 150)};
    const Strategy whole = requested_strategy({1, 1}, random.between(1, 4), Reduction::cluster);
    const Tiling before = tiling_of(plan, whole, shape, gpu);
    const Tiling after = tiling_of(plan, narrowed(plan, whole, shape, gpu), shape, gpu);
    INFO(shape.n, " columns in tiles of ", plan.tile.n, " and ", whole.slices, " slices, on ", gpu.sms, " SMs");
    const int at_once = before.resident_workers / whole.slices;
    REQUIRE(after.tile_columns % 8 == 0);
    REQUIRE(after.columns * after.tile_columns >= shape.n);
    REQUIRE(ceil_div(after.columns, at_once) == ceil_div(before.columns, at_once));
    narrower += after.tile_columns < plan.tile.n ? 1 : 0;
  }
  CHECK(narrower > 500);
}

TEST_CASE("the blocks' parts of their tiles cover D once") {
  Random random(21);
  for (int draw = 0; draw < 500; ++draw) {
    const Plan plan = hopper_plan({64 * random.between(1, 2), 16 * random.between(1, 12)});
    const Cluster cluster{random.between(1, 2), random.between(1, 3)};
    const Shape shape{random.size(11), random.size(11), 512, random.size(2)};
    const Tiling tiling = tiling_of(plan, {cluster}, shape);
    const TileGrid grid(plan, tiling);
    Index covered = 0;
    std::set<std::array<int, 3>> origins;
    for (int block = 0; block < tiling.blocks; ++block) {
      const BlockPlace place = grid.place(block);
      for (int tile = place.worker; tile < tiling.deal.tiles; tile += tiling.deal.workers) {
        const auto [row, column, batch] = grid.origin(place, tile);
        REQUIRE((row % plan.tile.m == 0 && column % plan.tile.n == 0 && batch < shape.batches));
        REQUIRE(origins.insert({row, column, batch}).second);
        covered += max(min(shape.m - row, plan.tile.m), 0) * max(min(shape.n - column, plan.tile.n), 0);
      }
    }
    REQUIRE(covered == shape.m * shape.n * shape.batches);
  }
}

TEST_CASE("a cluster reduction whose tile fits the stages has room for one sender or more") {
  for (const int rows : {64, 128, 256})
    for (int columns = 8; columns <= 192; columns += 8)
      for (int slices = 2; slices <= max_cluster_blocks; ++slices) {
        const Plan plan = hopper_plan({rows, columns});
        Tiling tiling;
        if (make_tiling({plan}, {{1, 1}, slices, Split::cluster}, {64, 64, 4096}, {}, tiling) != Obstacle::none)
          continue;
        const int at_once = cluster_senders_at_once(plan, slices);
        REQUIRE(at_once >= 1);
        REQUIRE(at_once * ceil_div(warps_on_tile(plan), slices) * (rows / warps_on_tile(plan)) * columns * 4 <=
                plan.shared.staging_offset);
      }
}

TEST_CASE("a cluster size that does not fit the GPU is told apart from one that was not counted") {
  constexpr Plan plan = hopper_plan({128, 128});
  Gpu gpu{.sms = 8};
  Tiling tiling;
  CHECK(make_tiling({plan}, {{2, 2}}, {512, 512, 512}, gpu, tiling) == Obstacle::none);
  gpu.sms_in_clusters[4] = -1;
  CHECK(make_tiling({plan}, {{2, 2}}, {512, 512, 512}, gpu, tiling) == Obstacle::too_few_sms);
}
