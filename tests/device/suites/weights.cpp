// Weights that are narrower than the activations. The host suite and the Python tests cover the checkpoints' formats.
#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

std::vector<Type> activation_types() {
  return can_run(Arch::sm80) ? std::vector{Type::f16, Type::bf16} : std::vector{Type::f16};
}

Case in_type(Type type, Case test) { return Format{type}.into(type, std::move(test)); }

// Every way in which matmul could run `test`: each kernel with each reduction, and the expansion.
void add_candidates(Cases& cases, const Case& test) {
  const Case chosen = on(through_matmul(), test);
  const Trial trial(chosen, Values::integers);
  Options options = trial.call().options;
  options.workspace = {};
  const Call& call = trial.call();
  const std::vector<Choice> choices = candidates(call.a, call.b, call.d, options);
  REQUIRE(!choices.empty());
  for (const Choice& choice : choices)
    if (choice.split_k <= 3) add(cases, {through_matmul(choice)}, test);
}

} // namespace

TEST_SUITE("weights") {
  TEST_CASE("each kind of weight on each kernel") {
    Cases cases;
    for (const Weights& weights : all_weights())
      for (const Type type : activation_types()) {
        add_candidates(cases, in_type(type, {.shape = {70, 274, 300}, .weights = weights, .options = {.split_k = 1}}));
        add_candidates(cases, in_type(type, grouped(Grouping::along_m, {5, 0, 70},
                                                    {.shape = {0, 136, 160}, .weights = weights}, 3)));
      }
    expect_right(cases);
  }

  TEST_CASE("packed weights with each reduction, and a pipeline that wraps") {
    Cases cases;
    add_candidates(cases, {.shape = {3, 300, 2752}, .weights = Weights{.zero_points = true}, .runs = 2});
    add_candidates(cases,
                   {.shape = {131, 520, 1200, 2}, .weights = Weights{WeightType::int8, -1}, .options = {.max_sms = 5}});
    add_each_reduction(cases, library_and(), {.shape = {9, 130, 1000}, .weights = Weights{}}, 3);
    expect_right(cases);
  }

  TEST_CASE("packed weights with each epilogue") {
    Cases cases;
    const auto add_all = [&](Case test) {
      test.weights = Weights{.type = WeightType::nvfp4, .global_scale = true};
      test.options.split_k = 1;
      add_candidates(cases, test);
    };
    for (const Type bias : {Type::f16, Type::bf16, Type::f32})
      add_all({.shape = {19, 134, 70}, .bias = {Span::columns, bias}});
    for (const Type output : Format{}.outputs())
      for (const Order order : both_orders)
        add_all({.shape = {19, 133, 70}, .d = {.type = output, .order = order, .alignment = 1}, .beta = 2});
    add_all({.shape = {35, 150, 70, 2},
             .residual = Layout{},
             .alpha = 0.5,
             .scalars_on_device = true,
             .bias = {Span::rows},
             .row_scale = {Span::rows},
             .column_scale = {.span = Span::columns, .batched = true},
             .options = {.activation = Activation::gelu}});
    for (const Activation activation : {Activation::swiglu, Activation::clamped_swiglu})
      for (const bool interleaved : {false, true})
        for (const Index n : {288, 42})
          add_all({.shape = {35, n, 70},
                   .residual = Layout{},
                   .bias = {Span::columns},
                   .options = {.activation = activation, .interleaved_gates = interleaved}});
    add_all({.shape = {19, 48, 70},
             .pre_activation = Layout{},
             .sums = {Span::columns},
             .amax = true,
             .options = {.activation = Activation::gelu}});
    expect_right(cases);
  }

  TEST_CASE("packed weights with any A") {
    Cases cases;
    for (const bool act_order : {false, true})
      for (const Layout& a : {Layout{.alignment = 1, .offset = 1}, Layout{.order = Order::column_major},
                              Layout{.batches = Batches::repeated}, Layout{.pointer_array = true}})
        add_candidates(cases, {.shape = {19, 41, 201, 3},
                               .weights = Weights{.group_size = 32, .act_order = act_order},
                               .a = a,
                               .options = {.split_k = 1},
                               .scratch = Scratch::exact_workspace});
    add(cases, library_and(), {.shape = {19, 41, 201}, .weights = Weights{}, .alpha = 0, .beta = 2});
    expect_right(cases);
  }

  TEST_CASE("packed experts") {
    Cases cases;
    for (const Grouping grouping : {Grouping::along_m, Grouping::gathered})
      add_candidates(cases, grouped(grouping, {0, 17, 1, 0, 150, 33},
                                    {.shape = {0, 320, 288},
                                     .weights = Weights{WeightType::mxfp4},
                                     .bias = {.span = Span::columns, .batched = true},
                                     .row_scale = {Span::rows},
                                     .options = {.activation = Activation::clamped_swiglu,
                                                 .zero_ungrouped_rows = true,
                                                 .interleaved_gates = true}},
                                    7));
    expect_right(cases);
  }

  TEST_CASE("weights that are expanded in several panels") {
    // K is padded to 128 in the expansion, so these are over its limit of 64 MiB.
    Cases cases;
    for (const bool interleaved : {false, true})
      add(cases, {through_matmul()},
          {.shape = {2, 270'004, 3},
           .weights = Weights{.group_size = -1},
           .residual = Layout{},
           .bias = {Span::columns},
           .column_scale = {Span::columns},
           .options = {.activation = Activation::swiglu,
                       .split_k = 2,
                       .reduction = Reduction::parallel,
                       .interleaved_gates = interleaved}});
    for (const Activation activation : {Activation::none, Activation::swiglu})
      add(cases, {through_matmul()},
          {.shape = {2, 270'004, 3},
           .weights = Weights{},
           .d = {.type = Type::e4m3},
           .d_block_scales = Layout{.type = Type::f32},
           .options = {.activation = activation}});
    expect_right(cases);
  }

  TEST_CASE("a row's bits do not depend on M with packed weights") {
    const auto first_row = [](Index m) {
      const Case test{.route = through_matmul(),
                      .shape = {m, 136, 1500},
                      .weights = Weights{},
                      .options = {.batch_invariant = true}};
      Trial trial(test, Values::reals);
      expect_no_fault(trial.line(), trial.run());
      Bytes bytes = trial.result();
      bytes.resize(2 * static_cast<std::size_t>(test.shape.n));
      return bytes;
    };
    for (const Index m : {40, 2100}) CHECK(same(first_row(m), first_row(1)));
  }

  TEST_CASE("Configs for packed weights") {
    if (skips_without(Arch::sm90)) return;
    const Routes routes = kernels(Group::packed);
    Cases cases = ragged_cases(routes);
    const Route& dense = routes.front();
    add(cases, {dense, routes.back()}, {.shape = {50, 160, 140}, .options = {.activation = Activation::swiglu}});
    add(cases, {dense},
        {.shape = {5, 42, 40},
         .options = {.activation = Activation::swiglu},
         .refusal = Refusal{Code::unsupported, {"16"}}});
    add(cases, {dense},
        {.shape = {5, 32, 40}, .weights = Weights{WeightType::int8}, .refusal = Refusal{.words = {"int8", "int4"}}});
    add(cases, {dense},
        {.shape = {5, 32, 400},
         .weights = Weights{.act_order = true},
         .refusal = Refusal{Code::unsupported, {"act-order"}}});
    expect_right(cases);
  }
}
