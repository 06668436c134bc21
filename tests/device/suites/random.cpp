// Random problems for matmul. Problem i depends only on GEMM_TEST_SEED and on i.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

Index draw_extent(Dice& dice) {
  if (dice.percent(1)) return 0;
  if (dice.percent(20)) return 8 * dice.one_of({1, 2, 4, 8, 16, 24, 32}) + dice.one_of({-1, 0, 0, 1});
  return 1 + dice.below(dice.one_of({4, 40, 40, 40, 160, 160, 160, 400}));
}

Shape draw_shape(Dice& dice) {
  Shape shape{draw_extent(dice), draw_extent(dice), draw_extent(dice), dice.percent(70) ? 1 : dice.below(7)};
  if (dice.percent(10)) shape.*dice.one_of({&Shape::m, &Shape::n, &Shape::k, &Shape::k}) = dice.below(5000);
  if (shape.m * shape.n * shape.k * shape.batches > 50'000'000) return draw_shape(dice);
  return shape;
}

Layout draw_layout(Dice& dice, Type type, bool aligned, bool is_output) {
  Layout layout{.type = type, .order = dice.one_of({Order::row_major, Order::column_major})};
  const int most = 128 / bits(type);
  layout.alignment = aligned ? most : std::min(most, dice.one_of({1, 1, 1, 2, 4, 8, 128}));
  layout.offset = layout.alignment * dice.one_of({0, 0, 1, 3});
  layout.padding = dice.one_of({0, 0, 1, 40});
  layout.batch_gap = dice.one_of({0, 0, 1, 5});
  if (dice.percent(15)) layout.batches = Batches::side_by_side;
  if (!is_output && dice.percent(20)) layout.batches = dice.one_of({Batches::repeated, Batches::single});
  return layout;
}

Term draw_term(Dice& dice, Span span, Type type) {
  if (!dice.percent(35)) return {};
  return {dice.percent(20) ? Span::one : span, type, dice.below(3), dice.percent(15), dice.percent(30)};
}

c64 draw_scalar(Dice& dice, Type output) {
  if (output == Type::s32) return dice.one_of({0, 1, 1, 1, -1, 2, 3});
  return {dice.one_of({0.0, 1.0, 1.0, 1.0, -1.0, 0.5, 0.125, -1.5}),
          is_complex(output) ? dice.one_of({0.0, 0.5, -2.0}) : 0};
}

void draw_epilogue(Dice& dice, Case& test) {
  const Type value = scalar_type(test.d.type);
  test.alpha = draw_scalar(dice, test.d.type);
  if (dice.percent(50)) test.beta = draw_scalar(dice, test.d.type);
  test.in_place = dice.percent(20);
  if (!test.in_place && dice.percent(40)) test.c = draw_layout(dice, test.d.type, dice.percent(50), false);
  test.scalars_on_device = dice.percent(15);
  test.bias = draw_term(dice, dice.one_of({Span::rows, Span::columns}),
                        value == Type::f32 ? dice.one_of({Type::f16, Type::bf16, Type::f32}) : value);
  if (value == Type::f32) test.row_scale = draw_term(dice, Span::rows, Type::f32);
  if (value == Type::f32) test.column_scale = draw_term(dice, Span::columns, Type::f32);
  const Activation last = is_complex(value)    ? Activation::none
                          : value == Type::s32 ? Activation::relu
                                               : Activation::clamped_swiglu;
  if (dice.percent(50)) test.options.activation = static_cast<Activation>(dice.below(static_cast<Index>(last) + 1));
  if (is_gated(test.options.activation)) test.shape.n += test.shape.n % 2;
}

// Half of them lie as the tile epilogues need, if D is aligned.
void draw_training(Dice& dice, Case& test, bool aligned) {
  const Type value = scalar_type(test.d.type);
  if (value != Type::f32 && value != Type::f64) return;
  const auto draw_type = [&] { return value == Type::f32 ? dice.one_of({Type::f16, Type::bf16, Type::f32}) : value; };
  const bool like_d = bits(test.d.type) >= 16 && dice.percent(50);
  if (like_d) test.shape.n += -test.shape.n & 15;
  const auto draw_whole = [&](bool is_output) {
    return like_d ? test.d : draw_layout(dice, draw_type(), aligned, is_output);
  };
  if (test.options.activation != Activation::none && dice.percent(50)) test.gradient_at = draw_whole(false);
  if (dice.percent(30)) test.pre_activation = draw_whole(true);
  if (dice.percent(50))
    test.sums = {dice.one_of({Span::rows, Span::columns}), draw_type(), dice.below(3), dice.percent(15)};
  test.amax = dice.percent(40);
}

void draw_tuning(Dice& dice, Case& test) {
  Options& options = test.options;
  if (dice.percent(25)) options.max_sms = dice.one_of({1, 2, 3, 5, 8, 17, 64, 131, 1000});
  options.batch_invariant = dice.percent(10);
  if (dice.percent(20)) test.scratch = Scratch::exact_workspace;
  if (!dice.percent(25)) return;
  options.reduction = dice.one_of({Reduction::automatic, Reduction::parallel, Reduction::serial, Reduction::stream_k});
  if (options.reduction == Reduction::stream_k) options.batch_invariant = false;
  else options.split_k = 1 + static_cast<int>(dice.below(7));
  // A tile's serial slices run at the same time.
  if (options.reduction == Reduction::serial && options.max_sms != 0)
    options.max_sms = std::max(options.max_sms, options.split_k);
}

