// Grouped products: along M, with gathered rows, and along K.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

// Empty groups at both ends, one of a single row, and some on either side of a tile's size.
const Sizes ragged{0, 65, 1, 0, 0, 263, 64, 7, 127, 0};
const Case plain{.shape = {0, 136, 200}};

bool offered(const Format& format) { return format.has_groups() && format.available(); }

// `test` with each grouping, through matmul and each Config that has it.
void add_everywhere(Cases& cases, const Sizes& sizes, const Case& test, Index spare = 0) {
  for (const Grouping grouping : all_groupings) add(cases, {through_matmul()}, grouped(grouping, sizes, test, spare));
  for (const Route& kernel : kernels(Group::grouped))
    add(cases, {kernel}, grouped(grouping_of(*kernel.plan), sizes, test, spare));
}

// Returns how many there were.
std::size_t add_candidates(Cases& cases, const Case& test) {
  const Call call = outline(test);
  const std::vector<Choice> choices = candidates(call.a, call.b, call.d, call.options);
  for (const Choice& choice : choices) cases.push_back(on(through_matmul(choice), test));
  return choices.size();
}

// The small alpha keeps the sums where the activations curve, and on both sides of a clamp.
Case with_every_term(Activation activation, Case test = plain) {
  test.alpha = 0.125;
  test.beta = -0.5;
  test.bias = {.span = Span::columns, .type = Type::bf16, .batched = true};
  test.row_scale = {.span = Span::rows, .batched = true};
  test.column_scale = {.span = Span::columns, .batched = true};
  test.options.activation = activation;
  return test;
}

Case gated(Activation activation, bool interleaved, Case test) {
  test.alpha = 0.125;
  test.options.activation = activation;
  test.options.interleaved_gates = interleaved;
  return test;
}

// Problems of a few tiles for a built-in kernel. They are ragged, crowded, with terms, and gated in both ways.
Cases problems_for(const BuiltIn& kernel) {
  const Plan planned = plan(kernel.config);
  const Grouping grouping = grouping_of(planned);
  const bool along_k = grouping == Grouping::along_k;
  const int unit = along_k ? planned.tile.k : planned.tile.m;
  const Sizes sizes{unit / 2 + 1, 0, (along_k ? planned.stages + 1 : 2) * unit + 3, unit, 1, unit + 9};
  const Index side = along_k ? 2 * planned.tile.m + 8 : 2 * planned.tile.k + 16;
  const Case whole{.shape = {0, planned.tile.n + 48, side}, .options = {.kernel = kernel.name}};
  Case odd = whole;
  odd.shape = {0, planned.tile.n + 22, side - 3};
  Cases problems{whole, whole, odd, gated(Activation::swiglu, false, whole), gated(Activation::swiglu, true, whole)};
  problems[1].options.max_sms = 4;
  problems[1].options.zero_ungrouped_rows = true;
  problems[2].beta = 2;
  if (along_k) problems.resize(3);
  for (Case& test : problems) test = grouped(grouping, sizes, test, 11);
  if (planned.gather && planned.loader != Loader::tma) problems.push_back(grouped(Grouping::along_m, sizes, whole, 11));
  return problems;
}

} // namespace

