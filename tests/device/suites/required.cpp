// The Configs that the library must run, at the sizes that are hardest for each.
#include <doctest/doctest.h>

#include <functional>
#include <vector>

import catalog;
using namespace harness;

namespace {

// Runs the `count` required kernels whose plan is as `wanted` says.
void expect_row(std::size_t count, const Wanted& wanted, Arch needed = Arch::sm90) {
  if (skips_without(needed)) return;
  const Routes row = kernels(Group::required, wanted);
  REQUIRE(row.size() == count);
  Cases cases;
  for (const Route& kernel : row) {
    const Plan& plan = *kernel.plan;
    const Index a = plan.a.alignment;
    const Index all_stages = Index{plan.tile.k} * plan.stages;
    for (const Index m : {a, 512 - 3 * a})
      for (const Index n : {a, 512 - 2 * a})
        for (const Index k : {a, all_stages - a, 3 * all_stages - a})
          for (const Index batches : {1, 2, 3, 5, 7})
            cases.push_back(on(kernel, {.shape = {m, n, k, batches}, .beta = 2}));
    // Over three tiles for each block of the whole GPU.
    const Index tiles_n = (3 * gpu().sms * plan.blocks_per_sm + 15) / 16 + 1;
    if (plan.math == Math::wgmma)
      cases.push_back(
          on(kernel, {.shape = {16 * plan.tile.m - a, tiles_n * plan.tile.n - a, plan.tile.k + a}, .beta = 2}));
  }
  expect_right(cases);
}

bool is_tma(const Plan& plan, Tile tile, Type accumulator, Type output) {
  return plan.loader == Loader::tma && plan.tile == tile && plan.accumulator == accumulator && plan.d.type == output;
}

bool is_cp_async(const Plan& plan, int alignment) {
  return plan.math == Math::wgmma && plan.loader == Loader::cp_async && plan.a.alignment == alignment;
}

void expect_simt_row(Tile tile, Type accumulator) {
  expect_row(
      1,
      [&](const Plan& plan) {
        return plan.math == Math::simt && plan.tile == tile && plan.accumulator == accumulator && plan.stages == 2;
      },
      Arch::sm75);
}

void expect_schedule_row(Schedule schedule) {
  for (const Cluster cluster : {Cluster{1, 1}, {2, 1}})
    expect_row(1, [&](const Plan& plan) {
      return is_tma(plan, {128, 128, 64}, Type::f32, Type::f32) && plan.schedule == schedule &&
             plan.cluster == cluster && plan.store == Store::tma;
    });
}

} // namespace

TEST_SUITE("required") {
  TEST_CASE("128x128x32 with 3 stages") {
    expect_row(1,
               [](const Plan& plan) { return is_tma(plan, {128, 128, 32}, Type::f32, Type::f16) && plan.stages == 3; });
  }
  TEST_CASE("128x128x32 with automatic stages") {
    expect_row(4,
               [](const Plan& plan) { return is_tma(plan, {128, 128, 32}, Type::f32, Type::f16) && plan.stages > 3; });
  }
  TEST_CASE("alignment 4 loads by cp.async") {
    expect_row(2, [](const Plan& plan) { return is_cp_async(plan, 4); });
  }
  TEST_CASE("128x128x32 with f16 sums") {
    expect_row(1, [](const Plan& plan) { return is_tma(plan, {128, 128, 32}, Type::f16, Type::f16); });
  }
  TEST_CASE("64x64x64 with 5 stages") {
    expect_row(1,
               [](const Plan& plan) { return is_tma(plan, {64, 64, 64}, Type::f32, Type::f16) && plan.stages == 5; });
  }
  TEST_CASE("alignment 2 loads by cp.async and stores from registers") {
    expect_row(1, [](const Plan& plan) { return is_cp_async(plan, 2) && plan.store == Store::registers; });
  }
  TEST_CASE("a 2x2 cluster with f16 sums") {
    expect_row(1, [](const Plan& plan) {
      return is_tma(plan, {64, 128, 64}, Type::f16, Type::f16) && plan.cluster == Cluster{2, 2};
    });
  }
  TEST_CASE("a 2x2 cluster with f32 output") {
    expect_row(3, [](const Plan& plan) {
      return is_tma(plan, {64, 128, 64}, Type::f32, Type::f32) && plan.cluster == Cluster{2, 2};
    });
  }
  TEST_CASE("clusters with a side of 4") {
    for (const Cluster cluster : {Cluster{1, 4}, {2, 4}, {4, 1}, {4, 2}})
      expect_row(1, [&](const Plan& plan) {
        return is_tma(plan, {64, 128, 64}, Type::f32, Type::f32) && plan.cluster == cluster;
      });
  }
  TEST_CASE("pingpong") { expect_schedule_row(Schedule::pingpong); }
  TEST_CASE("cooperative") { expect_schedule_row(Schedule::cooperative); }
  TEST_CASE("SIMT 128x128x8") { expect_simt_row({128, 128, 8}, Type::f32); }
  TEST_CASE("SIMT 64x128x8") { expect_simt_row({64, 128, 8}, Type::f32); }
  TEST_CASE("SIMT 128x64x8") { expect_simt_row({128, 64, 8}, Type::f32); }
  TEST_CASE("SIMT 64x64x8") { expect_simt_row({64, 64, 8}, Type::f32); }
  TEST_CASE("SIMT 128x128x8 with f16 sums") { expect_simt_row({128, 128, 8}, Type::f16); }
}

namespace {

void expect_half_simt(Order a, Order b, const std::vector<Index>& depths) {
  const Routes kernel = kernels(Group::half_simt, [&](const Plan& plan) {
    return plan.math == Math::simt && plan.accumulator == Type::f16 && plan.a.order == a && plan.b.order == b;
  });
  REQUIRE(kernel.size() == 1);
  Cases cases;
  for (const Index k : depths) add(cases, kernel, {.shape = {128, 64, k}});
  for (const Shape shape : {Shape{256, 64, 16}, {128, 128, 16}, {256, 128, 16}}) add(cases, kernel, {.shape = shape});
  expect_right(cases);
}

} // namespace

TEST_SUITE("simt-half") {
  TEST_CASE("half SIMT NT") { expect_half_simt(Order::column_major, Order::row_major, {1, 8, 9, 16, 64}); }
  TEST_CASE("half SIMT NN") { expect_half_simt(Order::column_major, Order::column_major, {2, 8, 10, 16, 64}); }
  TEST_CASE("half SIMT TN") { expect_half_simt(Order::row_major, Order::column_major, {8, 10, 16, 64}); }
  TEST_CASE("half SIMT TT") { expect_half_simt(Order::row_major, Order::row_major, {8, 10, 16, 64}); }
}