// The groups take the place of M, or along K of K, and of the batches.
void draw_groups(Dice& dice, Case& test) {
  const auto grouping = all_groupings[dice.below(test.blocks ? 2 : 3)]; // block scales have no groups along K
  const Index groups = 1 + dice.below(dice.one_of({4, 4, 12, 70, 300}));
  const Sizes sizes = draw_sizes(dice, groups, 1 + dice.one_of({20, 400, 1500}) / groups, dice.one_of({0, 20, 80}));
  const Index longest = groups > 12 ? 70 : 400;
  test.shape = {0, std::min(test.shape.n, longest), std::min(test.shape.k, longest)};
  if (dice.percent(30)) test.gather = Gather{1 + dice.below(200), true};
  test.options.zero_ungrouped_rows = dice.percent(40);
  test.options.split_k = 0;
  test.options.reduction = Reduction::automatic;
  test = grouped(grouping, sizes, test, dice.one_of({0, 0, 1, 150}));
  if (dice.percent(10)) test.ends[dice.below(groups)] = dice.one_of({-1, 0, 7, 100'000, INT32_MAX, INT32_MIN});
}

void draw_pointer_arrays(Dice& dice, Case& test) {
  const auto draw = [&](Layout& layout) { layout.pointer_array = bits(layout.type) >= 8 && dice.percent(60); };
  for (Layout* layout : {&test.a, &test.b, &test.d}) draw(*layout);
  if (test.c) draw(*test.c);
  if (test.residual) draw(*test.residual);
}

// They go with whatever else was drawn, where the library allows it.
void draw_block_scales(Dice& dice, Case& test) {
  const auto draw = [&](bool is_output) { return draw_layout(dice, Type::f32, false, is_output); };
  if (test.blocks) test.blocks = {dice.one_of({1, 1, 128}), dice.one_of({1, 128}), draw(false), draw(false)};
  const bool adds = test.beta != c64(0) || test.scalars_on_device || test.residual || test.residual_in_place;
  const bool trains = test.pre_activation || test.gradient_at || test.sums.span != Span::none || test.amax;
  if (test.d.type == Type::e4m3 && !is_integer(test.a.type) && !adds && !trains && !test.d.pointer_array &&
      test.options.groups != Groups::along_k && dice.percent(70))
    test.d_block_scales = draw(true);
}

void draw_weights(Dice& dice, Case& test) {
  Weights weights = dice.one_of(all_weights());
  weights.scale_type = dice.one_of({Type::f16, Type::bf16, Type::f32});
  weights.act_order = dice.percent(15);
  weights.global_scale = dice.percent(30);
  test.weights = weights;
  test.b.pointer_array = false;
  if (is_gated(test.options.activation) && dice.percent(60)) test.shape.n += -test.shape.n & 31;
}

Case draw_case(Index seed, Index index, const std::vector<Format>& formats) {
  Dice dice(seed, index);
  Format format = dice.percent(40) ? Format{dice.one_of({Type::f16, Type::bf16})} : dice.one_of(formats);
  if (dice.percent(10)) format = dice.one_of(block_scaled_formats());
  if (!format.available()) format = {Type::f16};
  const Type output = dice.percent(50)       ? dice.one_of(format.outputs())
                      : bits(format.a) == 16 ? format.a
                                             : format.outputs().front();
  const bool aligned = dice.percent(50);
  Case test = format.into(output, {.route = through_matmul(),
                                   .shape = draw_shape(dice),
                                   .a = draw_layout(dice, format.a, aligned, false),
                                   .b = draw_layout(dice, format.b, aligned, false),
                                   .d = draw_layout(dice, output, aligned, true),
                                   .seed = static_cast<std::uint64_t>(index)});
  if (is_complex(format.a)) test.a.conjugate = dice.percent(30);
  if (is_complex(format.b)) test.b.conjugate = dice.percent(30);
  if (dice.percent(60)) draw_epilogue(dice, test);
  draw_tuning(dice, test);
  if (dice.percent(15)) test.residual = draw_layout(dice, output, aligned, false);
  else test.residual_in_place = dice.percent(5);
  // An expanded input, or sliding windows. Were A and B both constant along K, their products would not cancel.
  Layout& input = dice.percent(50) ? test.a : test.b;
  if (input.batches != Batches::side_by_side && dice.percent(8)) input.pitch = dice.one_of({0, 0, 1, 2, 16, 128});
  if (dice.percent(25)) draw_training(dice, test, aligned);
  else if (format.has_groups() && dice.percent(35)) draw_groups(dice, test);
  else if (dice.percent(15)) draw_pointer_arrays(dice, test);
  if (is_gated(test.options.activation) && !test.pre_activation && !test.gradient_at)
    test.options.interleaved_gates = dice.percent(40);
  draw_block_scales(dice, test);
  if (bits(format.a) == 16 && test.options.groups != Groups::along_k && dice.percent(25)) draw_weights(dice, test);
  test.selector =
      "GEMM_TEST_SEED=" + std::to_string(seed) + " GEMM_TEST_FIRST=" + std::to_string(index) + " GEMM_TEST_COUNT=1";
  return test;
}

} // namespace

TEST_SUITE("random") {
  TEST_CASE("random problems") {
    const Index seed = setting("GEMM_TEST_SEED", 1);
    const Index first = setting("GEMM_TEST_FIRST", 0);
    const Index end = first + setting("GEMM_TEST_COUNT", 1500);
    const std::vector<Format> formats = all_formats();
    constexpr Index problems_at_a_time = 10'000;
    for (Index start = first; start < end; start += problems_at_a_time) {
      Cases cases;
      for (Index index = start; index < std::min(end, start + problems_at_a_time); ++index)
        cases.push_back(draw_case(seed, index, formats));
      expect_right(cases);
    }
  }
}