TEST_SUITE("groups") {
  TEST_CASE("the grouped Configs") { expect_right(ragged_cases(kernels(Group::grouped))); }

  TEST_CASE("each grouped built-in kernel in each way that matmul could use it") {
    const std::vector<BuiltIn> built_ins = built_in_kernels();
    Cases cases;
    for (const BuiltIn& kernel : built_ins) {
      const Config& config = kernel.config;
      if (config.groups == Groups::none) continue;
      const Format format{
          .a = config.a.type, .fast_accumulation = config.fast_accumulation, .block_scales = config.block_scales};
      if (!format.available() || plan(config).shared.total_bytes > gpu().shared_bytes) {
        skip(kernel.name + " cannot run on this GPU");
        continue;
      }
      std::size_t ways = 0;
      for (const Case& problem : problems_for(kernel))
        for (const Order order : both_orders) {
          Case test = format.into(bits(format.a) == 16 ? format.a : format.outputs().front(), problem);
          test.a.order = config.a.order;
          test.b.order = order;
          if (test.beta != c64(0)) test.d.order = order;
          if (test.beta != c64(0))
            test.bias = {.span = Span::columns, .type = scalar_type(test.d.type), .batched = true};
          ways += add_candidates(cases, test);
        }
      if (ways == 0) FAIL_CHECK(kernel.name, " is never a candidate");
    }
    expect_right(cases);
  }

  TEST_CASE("each format in each layout, aligned or not, while the outputs take turns") {
    Cases cases;
    for (const Format& format : all_formats())
      for (const Grouping grouping : all_groupings)
        for (int layout = 0; layout < 8 && offered(format); ++layout)
          for (const int alignment : {0, 1}) {
            if (is_fp8(format.a) && scramble(cases.size() + layout + alignment) % 3 != 0) continue; // fp8 has 8 formats
            const Layout placed{.alignment = alignment, .offset = alignment};
            const Case test{.shape = {0, 72 + 3 * alignment, 80 + alignment}, .a = placed, .b = placed, .d = placed};
            const std::vector<Type> outputs = format.outputs();
            add(cases, {layout % 3 == 0 ? through_c_api() : through_matmul()},
                format.into(outputs[scramble(cases.size()) % outputs.size()],
                            in_layout(layout, grouped(grouping, {3, 0, 140, 33}, test, 5))));
          }
    expect_right(cases);
  }

  TEST_CASE("each output type in each order") {
    Cases cases;
    for (const Grouping grouping : all_groupings)
      for (const Type output : Format{}.outputs())
        for (const Order order : both_orders)
          add(cases, {through_matmul()},
              grouped(grouping, ragged,
                      {.shape = {0, 144, 80}, .d = {output, order}, .options = {.zero_ungrouped_rows = true}}, 70));
    expect_right(cases);
  }

  TEST_CASE("few and many groups, full and mostly empty") {
    Cases cases;
    for (const Index groups : {1, 2, 31, 32, 33, 64, 65, 257, 1024, 1025, 4100})
      for (const int empty_percent : {0, 90}) {
        Dice dice(groups, empty_percent);
        Sizes sizes = draw_sizes(dice, groups, groups > 65 && empty_percent == 0 ? 4 : 150, empty_percent);
        sizes.back() += 1;
        add_everywhere(cases, sizes,
                       {.shape = {0, 8, groups > 65 ? 8 : 72}, .bias = {.span = Span::columns, .batched = true}}, 2);
      }
    // The functor's addend has all of D for each group.
    std::erase_if(cases, [](const Case& test) { return test.route.own_epilogue && test.ends.size() > 65; });
    expect_right(cases);
  }

  TEST_CASE("more tiles than SMs, with the same bits on every run") {
    Dice dice(1, 1);
    Cases cases;
    add_everywhere(cases, draw_sizes(dice, 48, 400, 20), {.shape = {0, 520, 72}, .runs = 3});
    std::erase_if(cases, [](const Case& test) { return test.route.own_epilogue; });
    for (const int max_sms : {2, 3, 7})
      add_everywhere(cases, ragged, {.shape = {0, 264, 136}, .options = {.max_sms = max_sms}, .runs = 2});
    expect_right(cases);
  }

  TEST_CASE("NaN in one group does not reach its neighbours along K") {
    Cases cases;
    const Sizes sizes{5, 7, 64, 3, 130, 61, 0, 9, 1, 200};
    const Case test{.shape = {0, 136, 72}, .nan_in_odd_groups = true};
    for (const Route& kernel : kernels(Group::grouped, [](const Plan& plan) { return plan.groups == Groups::along_k; }))
      add(cases, {kernel}, grouped(Grouping::along_k, sizes, test, 9));
    for (const Format format : {Format{Type::f16}, {Type::bf16}, {Type::e4m3}, {Type::f32}, {Type::f64}})
      for (int layout = 0; layout < 4 && offered(format); ++layout)
        add_candidates(cases, format.into(format.outputs().front(),
                                          in_layout(layout, grouped(Grouping::along_k, sizes, test, 9))));
    expect_right(cases);
  }

  TEST_CASE("each term, for each group and for all") {
    Cases parts;
    const auto add_part = [&](auto change) { change(parts.emplace_back(plain)); };
    for (const bool batched : {false, true}) {
      for (const Span span : {Span::one, Span::rows, Span::columns})
        add_part([&](Case& test) { test.bias = {span, Type::f16, 1, false, batched}; });
      for (const Span span : {Span::one, Span::rows})
        add_part([&](Case& test) { test.row_scale = {.span = span, .batched = batched}; });
      for (const Span span : {Span::one, Span::columns})
        add_part([&](Case& test) { test.column_scale = {.span = span, .batched = batched}; });
    }
    for (const bool in_place : {false, true}) {
      add_part([&](Case& test) {
        test.beta = 2;
        test.in_place = in_place;
      });
      add_part([&](Case& test) {
        test.residual = Layout{};
        test.residual_in_place = in_place;
      });
    }
    add_part([](Case& test) { test.b.batches = Batches::single; });
    parts.push_back(with_every_term(Activation::gelu));
    parts.push_back(with_every_term(Activation::relu));
    parts.back().scalars_on_device = parts.back().in_place = parts.back().options.zero_ungrouped_rows = true;
    Cases cases;
    for (const Case& part : parts) add_everywhere(cases, {0, 65, 1, 0, 135, 7}, part, 9);
    expect_right(cases);
  }

  TEST_CASE("gates as halves and interleaved") {
    Cases cases;
    for (const bool interleaved : {false, true})
      for (const Index n : {288, 278}) {
        const Case test{.shape = {0, n, 136}};
        const Sizes sizes{70, 0, 3, 131};
        for (const Activation activation : {Activation::swiglu, Activation::clamped_swiglu}) {
          add_everywhere(cases, sizes, with_every_term(activation, gated(activation, interleaved, test)), 9);
          for (const Grouping grouping : {Grouping::along_m, Grouping::gathered})
            for (int layout = 0; layout < 8; layout += 2)
              add(cases, {through_c_api()},
                  in_layout(layout, grouped(grouping, sizes, gated(activation, interleaved, test), 9)));
        }
      }
    expect_right(cases);
  }

  TEST_CASE("dense products with interleaved gates, and with the clamp") {
    Cases cases;
    for (const Index n : {288, 278}) {
      const Case test{.shape = {139, n, 200, 2}};
      for (const Activation activation : {Activation::geglu, Activation::clamped_swiglu})
        add(cases, everywhere(), with_every_term(activation, gated(activation, true, test)));
      add(cases, everywhere(), gated(Activation::clamped_swiglu, false, test));
      add_each_reduction(cases, three_ways(), gated(Activation::swiglu, true, test));
      for (const Format format : {Format{Type::f16}, {Type::f32}, {Type::f64}, {Type::s8}, {Type::e4m3}})
        for (int layout = 0; layout < 8 && format.available(); layout += 2)
          add(cases, {through_matmul()},
              format.into(format.a == Type::f64 ? format.a : Type::f16,
                          in_layout(layout, gated(Activation::swiglu, true, {.shape = {n == 288 ? 139 : 5, n, 72}}))));
      for (const auto member : {&Case::pre_activation, &Case::gradient_at}) {
        Case form = gated(Activation::clamped_swiglu, false, test);
        form.*member = Layout{};
        add(cases, three_ways(), form);
      }
    }
    expect_right(cases);
  }

  TEST_CASE("nothing to multiply") {
    Cases cases;
    for (const bool zero : {false, true}) {
      Case test = with_every_term(Activation::relu, {.shape = {0, 40, 24}, .options = {.zero_ungrouped_rows = zero}});
      for (const Index spare : {0, 70}) add_everywhere(cases, {0, 0, 0}, test, spare);
      for (const Shape shape : {Shape{0, 40, 0}, {0, 0, 24}}) {
        Case flat = test;
        flat.shape = shape;
        add_everywhere(cases, ragged, flat, 9);
      }
      test.alpha = 0;
      add_everywhere(cases, ragged, test, 9);
    }
    expect_right(cases);
  }

  TEST_CASE("operands that are repacked into a workspace, whole or in panels") {
    const Route cramped = tampered(through_matmul(), [](Call& call) { call.options.workspace.bytes /= 3; });
    const Layout unaligned{.alignment = 1};
    Cases cases;
    for (const Grouping grouping : all_groupings) {
      for (const Activation activation : {Activation::none, Activation::swiglu})
        for (const int layout : {0, 3}) {
          const Case test{.shape = {0, 602, 201}, .a = unaligned, .b = unaligned, .scratch = Scratch::exact_workspace};
          // The copies of a gated B and of a gathered A cannot be cut.
          const bool can_cut = activation == Activation::none && grouping != Grouping::gathered;
          add(cases, can_cut ? Routes{through_matmul(), cramped} : Routes{through_matmul()},
              in_layout(layout, grouped(grouping, ragged, with_every_term(activation, test), 9)));
        }
      // A takes over 64 MiB, and a group lies across any cut.
      const Case large = grouped(grouping, {9'001, 0, 20'000, 6'990},
                                 {.shape = {0, 10, 1001},
                                  .a = {.alignment = 1, .odd_pitch = true},
                                  .b = unaligned,
                                  .row_scale = {Span::rows},
                                  .gather = Gather{36'000},
                                  .options = {.zero_ungrouped_rows = true}},
                                 10);
      add(cases, {through_matmul()}, large);
    }
    // Interleaved gates with C pass through the workspace, so these are cut into panels of rows.
    for (const Grouping grouping : {Grouping::along_m, Grouping::gathered}) {
      Case test = with_every_term(Activation::swiglu, {.shape = {0, 144, 72}, .scratch = Scratch::exact_workspace});
      test.options.interleaved_gates = test.options.zero_ungrouped_rows = true;
      add(cases, {cramped}, grouped(grouping, ragged, test, 300));
    }
    // B takes over 64 MiB.
    Dice dice(1, 2);
    add(cases, {through_matmul()},
        grouped(Grouping::along_m, draw_sizes(dice, 36, 9, 20),
                with_every_term(Activation::none, {.shape = {0, 1000, 1001}, .b = unaligned})));
    expect_right(cases);
  }
}
