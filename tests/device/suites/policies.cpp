// Each policy in each layout, and split-K on each.
#include <doctest/doctest.h>

#include <functional>
#include <vector>

import catalog;
using namespace harness;

namespace {

void expect_split_k(Reduction reduction) {
  Cases cases;
  for (const Route& route : everywhere())
    for (const Shape shape : {Shape{8, 8, 2048}, {8, 8, 2056}, {264, 72, 520}, {264, 520, 120}, {264, 520, 264}})
      for (const int slices : {1, 2, 4, 5, 7})
        for (const Split split : splits(route, slices)) {
          if (split.reduction != reduction) continue;
          Case test{.shape = shape, .alpha = 0.5, .beta = 2, .scratch = Scratch::exact_workspace, .runs = 2};
          // Stream-K takes no count. Its cuts follow from the number of blocks.
          if (reduction == Reduction::stream_k && slices > 1) test.options.max_sms = 2 * slices;
          cases.push_back(with(split, on(route, test)));
        }
  expect_right(cases);
}

} // namespace

TEST_SUITE("policies") {
  TEST_CASE("the typical kernel of each policy") { expect_right(ragged_cases(kernels(Group::typical))); }
  TEST_CASE("mma in each layout and with warps that split K") { expect_right(ragged_cases(kernels(Group::mma))); }
  TEST_CASE("the required kernels with each reduction") { expect_right(ragged_cases(kernels(Group::required))); }
  TEST_CASE("the default Hopper kernel in all eight layouts") {
    if (skips_without(Arch::sm90)) return;
    expect_right(ragged_cases(kernels(Group::hopper_layouts)));
  }
  TEST_CASE("odd tile widths") {
    if (skips_without(Arch::sm90)) return;
    expect_right(ragged_cases(kernels(Group::hopper_odd_tiles)));
  }
  TEST_CASE("pingpong in clusters") {
    if (skips_without(Arch::sm90)) return;
    expect_right(ragged_cases(kernels(Group::pingpong_clusters)));
  }
}

TEST_SUITE("split-k") {
  TEST_CASE("parallel") { expect_split_k(Reduction::parallel); }
  TEST_CASE("serial") { expect_split_k(Reduction::serial); }
  TEST_CASE("stream-K") { expect_split_k(Reduction::stream_k); }
  TEST_CASE("through a cluster") {
    if (skips_without(Arch::sm90)) return;
    expect_split_k(Reduction::cluster);
  }

  TEST_CASE("more slices than there is K or than there are SMs") {
    Cases cases;
    for (const Reduction reduction : {Reduction::automatic, Reduction::parallel, Reduction::serial}) {
      add(cases, everywhere(), with({reduction, 16}, {.shape = {40, 24, 3, 2}, .beta = 2}));
      add(cases, everywhere(), with({reduction, 150}, {.shape = {24, 40, 10'000}}));
    }
    expect_right(cases);
  }
}
