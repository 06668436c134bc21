// What Options promise besides the result.
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr std::size_t scratch_limit_bytes = 64 << 20;

// The rows of the first batch must start with the same bits as those of the tallest product.
void expect_batch_invariant(const Case& pattern) {
  const std::vector<std::pair<Index, Index>> rows_and_batches{{4100, 1}, {1, 1},   {2, 1},  {3, 5},  {8, 1},
                                                              {16, 1},   {17, 40}, {48, 1}, {64, 1}, {100, 1},
                                                              {128, 2},  {200, 1}, {777, 1}};
  Bytes tallest;
  for (const auto& [rows, batches] : rows_and_batches) {
    Case test = pattern;
    test.shape.m = rows;
    test.shape.batches = batches;
    test.b.batches = Batches::single;
    test.options.batch_invariant = true;
    Trial trial(test, Values::reals);
    std::string fault = trial.run();
    const Bytes result = trial.result();
    if (tallest.empty()) tallest = result;
    if (fault.empty() && !std::equal(result.begin(), result.begin() + std::ssize(result) / batches, tallest.begin()))
      fault = "DIFFERS from the same rows of the tallest product";
    expect_no_fault(trial.line(), fault);
  }
}

// Expects the right result from a replay of the captured call, and no fault from `inspect`.
void expect_captured(const Case& test, const std::function<std::string(const Graph&)>& inspect) {
  Trial trial(test, Values::integers);
  const Turn turn(trial.line());
  Graph graph(test.route, trial.call());
  const Status status = graph.replay();
  expect_no_fault(trial.line(), status ? trial.judge() + inspect(graph) : "REFUSED: " + status.message());
}

} // namespace

