// A few tiny cases of every policy, loader and reduction, for compute-sanitizer: see sanitize.sh.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

import catalog;
using namespace harness;

namespace {

void expect_tight(Cases cases) {
  for (Case& test : cases) {
    test.tight = true;
    expect_right(test, Values::reals);
  }
}

std::vector<Route> split_precision_kernels() {
  return kernels([](const Plan& plan) { return plan.split_precision; });
}

} // namespace

TEST_SUITE("small") {
  TEST_CASE("small: each policy with each reduction") {
    Cases cases;
    for (const Route& kernel : kernels(Group::typical)) {
      const Plan& plan = *kernel.plan;
      // Three tiles for one block or cluster, so that the pipeline wraps and the staging buffers are reused.
      const Index k = (plan.stages / 3 + 1) * plan.tile.k + 3;
      add(cases, {kernel}, {.shape = {70, 41, k, 3}, .options = {.max_sms = plan.cluster.m * plan.cluster.n}});
      // The workspace is poisoned, or initcheck would report the flags that are polled before they are first written.
      for (const Split split : splits(kernel, 2))
        add(cases, {kernel},
            with(split, {.shape = {19, 41, 2 * plan.tile.k + 3},
                         .beta = 2,
                         .bias = {Span::columns},
                         .scratch = Scratch::exact_workspace}));
    }
    expect_tight(cases);
  }

  TEST_CASE("small: gating and a user's functor") {
    Cases cases;
    add(cases, kernels(Group::own_epilogue), {.shape = {19, 42, 35}, .options = {.activation = Activation::swiglu}});
    expect_tight(cases);
  }

  TEST_CASE("small: the options for training") {
    Cases cases;
    for (const Index n : {48, 42})
      for (const Activation activation : {Activation::gelu, Activation::swiglu}) {
        const Case test{
            .shape = {19, n, 35}, .sums = {Span::columns}, .amax = true, .options = {.activation = activation}};
        for (const auto member : {&Case::pre_activation, &Case::gradient_at}) {
          Case form = test;
          form.*member = Layout{};
          add(cases, {kernels(Group::typical).front()}, form);
        }
      }
    expect_tight(cases);
  }

  TEST_CASE("small: the direct kernels, and split precision") {
    Cases cases;
    constexpr Layout packed{.alignment = 1, .offset = 1};
    constexpr Layout operand{.alignment = 1, .offset = 1, .read_in_chunks = true};
    for (const char* kernel :
         {"direct-1x1", "direct-4x1", "direct-2x2", "direct-4x4", "direct-shallow-1x1", "direct-shallow-8x1"})
      for (const Shape shape : {Shape{3, 5, 3, 50}, {37, 3, 201}})
        for (const Type type : {Type::f16, Type::f64}) {
          const Case test{
              .shape = shape,
              .a = operand,
              .b = operand,
              .d = packed,
              .beta = 2,
              .options = {.split_k = shape.k > 100 && !std::string_view(kernel).starts_with("direct-shallow") ? 2 : 1,
                          .kernel = kernel}};
          add(cases, {through_matmul()},
              Format{type}.into(type, in_layout(static_cast<int>(cases.size() * 3 / 2), test)));
        }
    add(cases, split_precision_kernels(), {.shape = {131, 35, 15}, .beta = 2});
    expect_tight(cases);
  }

  // racecheck reports these wrongly, so sanitize.sh leaves them to the other tools. See docs/testing.md.
  TEST_CASE("small: stages that a warp's lanes read and one lane frees") {
    Cases cases;
    add(cases, split_precision_kernels(), {.shape = {131, 35, 101}, .beta = 2, .options = {.max_sms = 1}});
    for (const Route& kernel : kernels(Group::block_scaled))
      if (const Plan& plan = *kernel.plan; !plan.gather)
        add(cases, {kernel}, {.shape = {19, 40, Index{plan.stages + 1} * plan.tile.k}});
    expect_tight(cases);
  }

  TEST_CASE("small: groups, with good and with bad ends and indices") {
    Cases cases;
    const auto add_both = [&](const Route& route, Grouping grouping, Case test) {
      test.gather = Gather{23, true};
      test.scratch = Scratch::exact_workspace; // or initcheck would report the sums of rows that are in no group
      test.options.zero_ungrouped_rows = true;
      test = on(route, grouped(grouping, {5, 0, 70, 9}, test, 3));
      cases.push_back(test);
      test.ends = {40, -3, 11, INT32_MAX};
      cases.push_back(test);
    };
    for (const Route& kernel : kernels(Group::grouped))
      add_both(kernel, grouping_of(*kernel.plan), {.shape = {0, 41, 75}, .options = {.max_sms = 2}});
    for (const Grouping grouping : all_groupings) {
      add_both(through_matmul(), grouping, {.shape = {0, 48, 72}, .bias = {.span = Span::columns, .batched = true}});
      add_both(through_matmul(), grouping,
               {.shape = {0, 42, 35},
                .a = {.alignment = 1},
                .beta = 2,
                .options = {.activation = Activation::clamped_swiglu, .interleaved_gates = true}});
    }
    expect_tight(cases);
  }

  TEST_CASE("small: block scales, and a quantised D") {
    Cases cases;
    const auto add_dense_or_grouped = [&](const Route& route, Case test, bool in_groups) {
      test.shape = {19, 140, 272};
      test.scratch = Scratch::exact_workspace;
      test.gather = in_groups ? std::optional(Gather{23, true}) : std::nullopt;
      add(cases, {route}, in_groups ? grouped(Grouping::gathered, {5, 0, 70}, test, 3) : test);
    };
    for (const Route& kernel : kernels(Group::block_scaled)) add_dense_or_grouped(kernel, {}, kernel.plan->gather);
    const Case quantized = block_scaled_formats().front().into(Type::e4m3, {.d_block_scales = Layout{.alignment = 1}});
    for (const Route& kernel : kernels(Group::block_scaled))
      if (kernel.plan->d.type == Type::e4m3) add_dense_or_grouped(kernel, quantized, false);
    for (const bool in_groups : {false, true}) add_dense_or_grouped(through_matmul(), quantized, in_groups);
    expect_tight(cases);
  }

  TEST_CASE("small: quantize") {
    for (const auto& [rows, columns] : {std::pair{1, 128}, {128, 1}, {128, 128}})
      for (const int alignment : {0, 1})
        expect_quantizes({.rows = 131,
                          .columns = 141,
                          .block_rows = rows,
                          .block_columns = columns,
                          .x = {.alignment = alignment},
                          .tight = true});
  }

  TEST_CASE("small: pointer arrays and interleaved gates") {
    Cases cases;
    for (const int alignment : {0, 1})
      for (const bool may_be_direct : {false, true}) {
        const Layout d{.alignment = alignment, .pointer_array = true};
        const Layout operand{.alignment = alignment, .pointer_array = true, .read_in_chunks = may_be_direct};
        add(cases, {through_matmul()},
            {.shape = {19, 21, 37, 3},
             .a = operand,
             .b = operand,
             .d = d,
             .beta = 2,
             .options = {.batch_invariant = !may_be_direct}});
      }
    add(cases, everywhere(),
        {.shape = {19, 42, 35}, .options = {.activation = Activation::swiglu, .interleaved_gates = true}});
    expect_tight(cases);
  }

  TEST_CASE("small: clusters and transposed tiles and warps that split K") {
    Cases cases;
    for (const Group group : {Group::pingpong_clusters, Group::hopper_odd_tiles, Group::mma})
      add(cases, kernels(group), {.shape = {67, 41, 75}});
    expect_tight(cases);
  }

  TEST_CASE("small: packed weights") {
    Cases cases;
    for (const Weights& weights : all_weights())
      for (const Reduction reduction : {Reduction::serial, Reduction::parallel}) // the second expands them
        add(cases, {through_matmul()},
            with({reduction, 2}, {.shape = {19, 42, 300}, .weights = weights, .scratch = Scratch::exact_workspace}));
    add(cases, {through_matmul()},
        {.shape = {3, 64, 2500}, .weights = Weights{}, .options = {.activation = Activation::swiglu}});
    add(cases, {through_matmul()},
        grouped(Grouping::gathered, {5, 0, 70},
                {.shape = {0, 42, 160}, .weights = Weights{WeightType::mxfp4}, .gather = Gather{23, true}}, 3));
    expect_tight(cases);
  }

  TEST_CASE("small: each format") {
    Cases cases;
    for (const Route& kernel : kernels(Group::formats)) {
      // With split precision, racecheck would wrongly report a stage that is used again. A case above has those.
      const Plan& plan = *kernel.plan;
      add(cases, {kernel},
          {.shape = {19, 21, plan.split_precision ? std::min(37, plan.stages * plan.tile.k - 1) : 37}});
    }
    expect_tight(cases);
  }

  TEST_CASE("small: matmul repacks and transposes and widens") {
    Cases cases;
    const Case unaligned{.shape = {19, 21, 37},
                         .a = {.alignment = 1, .offset = 1},
                         .b = {.alignment = 1},
                         .d = {.alignment = 1},
                         .options = {.batch_invariant = true}}; // which no direct kernel is
    for (const Format format : {Format{Type::f16}, {Type::s8}, {Type::s4}})
      for (const int layout : {0, 7})
        add(cases, {through_matmul()}, format.into(Type::f16, in_layout(layout, unaligned)));
    add(cases, {through_matmul()}, {.shape = {19, 21, 0}, .beta = 2});
    expect_tight(cases);
  }
}
