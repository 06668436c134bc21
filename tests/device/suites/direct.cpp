// The direct kernels, which take thin products and tiny batched ones as they lie.
#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr const char* direct_kernels[] = {"direct-1x1", "direct-4x1",         "direct-2x2",
                                          "direct-4x4", "direct-shallow-1x1", "direct-shallow-8x1"};

std::vector<Format> direct_formats() {
  std::vector<Format> formats = all_formats();
  std::erase_if(formats, [](const Format& format) { return bits(format.a) < 8 || !format.available(); });
  return formats;
}

// One long side, two, or many batches.
Shape any_shape(Dice& dice) {
  const auto tiny = [&] { return 1 + dice.below(dice.one_of({1, 4, 9, 18})); };
  const auto some = [&] { return 1 + dice.below(150); };
  const auto many = [&] { return 1 + dice.below(dice.one_of({700, 9000})); };
  const Index few = dice.one_of({1, 1, 3});
  return dice.one_of<Shape>({{tiny(), tiny(), many(), few},
                             {many(), tiny(), tiny(), few},
                             {tiny(), many(), tiny(), few},
                             {some(), tiny(), 8 * some(), few},
                             {some(), some(), tiny(), few},
                             {tiny(), tiny(), tiny(), many() / 4 + 1},
                             {1, some(), some(), some() / 4 + 1}});
}

// Half are packed, so that their lines and batches join into runs.
Layout any_layout(Dice& dice, bool is_read) {
  Layout layout{.order = both_orders[dice.below(2)], .alignment = 1, .offset = dice.one_of({0, 0, 1, 3})};
  if (dice.percent(50)) return layout;
  layout.alignment = dice.one_of({0, 1});
  layout.padding = dice.one_of({0, 1, 5});
  layout.batch_gap = dice.below(3);
  layout.batches = dice.one_of({Batches::consecutive, Batches::side_by_side});
  if (is_read && dice.percent(30)) layout.batches = dice.one_of({Batches::repeated, Batches::single});
  layout.pointer_array = layout.batches == Batches::consecutive && dice.percent(40);
  return layout;
}

void add_epilogue(Dice& dice, Case& test) {
  const Type value = scalar_type(test.d.type);
  test.alpha = value == Type::s32 ? c64(3) : c64(0.5, is_complex(value) ? -1.5 : 0);
  test.scalars_on_device = dice.percent(25);
  if (dice.percent(50)) test.beta = 2;
  test.in_place = test.beta != c64(0) && dice.percent(50);
  if (dice.percent(25)) test.residual = Layout{test.d.type, both_orders[dice.below(2)]};
  test.bias = {dice.one_of({Span::none, Span::rows, Span::columns}), value};
  if (value == Type::f32) test.row_scale.span = dice.one_of({Span::none, Span::one, Span::rows});
  if (value == Type::f32) test.column_scale.span = dice.one_of({Span::none, Span::columns});
  if (value != Type::f32 && value != Type::f64) return;
  test.options.activation = dice.one_of({Activation::none, Activation::relu, Activation::gelu, Activation::swiglu});
  if (!is_gated(test.options.activation)) return;
  test.shape.n *= 2;
  test.options.interleaved_gates = dice.percent(50);
}

} // namespace

TEST_SUITE("direct") {
  TEST_CASE("each direct kernel on seeded shapes and layouts in each format") {
    Cases cases;
    for (const Format& format : direct_formats())
      for (int draw = 0; draw < 90; ++draw) {
        Dice dice(19, std::ssize(cases));
        Case test = format.into(dice.percent(50) ? format.outputs().front() : dice.one_of(format.outputs()),
                                {.route = through_matmul(),
                                 .shape = any_shape(dice),
                                 .a = any_layout(dice, true),
                                 .b = any_layout(dice, true),
                                 .d = any_layout(dice, false),
                                 .options = {.split_k = dice.one_of({0, 0, 1, 3, 70}),
                                             .max_sms = dice.one_of({0, 0, 3}),
                                             .kernel = direct_kernels[draw % 6]},
                                 .runs = 2});
        test.a.conjugate = is_complex(format.a) && dice.percent(50);
        test.b.conjugate = is_complex(format.a) && dice.percent(50);
        if (dice.percent(50)) add_epilogue(dice, test);
        if (test.options.kernel.starts_with("direct-shallow")) { // which neither splits K nor gates
          test.options.split_k = 0;
          test.options.interleaved_gates = false;
          if (is_gated(test.options.activation)) test.options.activation = Activation::silu;
        }
        cases.push_back(test);
      }
    expect_right(cases);
  }

  TEST_CASE("thin and tiny products that fill the GPU") {
    constexpr Layout packed{.alignment = 1};
    Cases cases;
    for (const Type type : {Type::f16, Type::f32, Type::c64})
      for (const Shape shape : {Shape{2, 1, 600'001},
                                {8, 8, 100'000},
                                {300'001, 3, 3},
                                {1201, 1, 1203},
                                {3, 1, 3, 150'000},
                                {4, 4, 4, 40'000},
                                {1, 100, 100, 200},
                                {1501, 1403, 2}})
        for (const int layout : {0, 7}) {
          const Case test{.shape = shape, .a = packed, .b = packed, .d = packed, .scratch = Scratch::exact_workspace};
          add(cases, {through_matmul()},
              Format{type}.into(type == Type::f16 ? Type::f32 : type, in_layout(layout, test)));
        }
    expect_right(cases);
  }

  TEST_CASE("a direct kernel reads lines that overlap or repeat") {
    Cases cases;
    for (const char* kernel : direct_kernels)
      for (const Index pitch : {0, 1, 16})
        for (int layout = 0; layout < 4; ++layout)
          add(cases, {through_matmul()},
              in_layout(layout, {.shape = {70, 5, 90, 2},
                                 .a = {.pitch = pitch},
                                 .b = {.pitch = pitch},
                                 .options = {.kernel = kernel}}));
    expect_right(cases);
  }

  TEST_CASE("a direct kernel that is named refuses what it cannot do") {
    Cases cases;
    for (Case test : {Case{.options = {.batch_invariant = true}}, {.amax = true}, with({Reduction::serial, 2}, {})}) {
      test.shape = {9, 9, 99};
      test.options.kernel = "direct-4x4";
      test.refusal = Refusal{Code::unsupported, {"direct-4x4"}};
      add(cases, library_and(), test);
    }
    add(cases, library_and(), {.shape = {9, 9, 0}, .beta = 2, .options = {.kernel = "direct-4x4"}});
    expect_right(cases);
  }
}
