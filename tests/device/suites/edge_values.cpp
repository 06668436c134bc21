// Faults that GEMM libraries have had with particular values, sizes and pointers.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

// A and B are all 1.
Given ones_give(double result) { return {.a = constant(1), .b = constant(1), .d = constant(result)}; }

void expect_on(const Routes& routes, const Case& test) {
  Cases cases;
  add(cases, routes, test);
  expect_right(cases);
}

Routes for_types(Type input, Type output) {
  return library_and(kernels([&](const Plan& plan) {
    return plan.a.type == input && plan.b.type == input && plan.d.type == output && !plan.fast_accumulation;
  }));
}

} // namespace

TEST_SUITE("edge") {
  TEST_CASE("C is not read at beta 0") {
    Cases cases;
    Case test{.shape = {129, 129, 64}, .given = ones_give(64)};
    add_each_reduction(cases, everywhere(), test);
    test.c = Layout{};
    add_each_reduction(cases, everywhere(), test);
    test.scalars_on_device = true;
    add_each_reduction(cases, everywhere(), test);
    expect_right(cases);
  }

  TEST_CASE("NaN in A and B does not matter at alpha 0") {
    Cases cases;
    for (const bool on_device : {false, true})
      add_each_reduction(cases, everywhere(),
                         {.shape = {129, 129, 64},
                          .alpha = 0,
                          .beta = 2,
                          .scalars_on_device = on_device,
                          .given = {.c = constant(3), .d = constant(6)}});
    expect_right(cases);
  }

  TEST_CASE("K is 0 and A and B are null") {
    Cases cases;
    add_each_reduction(cases, everywhere(),
                       {.shape = {128, 128, 0}, .beta = 2, .given = {.c = constant(3), .d = constant(6)}});
    add(cases, library_and(kernels(Group::formats)), {.shape = {128, 128, 0}, .given = {.d = constant(0)}});
    expect_right(cases);
  }

  TEST_CASE("there is nothing to do") {
    Cases cases;
    for (const Shape shape : {Shape{0, 64, 64}, {64, 0, 64}, {64, 64, 64, 0}, {0, 0, 0}})
      add_each_reduction(cases, everywhere(), {.shape = shape, .beta = 2});
    expect_right(cases);
  }

  TEST_CASE("D is C") {
    Cases cases;
    add_each_reduction(cases, everywhere(), {.shape = {200, 300, 264, 2}, .in_place = true, .beta = 1}, 3);
    expect_right(cases);
  }

  TEST_CASE("a pointer is shifted by one element") {
    Case test{
        .shape = {512, 4, 512}, .c = Layout{}, .beta = 1, .bias = {Span::columns, Type::f16}, .given = ones_give(512)};
    test.given.c = constant(1);
    test.given.bias = constant(-1);
    Cases cases;
    for (const Route& route : everywhere()) {
      Case all_shifted = on(route, test);
      const bool strict = route.plan && route.plan->a.alignment > 1;
      for (const std::string name : {"A", "B", "C", "D", "bias"}) {
        const auto shift = [&](Case& it) {
          ++(name == "bias" ? it.bias.offset
                            : (name == "A"   ? it.a
                               : name == "B" ? it.b
                               : name == "C" ? *it.c
                                             : it.d)
                                  .offset);
        };
        shift(all_shifted);
        shift(cases.emplace_back(on(route, test)));
        if (strict && name != "bias") cases.back().refusal = Refusal{.words = {name, "align"}};
      }
      if (!strict) cases.push_back(all_shifted);
    }
    expect_right(cases);
  }

  TEST_CASE("padding is not overwritten") {
    Cases cases;
    const Case narrow{.shape = {17, 17, 64}, .d = {.padding = 47}};
    add(cases, kernels([](const Plan&) { return true; }), narrow);
    for (const Type output : Format{}.outputs())
      for (const int layout : {0, 4}) add(cases, library_and(), Format{}.into(output, in_layout(layout, narrow)));
    expect_right(cases);
  }

  TEST_CASE("blocks of larger buffers give the same bits as packed matrices") {
    const auto same_in_each_batch = [](Index row, Index column, Index) {
      return static_cast<double>(scramble(static_cast<std::uint64_t>(row * 512 + column)) % 2001) / 1000 - 1;
    };
    for (const Route& route : everywhere()) {
      const Case packed = on(route, {.shape = {512, 512, 512, 2}, .given = {.b = same_in_each_batch}});
      Case strided = packed;
      for (Layout* layout : {&strided.a, &strided.b, &strided.d}) {
        layout->padding = 512;
        layout->offset += 256 * 1024 + 256;
      }
      strided.b.batches = Batches::repeated;
      Trial first(packed, Values::reals);
      Trial second(strided, Values::reals);
      expect_no_fault(first.line(), first.run());
      expect_no_fault(second.line(), second.run());
      expect_no_fault(second.line(), same(first.result(), second.result()) ? "" : "DIFFERS from the packed product");
    }
  }

  TEST_CASE("the tail of K is not over-read") {
    Cases cases;
    for (const Route& route :
         library_and(kernels([](const Plan& plan) { return !is_integer(plan.a.type) && bits(plan.d.type) > 8; }))) {
      const Index k = route.plan ? route.plan->tile.k / 2 : 32;
      const Case test{.shape = {129, 129, k},
                      .a = {.padding = 64},
                      .b = {.padding = 64},
                      .given = ones_give(static_cast<double>(k))};
      for (int layout = 0; layout < (route.plan ? 1 : 4); ++layout) cases.push_back(on(route, in_layout(layout, test)));
    }
    expect_right(cases);
  }

  TEST_CASE("odd int8 sizes") {
    Cases cases;
    for (const Shape shape : {Shape{16, 17, 16}, {8, 64, 64}}) {
      const Case test = Format{Type::s8}.into(
          Type::s32, {.shape = shape, .a = {.alignment = 1}, .b = {.alignment = 1}, .d = {.alignment = 1}});
      for (int layout = 0; layout < 8; ++layout)
        add(cases, layout == 0 ? for_types(Type::s8, Type::s32) : library_and(), in_layout(layout, test));
    }
    expect_right(cases);
  }

  TEST_CASE("a workspace of the exact size serves twice and one byte less is refused") {
    Cases cases;
    Routes routes = everywhere();
    for (const Route& kernel : kernels([](const Plan& plan) { return plan.d.order == Order::column_major; }))
      routes.push_back(kernel);
    for (const Reduction reduction : {Reduction::parallel, Reduction::serial}) {
      Case test = with({reduction, 4}, {.shape = {264, 136, 512},
                                        .d = {.order = Order::column_major},
                                        .scratch = Scratch::exact_workspace,
                                        .runs = 2});
      add(cases, routes, test);
      test.scratch = Scratch::one_byte_short;
      test.refusal = Refusal{Code::workspace_too_small};
      add(cases, everywhere(), test);
    }
    expect_right(cases);
  }

  TEST_CASE("partial sums are not rounded to the output's type") {
    Cases cases;
    for (const auto& [output, large] : {std::pair{Type::bf16, 256.0}, {Type::f16, 2048.0}}) {
      const auto column = [last_exact = large](Index row, Index, Index) {
        return row == 0 ? last_exact : row == 1 ? 1 : row == 1023 ? -last_exact : 0;
      };
      const Routes routes = library_and(kernels([&](const Plan& plan) {
        return bits(plan.a.type) == 16 && plan.accumulator == Type::f32 && plan.d.type == output;
      }));
      add_each_reduction(
          cases, routes,
          {.shape = {8, 8, 1024}, .d = {output}, .given = {.a = constant(1), .b = column, .d = constant(1)}});
    }
    expect_right(cases);
  }

  TEST_CASE("clusters with C") {
    if (skips_without(Arch::sm90)) return;
    Case test{.shape = {1024, 1024, 1024}, .d = {Type::f32}, .beta = 1, .given = ones_give(1025)};
    test.given.c = constant(1);
    expect_on(library_and(kernels(Group::pingpong_clusters)), test);
  }

  TEST_CASE("fp8 sums are promoted by default") {
    if (skips_without(Arch::sm89)) return;
    const Given given{.a = [](Index, Index k, Index) { return k == 0 ? 256 : 1; },
                      .b = [](Index k, Index, Index) { return k == 0 ? 256 : 1; },
                      .d = constant(69631),
                      .tolerance = 0.0025};
    for (const Shape shape : {Shape{1, 1, 4096}, {256, 256, 4096}})
      expect_on(for_types(Type::e4m3, Type::f32), Format{Type::e4m3}.into(Type::f32, {.shape = shape, .given = given}));
  }

  TEST_CASE("s32 sums do not pass through float") {
    const Given given{.a = [](Index, Index k, Index) { return k < 1041 ? 127 : 0; },
                      .b = [](Index k, Index, Index) { return k < 1041 ? 127 : 0; },
                      .d = constant(16790289)};
    Cases cases;
    add_each_reduction(cases, for_types(Type::s8, Type::s32),
                       Format{Type::s8}.into(Type::s32, {.shape = {16, 16, 1056}, .given = given}));
    expect_right(cases);
  }

  TEST_CASE("f32 becomes tf32 only on request") {
    const auto counting = [](Index row, Index column, Index) { return static_cast<double>(46 * row + column); };
    const auto identity = [](Index row, Index column, Index) { return row == column ? 1 : 0; };
    const Case test = Format{Type::f32}.into(
        Type::f32, {.shape = {46, 46, 46}, .given = {.a = identity, .b = counting, .d = counting}});
    expect_on(for_types(Type::f32, Type::f32), test);
    Call call = outline(test);
    call.options.tf32 = true;
    CHECK((choose(call.a, call.b, call.d, call.options).config.a.type == Type::tf32) == can_run(Arch::sm80));
  }

  TEST_CASE("tf32 operands are rounded to the nearest") {
    if (skips_without(Arch::sm80)) return;
    // tf32 has every integer up to 2048, and every fourth from 4096. Truncation would turn 4099 into 4096.
    const auto identity = [](Index row, Index column, Index) { return row == column ? 1 : 0; };
    const auto values = [](Index row, Index column, Index) { return (row + column) % 2 == 0 ? 4099 : -4097; };
    const auto rounded = [](Index row, Index column, Index) { return (row + column) % 2 == 0 ? 4100 : -4096; };
    const Routes routes = library_and(kernels([](const Plan& plan) { return plan.a.type == Type::tf32; }));
    const Format tf32{.a = Type::f32, .tf32 = true};
    for (const Given& given :
         {Given{.a = values, .b = identity, .d = rounded}, {.a = identity, .b = values, .d = rounded}})
      expect_on(routes, tf32.into(Type::f32, {.shape = {48, 48, 48}, .given = given}));
  }

  TEST_CASE("int4 packing") {
    Cases cases;
    const auto add_case = [&](Index k, const Given& given) {
      add(cases, for_types(Type::s4, Type::s32),
          Format{Type::s4}.into(Type::s32, {.shape = {1, 1, k}, .given = given}));
    };
    add_case(2, {.a = [](Index, Index k, Index) { return k == 0 ? 7 : -8; },
                 .b = [](Index k, Index, Index) { return k == 0 ? 1 : 2; },
                 .d = constant(-9)});
    add_case(64, {.a = constant(-8), .b = constant(-8), .d = constant(4096)});
    add_case(63, {.a = constant(-8), .b = constant(-8), .d = constant(4032)}); // junk fills the spare nibbles
    expect_right(cases);
  }
}
