// How a launch covers a product: the way of its tile order, and the width of its tiles.
#include "../../runtime/tiling.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

using namespace gemm;
using namespace gemm::detail;

namespace {

constexpr Plan hopper_plan(Tile tile) {
  return make_plan(
      {.arch = Arch::sm90, .a = {Type::f16}, .b = {Type::f16, Order::column_major}, .d = {Type::f16}, .tile = tile});
}

TileIndex second_tile(Cluster cluster, const Shape& shape) {
  constexpr Plan plan = hopper_plan({128, 128});
  return tile_order(plan, cluster, Tiling(plan, {cluster}, shape, {})).locate(1);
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

TEST_CASE("narrowed tiles cover the product in no more rounds") {
  Random random(18);
  int narrower = 0;
  for (int draw = 0; draw < 5000; ++draw) {
    const Plan plan = hopper_plan({64, 16 * random.between(1, 12)});
    const Shape shape{random.between(1, 64), random.size(17), 4096};
    const Gpu gpu{.sms = random.between(16, 150)};
    const Strategy whole = requested_strategy({1, 1}, random.between(1, 4), Reduction::cluster);
    const Tiling before(plan, whole, shape, gpu);
    const Tiling after(plan, narrowed(plan, whole, shape, gpu), shape, gpu);
    INFO(shape.n, " columns in tiles of ", plan.tile.n, " and ", whole.slices, " slices, on ", gpu.sms, " SMs");
    const int at_once = before.resident_workers / whole.slices;
    REQUIRE(after.tile_columns % 8 == 0);
    REQUIRE(after.columns * after.tile_columns >= shape.n);
    REQUIRE(ceil_div(after.columns, at_once) == ceil_div(before.columns, at_once));
    narrower += after.tile_columns < plan.tile.n ? 1 : 0;
  }
  CHECK(narrower > 500);
}
