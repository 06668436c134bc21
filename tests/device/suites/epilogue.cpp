// The built-in epilogue and a user's own, on every policy and with every reduction.
#include <doctest/doctest.h>

#include <functional>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr Activation activations[] = {Activation::relu,       Activation::gelu,          Activation::gelu_tanh,
                                      Activation::silu,       Activation::swiglu,        Activation::geglu,
                                      Activation::geglu_tanh, Activation::clamped_swiglu};

// D is ragged whether it is gated or not. The small alpha keeps the sums where the activations curve.
const Case plain{.shape = {139, 278, 200, 2}, .alpha = 0.125};

Case with_every_term(Activation activation, Case test = plain) {
  test.beta = -0.5;
  test.bias = {Span::columns, Type::bf16};
  test.row_scale = {Span::rows};
  test.column_scale = {Span::columns};
  test.options.activation = activation;
  return test;
}

// Each part of the built-in epilogue on its own.
Cases single_parts() {
  Cases parts;
  const auto add_part = [&](auto change) { change(parts.emplace_back(plain)); };
  for (const Span span : {Span::one, Span::rows, Span::columns}) {
    for (const Type type : {Type::f16, Type::f32}) add_part([&](Case& test) { test.bias = {span, type}; });
    add_part([&](Case& test) { test.bias = {span, Type::bf16, 1, true, true}; });
    for (const bool batched : {false, true}) {
      if (span != Span::columns) add_part([&](Case& test) { test.row_scale = {.span = span, .batched = batched}; });
      if (span != Span::rows) add_part([&](Case& test) { test.column_scale = {.span = span, .batched = batched}; });
    }
  }
  for (const Batches batches : {Batches::consecutive, Batches::repeated, Batches::single})
    add_part([&](Case& test) {
      test.beta = 1;
      test.c = Layout{.padding = 24, .batches = batches};
    });
  for (const Order order : both_orders)
    add_part([&](Case& test) { test.residual = Layout{.order = order, .padding = 8}; });
  add_part([&](Case& test) { test.residual = Layout{.alignment = 1, .offset = 1, .batches = Batches::single}; });
  add_part([&](Case& test) { test.residual_in_place = true; });
  for (const double beta : {0.0, 1.5})
    add_part([&](Case& test) {
      test.beta = beta;
      test.scalars_on_device = true;
    });
  for (const Activation activation : activations) add_part([&](Case& test) { test.options.activation = activation; });
  return parts;
}

} // namespace

TEST_SUITE("epilogue") {
  TEST_CASE("each part alone") {
    Cases cases;
    for (const Case& part : single_parts()) add(cases, everywhere(), part);
    expect_right(cases);
  }

  TEST_CASE("all parts together are applied once after each reduction") {
    Cases cases;
    for (const Activation activation : {Activation::relu, Activation::gelu, Activation::swiglu})
      add_each_reduction(cases, everywhere(), with_every_term(activation));
    expect_right(cases);
  }

  TEST_CASE("the residual is added once and after the activation") {
    Cases cases;
    for (const Activation activation : {Activation::relu, Activation::swiglu}) {
      Case test = with_every_term(activation);
      test.residual = Layout{};
      add_each_reduction(cases, everywhere(), test);
      add(cases, kernels(Group::own_epilogue), test);
      test.residual.reset();
      test.in_place = test.residual_in_place = true;
      add_each_reduction(cases, three_ways(), test);
    }
    // A layer of a model, at few and at many rows.
    for (int layout = 0; layout < 8; ++layout)
      for (const Shape shape : {Shape{5, 530, 136}, {260, 512, 72}}) {
        Case test = in_layout(layout, {.shape = shape, .alpha = 0.25, .bias = {Span::columns, Type::f16}});
        test.options.activation = Activation::gelu;
        test.residual = test.d;
        add(cases, {through_matmul()}, test);
      }
    add(cases, everywhere(), {.shape = {139, 70, 0, 2}, .residual = Layout{}});
    expect_right(cases);
  }

  TEST_CASE("each activation in each layout at few and at many rows") {
    Cases cases;
    for (const Activation activation : activations)
      for (int layout = 0; layout < 8; ++layout)
        for (const Shape shape : {Shape{5, 530, 136}, {300, 22, 136}, {260, 512, 72}})
          add(cases, {through_matmul()},
              in_layout(layout, with_every_term(activation, {.shape = shape, .alpha = 0.25})));
    expect_right(cases);
  }

  // Here the tolerance is far below the difference between the two forms of GELU.
  TEST_CASE("each activation to the precision of f32 and of f64") {
    Cases cases;
    const Routes precise =
        kernels(Group::formats, [](const Plan& plan) { return plan.a.type == Type::f32 || plan.a.type == Type::f64; });
    for (const Activation activation : activations) {
      const Case test{.shape = {70, 150, 8}, .alpha = 2, .options = {.activation = activation}};
      add(cases, library_and(precise), Format{Type::f16}.into(Type::f32, test));
      add(cases, library_and(), Format{Type::f64}.into(Type::f64, test));
    }
    expect_right(cases);
  }

  TEST_CASE("on the kernels of every format and layout") {
    Cases cases;
    for (const Route& kernel : kernels([](const Plan&) { return true; })) {
      const Type value = scalar_type(kernel.plan->d.type);
      Case test{
          .shape = {75, 150, 130, 2}, .alpha = 2, .beta = -1, .scalars_on_device = true, .bias = {Span::rows, value}};
      if (!is_complex(value)) test.options.activation = Activation::relu;
      add(cases, {kernel}, test);
      test.residual = Layout{};
      add(cases, {kernel}, test);
      if (value == Type::f32)
        add(cases, {kernel}, with_every_term(Activation::swiglu, {.shape = test.shape, .alpha = 0.125}));
    }
    expect_right(cases);
  }

  TEST_CASE("8-bit outputs saturate") {
    Cases cases;
    for (const auto& [output, largest] : {std::pair{Type::s8, 127.0}, {Type::e4m3, 448.0}, {Type::e5m2, 57344.0}}) {
      const auto sign = [](Index row, Index, Index) { return row % 2 == 0 ? 1.0 : -1.0; };
      const auto saturated = [highest = largest, lowest = output == Type::s8 ? -128 : -largest](
                                 Index row, Index, Index) { return row % 2 == 0 ? highest : lowest; };
      const Case test{
          .shape = {33, 47, 64}, .d = {output}, .alpha = 4096, .given = {.a = sign, .b = constant(1), .d = saturated}};
      add(cases,
          library_and(kernels([&](const Plan& plan) { return plan.d.type == output && !is_unsigned(plan.a.type); })),
          test);
    }
    expect_right(cases);
  }

  TEST_CASE("a user's functor") { expect_right(ragged_cases(kernels(Group::own_epilogue))); }

  TEST_CASE("a user's functor after the built-in epilogue") {
    Cases cases;
    const Routes own = kernels(Group::own_epilogue);
    for (const Activation activation : {Activation::relu, Activation::geglu})
      add_each_reduction(cases, own, with_every_term(activation));
    add(cases, own, {.shape = {139, 70, 0, 2}, .beta = 2});
    expect_right(cases);
  }
}
