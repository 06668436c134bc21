// Operands that must be taken as they are: blocks of one array, expanded inputs, windows, and unused pitches.
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

// X[first:, first:] -= X[first:, :first] X[:first, first:], in each of two column-major matrices.
Call trailing_update(View<double> memory, Index side, Index first) {
  const Index rest = side - first;
  const auto x = View(memory.data, side, side, Order::column_major).batched(2, memory.columns / 2);
  const auto trailing = x.block(first, first, rest, rest);
  return {x.block(first, 0, rest, first),
          x.block(0, first, first, rest),
          trailing,
          {.alpha = -1, .beta = 1, .c = trailing}};
}

void expect_trailing_update(const Route& route, Index side, Index first) {
  HostMatrix<double> expected(1, 2 * (side * side + 7));
  expected.fill([](Index /*row*/, Index index) { return static_cast<double>(index % 5 + 1); });
  HostMatrix<double> got = expected;
  DeviceMatrix<double> memory(expected);
  const Call on_host = trailing_update(expected.view(), side, first);
  Status status = oracle(on_host, false);

  Call call = trailing_update(memory.view(), side, first);
  call.options.stream = stream();
  const std::string line = route.name + ": the trailing update of side " + std::to_string(side);
  const Turn turn(line);
  if (status) status = route.launch(call);
  if (status) status = memory.copy_to(got, stream());
  expect_no_fault(line, status ? wrong_elements(got, expected, {}) : "REFUSED: " + status.message());
}

void expect_no_launch(const Case& test) {
  Trial trial(test, Values::integers);
  must(cudaStreamSynchronize(stream()));
  const Turn turn(trial.line());
  Graph graph(test.route, trial.call());
  const Status status = graph.replay();
  expect_no_fault(trial.line(), !status                  ? "REFUSED: " + status.message()
                                : !graph.grids().empty() ? "a kernel was LAUNCHED"
                                                         : trial.judge());
}

double column_plus_one(Index /*row*/, Index column, Index /*batch*/) { return static_cast<double>(column + 1); }

} // namespace

TEST_SUITE("edge") {
  TEST_CASE("the trailing update of a batched LU") {
    for (const Route& route : library_and()) {
      expect_trailing_update(route, 3, 1);
      expect_trailing_update(route, 150, 33);
    }
  }

  TEST_CASE("an expanded input") {
    Cases cases;
    add(cases, everywhere(),
        {.shape = {8, 8, 16},
         .a = {.pitch = 0},
         .given = {.a = column_plus_one, .b = constant(1), .d = constant(136)}});
    for (int layout = 0; layout < 4; ++layout)
      add(cases, library_and(), in_layout(layout, {.shape = {139, 150, 200, 2}, .a = {.pitch = 0}, .b = {.pitch = 0}}));
    add(cases, everywhere(),
        {.shape = {139, 150, 72}, .c = Layout{.pitch = 0}, .residual = Layout{.pitch = 0}, .beta = 2});
    expect_right(cases);
  }

  TEST_CASE("sliding windows") {
    Cases cases;
    const auto signal = [](Index row, Index column, Index) { return static_cast<double>(2 * row + column); };
    const auto sums = [](Index row, Index, Index) { return static_cast<double>(120 + 32 * row); };
    add(cases, library_and(),
        {.shape = {8, 8, 16}, .a = {.pitch = 2}, .given = {.a = signal, .b = constant(1), .d = sums}});
    // This step is 16 bytes, so every kernel reads the windows where they are.
    add(cases, everywhere(),
        {.shape = {139, 150, 200, 2}, .a = {.pitch = 8}, .b = {.pitch = 8}, .c = Layout{.pitch = 8}, .beta = 1});
    for (const Format& format : all_formats())
      if (format.available())
        add(cases, {through_matmul()},
            format.into(format.outputs().front(), {.shape = {70, 40, 300}, .a = {.pitch = 3}, .b = {.pitch = 0}}));
    expect_right(cases);
  }

  TEST_CASE("a pitch that is never used") {
    Cases cases;
    for (const Index unused : {0, 1, -4}) {
      const Layout row{.pitch = unused};
      const Layout column{.order = Order::column_major, .pitch = unused};
      add(cases, everywhere(),
          {.shape = {1, 1, 4},
           .a = row,
           .b = column,
           .d = row,
           .given = {.a = column_plus_one, .b = constant(1), .d = constant(10)}});
      add(cases, everywhere(), {.shape = {1, 150, 200, 2}, .a = row, .d = row, .residual = row, .beta = 1});
      add(cases, library_and({through_blas()}),
          {.shape = {139, 1, 200}, .b = column, .d = column, .in_place = true, .beta = 1});
      add(cases, library_and(), {.shape = {139, 150, 1}, .a = column, .b = row});
    }
    expect_right(cases);
  }

  TEST_CASE("nothing is launched when there is nothing to add") {
    const Layout unused{.order = Order::column_major, .pitch = 0};
    for (const Route& route : library_and({through_blas(), kernels(Group::typical).front()})) {
      Case test{.shape = {70, 40, 0},
                .a = unused,
                .b = unused,
                .d = {.order = Order::column_major},
                .in_place = true,
                .beta = 1};
      expect_no_launch(on(route, test));
      test.shape.k = 64;
      test.alpha = 0;
      expect_no_launch(on(route, test));
    }
  }
}