TEST_SUITE("options") {
  TEST_CASE("batch_invariant keeps a row's bits at any M") {
    Cases patterns;
    add(patterns, library_and(), {.shape = {0, 72, 4104}, .d = {Type::f32}});
    add(patterns, {through_matmul()},
        {.shape = {0, 1032, 264}, .bias = {Span::columns}, .options = {.activation = Activation::swiglu}});
    add(patterns, {through_matmul()},
        {.shape = {0, 65, 1001}, .a = {.alignment = 1}, .b = {.alignment = 1}, .d = {Type::f32}});
    add(patterns, {through_matmul()},
        {.shape = {0, 72, 264}, .d = {Type::f32}, .row_scale = {Span::rows}, .column_scale = {Span::one}});
    for (const Format format :
         {Format{Type::e4m3}, {.a = Type::f32, .tf32 = true}, {Type::f32}, {Type::f64}, {Type::c64}})
      if (format.available())
        add(patterns, {through_matmul()}, format.into(format.outputs().front(), {.shape = {0, 72, 1040}}));
    add(patterns, {kernels(Group::typical).front()}, with({Reduction::serial, 3}, {.shape = {0, 72, 1040}}));
    in_parallel(std::ssize(patterns),
                [&](Index index) { expect_batch_invariant(patterns[static_cast<std::size_t>(index)]); });
  }

  TEST_CASE("batch_invariant keeps tf32's bits in both orders of A and on any number of SMs") {
    if (skips_without(Arch::sm80)) return;
    const Format tf32{.a = Type::f32, .tf32 = true};
    Bytes first;
    for (const Index rows : {520, 40, 1})
      for (const Order order : both_orders)
        for (const int max_sms : {0, 7}) {
          const Case test =
              on(through_matmul(), tf32.into(Type::f32, {.shape = {rows, 136, 1040},
                                                         .a = {.order = order},
                                                         .options = {.batch_invariant = true, .max_sms = max_sms}}));
          Trial trial(test, Values::reals);
          std::string fault = trial.run();
          const Bytes result = trial.result();
          if (first.empty()) first = result;
          if (fault.empty() && !std::equal(result.begin(), result.end(), first.begin()))
            fault = "DIFFERS from the same rows of the first product";
          expect_no_fault(trial.line(), fault);
        }
  }

  TEST_CASE("max_sms bounds the grid") {
    for (const Route& route : everywhere())
      for (const int max_sms : {2, 7, 20})
        expect_captured(on(route, {.shape = {1100, 1096, 24}, .options = {.split_k = 1, .max_sms = max_sms}}),
                        [&](const Graph& graph) {
                          const std::vector<Index> grids = graph.grids();
                          const Index blocks = grids.empty() ? 0 : std::ranges::max(grids);
                          return blocks >= 1 && blocks <= max_sms ? ""
                                                                  : "LAUNCHED " + std::to_string(blocks) + " blocks";
                        });
  }

  TEST_CASE("max_sms below a Config's cluster is refused") {
    if (skips_without(Arch::sm90)) return;
    Cases cases;
    add(cases, kernels(Group::pingpong_clusters),
        {.shape = {64, 64, 64}, .options = {.max_sms = 1}, .refusal = Refusal{.words = {"max_sms"}}});
    expect_right(cases);
  }

  TEST_CASE("with a workspace nothing is allocated") {
    const Case unaligned{
        .shape = {201, 203, 805}, .a = {.alignment = 1}, .b = {.alignment = 1}, .scratch = Scratch::exact_workspace};
    for (const Route& route : everywhere())
      for (const Split split : splits(route, 3))
        expect_captured(with(split, on(route, unaligned)),
                        [](const Graph& graph) { return graph.allocates() ? "ALLOCATED" : ""; });
  }

  TEST_CASE("a large unaligned operand needs little scratch memory") {
    const Case unaligned{
        .a = {.alignment = 1}, .b = {.alignment = 1}, .beta = 2, .bias = {Span::columns}, .row_scale = {Span::rows}};
    Cases cases;
    for (const Shape shape : {Shape{36'000, 10, 1001}, {9, 36'001, 1001}, {300, 10, 1001, 120}}) {
      cases.push_back(on(through_matmul(), unaligned));
      cases.back().shape = shape;
    }
    // The chooser may prefer a kernel that reads in place, so also run the first candidate that has panels.
    for (const Case& test : Cases(cases)) {
      const Call call = outline(test);
      CHECK(workspace_bytes(call.a, call.b, call.d, call.options) <= scratch_limit_bytes);
      const std::vector<Choice> choices = candidates(call.a, call.b, call.d, call.options);
      const auto in_panels = std::ranges::find_if(choices, [](const Choice& choice) { return choice.panels > 1; });
      if (in_panels == choices.end()) FAIL_CHECK(describe(test), ": no candidate has panels");
      else if (in_panels != choices.begin()) cases.push_back(on(through_matmul(*in_panels), test));
    }
    expect_right(cases);
  }

  TEST_CASE("one batch's short last panel starts where the next one's first does") {
    Cases cases;
    add(cases, {through_matmul()},
        {.shape = {8100, 8, 4097, 2},
         .a = {.alignment = 1, .batch_gap = Index{-4004} * 4097},
         .options = {.batch_invariant = true}}); // a direct kernel would need no panels
    expect_right(cases);
  }

  TEST_CASE("running out of memory is a Status") {
    const DeviceMatrix<f16> huge(1 << 19, (1 << 20) - 8);
    CHECK(huge.status().code() == Code::out_of_memory);
    // 1024 slices of this D, in f32, take 1 TiB.
    constexpr Index side = 4096;
    constexpr Index k = 1024 * 128;
    const Buffer operand(side * k * sizeof(f16), true);
    const Buffer d(16 * side * side * sizeof(f16), true);
    const AnyView a(Type::f16, operand.data(), side, k);
    const Call call{a,
                    a.transposed(),
                    AnyMutableView(Type::f16, d.data(), side, side).batched(16, side * side),
                    {.stream = stream(), .split_k = 1024, .reduction = Reduction::parallel}};
    for (const Route& route : three_ways()) {
      const std::string line = route.name + " with 1 TiB of partial sums";
      {
        const Turn turn(line);
        const Status status = route.launch(call);
        must(cudaStreamSynchronize(stream()));
        expect_no_fault(line, status.code() == Code::out_of_memory ? "" : "gave " + status.message());
      }
      expect_right(with({Reduction::parallel, 2}, on(route, {.shape = {64, 64, 256}})));
    }
  }

  TEST_CASE("a thread's first CUDA call is a product") {
    for (const Route& route : everywhere()) {
      Route elsewhere = route;
      elsewhere.launch = [&](const Call& call) {
        Status status;
        in_threads(1, [&](Index) { status = route.launch(call); });
        return status;
      };
      for (const int slices : {1, 2}) expect_right(with({.slices = slices}, on(elsewhere, {.shape = {140, 72, 200}})));
    }
  }

  TEST_CASE("the default streams") {
    for (const Route& route : everywhere())
      for (cudaStream_t special : {cudaStream_t{}, cudaStreamPerThread}) {
        Route redirected = route;
        redirected.launch = [&](Call call) {
          call.options.stream = special;
          const Status status = route.launch(call);
          return status ? synchronize(special) : status;
        };
        expect_right(with({Reduction::parallel, 2}, on(redirected, {.shape = {140, 72, 200}})));
      }
  }
}
