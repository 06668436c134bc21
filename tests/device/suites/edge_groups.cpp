// Grouped products whose results are known, and what a caller may leave in device memory.
#include "../gpu_helpers.hpp"

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

Routes routes_for(Grouping grouping) {
  Routes routes = kernels(Group::grouped, [&](const Plan& plan) { return grouping_of(plan) == grouping; });
  std::erase_if(routes, [](const Route& route) { return route.own_epilogue; });
  return library_and(routes);
}

// A is all ones. Group g's weights are g + 1 if `numbered`, and otherwise 1. Along K, B is a gradient of ones.
void expect_known(const Sizes& sizes, Index side, Index spare, bool numbered) {
  Cases cases;
  for (const Grouping grouping : all_groupings)
    for (const bool zero : {false, true}) {
      Case test = grouped(grouping, sizes,
                          {.shape = {0, 24, side}, .d = {Type::f32}, .options = {.zero_ungrouped_rows = zero}}, spare);
      const auto weight = [=](Index group) { return static_cast<double>(numbered ? group + 1 : 1); };
      test.given = {.a = constant(1),
                    .b = [=](Index, Index, Index group) { return weight(group); },
                    .d =
                        [=, ends = test.ends](Index row, Index, Index batch) {
                          if (grouping == Grouping::along_k) return static_cast<double>(sizes[batch]);
                          const Index group = std::ranges::upper_bound(ends, row) - ends.begin();
                          return group == std::ssize(ends) ? 0 : static_cast<double>(side) * weight(group);
                        }};
      if (!zero || grouping != Grouping::along_k) add(cases, routes_for(grouping), test);
    }
  expect_right(cases);
}

void upload(const void* to, const std::vector<std::int32_t>& values) {
  must(cudaMemcpyAsync(const_cast<void*>(to), values.data(), values.size() * sizeof values[0], cudaMemcpyHostToDevice,
                       stream()));
  must(cudaStreamSynchronize(stream()));
}

// 257 groups of one row of ones, with weights that are all g mod 7. B is too large for the host to fill.
void expect_huge_weights() {
  constexpr Index groups = 257;
  constexpr Index n = 2048;
  constexpr Index k = 7168;
  constexpr std::size_t b_bytes = groups * n * k * sizeof(f16);
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  must(cudaMemGetInfo(&free_bytes, &total_bytes));
  if (b_bytes > free_bytes / 10 * 9) return skip("this GPU has too little free memory");
  const Buffer weights(b_bytes, true);
  const auto b = AnyMutableView(Type::f16, weights.data(), k, n, Order::column_major).batched(groups, n * k);
  for (Index group = 0; group < groups; ++group)
    fill_halves(b.batch(group).data(), n * k, f16(group % 7).bits, stream());
  const Route route = tampered(through_matmul(), [&](Call& call) { call.b = b; });
  const Given given{.a = constant(1), .d = [](Index row, Index, Index) { return static_cast<double>(k * (row % 7)); }};
  for (const Grouping grouping : {Grouping::along_m, Grouping::gathered})
    expect_right(grouped(grouping, Sizes(groups, 1),
                         {.route = route,
                          .shape = {0, n, k},
                          .b = {.order = Order::column_major, .batches = Batches::single},
                          .d = {Type::f32},
                          .given = given}));
}

} // namespace

TEST_SUITE("groups") {
  TEST_CASE("sizes that fit no tile") { expect_known({5, 7, 9, 11}, 64, 0, true); }
  TEST_CASE("empty groups") { expect_known({162, 0, 2577, 446, 0, 83}, 64, 0, false); }
  TEST_CASE("only empty groups") {
    for (const Index spare : {0, 64}) expect_known({0, 0, 0}, 64, spare, false);
  }
  TEST_CASE("rows past the last group hold NaN") { expect_known({16, 24}, 32, 24, false); }
  TEST_CASE("the weights have over 2^31 elements") { expect_huge_weights(); }

  TEST_CASE("ends that fall or pass the last row, and indices outside A") {
    const std::vector<std::vector<std::int32_t>> bad_ends{{200, 100, 250, 40},
                                                          {-5, 70, -1, 140},
                                                          {100, 301, 400, 200},
                                                          {INT32_MAX, INT32_MIN, INT32_MAX, 0},
                                                          {INT32_MIN, INT32_MIN, 9, INT32_MAX},
                                                          {-4, -3, -2, -1},
                                                          {75, 150, 225, 300}};
    Cases cases;
    for (const Grouping grouping : all_groupings) {
      Case test = grouped(grouping, {300}, {.shape = {0, 136, 72}, .gather = Gather{300, true}});
      for (const auto& ends : bad_ends) {
        test.ends = ends;
        test.options.zero_ungrouped_rows = grouping != Grouping::along_k && !test.options.zero_ungrouped_rows;
        add(cases, routes_for(grouping), test);
      }
      // More than a warp reads at once.
      Dice dice(1, 3);
      test.ends.resize(100);
      for (int group = 0; std::int32_t& end : test.ends) end = 3 * group++ + static_cast<int>(dice.below(81)) - 40;
      add(cases, routes_for(grouping), test);
    }
    expect_right(cases);
  }

  TEST_CASE("a graph outlives its sizes") {
    for (const Grouping grouping : all_groupings)
      for (const Route& route : routes_for(grouping)) {
        const Case test = on(route, grouped(grouping, {3, 200, 0, 97}, {.shape = {0, 136, 72}}));
        Trial trial(test, Values::integers);
        const Turn turn(trial.line());
        const void* const ends = trial.call().options.ends.data();
        upload(ends, {150, 150, 290, 300});
        Graph graph(route, trial.call());
        static_cast<void>(graph.replay());
        upload(ends, test.ends);
        const Status status = graph.replay();
        expect_no_fault(trial.line(), status ? trial.judge() : "REFUSED: " + status.message());
      }
  }
}
