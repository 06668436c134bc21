// fp8 with scales in blocks, a D that is quantised, and gemm::quantize.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr Layout by_rows{.type = Type::f32, .alignment = 1};
constexpr Layout by_columns{.type = Type::f32, .order = Order::column_major, .alignment = 1};
constexpr Format scaled{.a = Type::e4m3, .block_scales = BlockScales::per_block};
const Sizes ragged{0, 65, 1, 0, 263, 7};

Routes dense_kernels() {
  return kernels(Group::block_scaled, [](const Plan& plan) { return plan.groups == Groups::none; });
}

// Those whose D can hold the results of the hand-made cases.
Routes with_wide_results() {
  Routes routes = library_and(dense_kernels());
  std::erase_if(
      routes, [](const Route& route) { return route.own_epilogue || (route.plan && route.plan->d.type != Type::f32); });
  return routes;
}

Case ones(Shape shape, const Formula& a_scales, const Formula& b_scales, const Formula& d) {
  return scaled.into(
      Type::f32,
      {.shape = shape,
       .given = {.a = constant(1), .b = constant(1), .d = d, .a_block_scales = a_scales, .b_block_scales = b_scales}});
}

Case activated(Activation activation, bool interleaved, Case test) {
  test.alpha = 0.125;
  test.bias = {.span = Span::columns, .type = Type::bf16, .batched = true};
  test.options.activation = activation;
  test.options.interleaved_gates = interleaved;
  return test;
}

std::array<Case, 4> each_activation(const Case& test) {
  return {test, activated(Activation::relu, false, test), activated(Activation::swiglu, false, test),
          activated(Activation::swiglu, true, test)};
}

// Once for each built-in kernel, with the best of its ways.
void add_each_built_in(Cases& cases, const Case& test) {
  const Call call = outline(test);
  std::string met;
  for (const Choice& choice : candidates(call.a, call.b, call.d, call.options)) {
    const std::string way = "[" + choice.kernel + (choice.swapped ? " swapped]" : "]");
    if (met.find(way) == std::string::npos) cases.push_back(on(through_matmul(choice), test));
    met += way;
  }
  CHECK(!met.empty());
}

} // namespace

TEST_SUITE("block-scales") {
  TEST_CASE("the Configs with block scales") { expect_right(ragged_cases(kernels(Group::block_scaled))); }

  TEST_CASE("the last block is partial") {
    const Formula one_then_two = [](Index, Index block, Index) { return 1.0 + static_cast<double>(block); };
    Cases cases;
    add(cases, with_wide_results(), ones({16, 128, 192}, one_then_two, constant(1), constant(256)));
    add(cases, with_wide_results(),
        ones(
            {16, 136, 192}, one_then_two, [](Index, Index block, Index) { return block == 0 ? 1 : 3; },
            [](Index, Index column, Index) { return column < 128 ? 256 : 768; }));
    expect_right(cases);
  }

  TEST_CASE("each slice of K has its own scales") {
    Cases cases;
    for (const int slices : {2, 3, 4})
      add_each_reduction(cases, with_wide_results(),
                         ones(
                             {256, 256, 512}, [](Index, Index block, Index) { return 1 << block; },
                             [](Index block, Index, Index) { return 1 << block; }, constant(10880)),
                         slices);
    expect_right(cases);
  }

  TEST_CASE("scales lie in either order") {
    Cases cases;
    for (const Layout& layout : {by_rows, by_columns}) {
      Case test = ones(
          {2, 8, 256}, [](Index row, Index block, Index) { return 1 << (2 * row + block); }, constant(1),
          [](Index row, Index, Index) { return row == 0 ? 384 : 1536; });
      test.blocks = Blocks{.a = layout};
      add(cases, with_wide_results(), test);
    }
    expect_right(cases);
  }

  TEST_CASE("each size of block and order of scales in each built-in kernel") {
    Cases cases;
    for (const int rows : {1, 128})
      for (const int columns : {1, 128})
        for (Layout layout : {by_rows, by_columns}) {
          layout.offset = layout.padding = 1;
          const Case test{.shape = {261, 397, 650}, .blocks = Blocks{rows, columns, layout, layout}};
          add_each_built_in(cases, scaled.into(Type::bf16, test));
          for (const Grouping grouping : {Grouping::along_m, Grouping::gathered}) {
            Case in_groups = scaled.into(Type::bf16, test);
            in_groups.gather = Gather{300, true};
            add_each_built_in(cases, grouped(grouping, ragged, in_groups, 5));
          }
        }
    expect_right(cases);
  }

  TEST_CASE("scales that are copied in chunks, up to an edge or a group that is off their grid") {
    Cases cases;
    for (const int columns : {1, 128})
      for (const Index extra : {0, 1, 4}) {
        const Blocks aligned{1, columns, {.type = Type::f32, .order = Order::column_major}, {.type = Type::f32}};
        const Case test = scaled.into(Type::bf16, {.shape = {260 + extra, 264 + extra, 650, 2}, .blocks = aligned});
        add_each_built_in(cases, test);
        add_each_built_in(cases, grouped(Grouping::along_m, {132, 1, 3, 140}, test, extra));
        add_each_built_in(cases, scaled.into(Type::bf16, {.shape = {4 + extra, 300, 650}, .blocks = aligned}));
      }
    expect_right(cases);
  }

  TEST_CASE("up columns that start on a block, and inside one") {
    Cases cases;
    for (const Index n : {512, 384, 330})
      for (const Case& test : each_activation(scaled.into(Type::bf16, {.shape = {140, n, 300}}))) {
        add_each_built_in(cases, test);
        add(cases, dense_kernels(), test);
      }
    expect_right(cases);
  }

  TEST_CASE("a quantised D") {
    Cases cases;
    for (const Index n : {512, 330})
      for (const Case& test : each_activation(
               scaled.into(Type::e4m3, {.shape = {140, n, 300}, .d_block_scales = n == 512 ? by_columns : by_rows}))) {
        add_each_built_in(cases, test);
        Case batched = test;
        batched.shape.batches = 2;
        add_each_reduction(cases, {through_c_api()}, batched);
        add_each_reduction(
            cases, kernels(Group::block_scaled, [](const Plan& plan) { return plan.d.type == Type::e4m3; }), batched);
        for (const Grouping grouping : {Grouping::along_m, Grouping::gathered}) {
          Case in_groups = grouped(grouping, ragged, test, 5);
          in_groups.options.zero_ungrouped_rows = n == 512;
          add_each_built_in(cases, in_groups);
        }
      }
    expect_right(cases);
  }

  TEST_CASE("a quantised D of other operands, in other layouts, and of nothing") {
    Cases cases;
    for (const Format& format : {Format{Type::f16}, {Type::f32}, scaled})
      for (const Order order : both_orders)
        for (const Index k : {0, 75}) {
          const Case test{.shape = {37, 141, k, 2},
                          .d = {.order = order, .alignment = 1, .offset = 1},
                          .bias = {Span::rows},
                          .d_block_scales = by_rows};
          add(cases, library_and(), format.into(Type::e4m3, test));
        }
    add(cases, {through_matmul()},
        grouped(Grouping::along_k, ragged,
                Format{}.into(Type::e4m3, {.shape = {0, 141, 37},
                                           .d_block_scales = by_rows,
                                           .refusal = Refusal{Code::unsupported, {"d_block_scales", "along_k"}}})));
    expect_right(cases);
  }

  TEST_CASE("a small workspace cuts repacked operands into panels of whole blocks") {
    Cases cases;
    for (const int side : {1, 128})
      for (const bool quantizes : {false, true}) {
        Case test = scaled.into(quantizes ? Type::e4m3 : Type::f32, {.shape = {700, 650, 500},
                                                                     .a = {.order = Order::column_major},
                                                                     .b = {},
                                                                     .blocks = Blocks{side, 129 - side}});
        if (quantizes) test.d_block_scales = by_rows;
        add(cases,
            {wrapped(through_matmul(),
                     [](const Route& route, Call call) {
                       const Buffer workspace(400'000);
                       call.options.workspace = {workspace.data(), 400'000};
                       if (choose(call.a, call.b, call.d, call.options).panels < 2)
                         return Status(Code::unsupported, "there is one panel");
                       const Status status = route.launch(call);
                       return status ? synchronize(call.options.stream) : status;
                     })},
            test);
      }
    expect_right(cases);
  }

  TEST_CASE("a row's bits do not depend on M") {
    const auto first_rows = [](Index m) {
      const Case test =
          on(through_matmul(), scaled.into(Type::f32, {.shape = {m, 520, 900}, .options = {.batch_invariant = true}}));
      Trial trial(test, Values::reals);
      expect_no_fault(trial.line(), trial.run());
      Bytes rows = trial.result();
      rows.resize(sizeof(float) * 3 * 520);
      return rows;
    };
    const Bytes few = first_rows(3);
    for (const Index m : {60, 700}) CHECK(same(first_rows(m), few));
  }

  TEST_CASE("a Config takes only the scales that it states") {
    Cases cases;
    const Route drops = tampered(dense_kernels().front(),
                                 [](Call& call) { call.options.a_block_scales = call.options.b_block_scales = {}; });
    add(cases, {drops}, {.shape = {9, 200, 130}, .refusal = Refusal{.words = {"no block scales"}}});
    add(cases,
        kernels(Group::block_scaled,
                [](const Plan& plan) {
                  return plan.block_scales == BlockScales::per_block && plan.groups == Groups::none;
                }),
        {.shape = {9, 200, 130},
         .blocks = Blocks{.columns = 1},
         .refusal = Refusal{.words = {"for each column", "per_block"}}});
    expect_right(cases);
  }

  TEST_CASE("quantize in each type, layout and size of block") {
    for (const Type type : {Type::f16, Type::bf16, Type::f32})
      for (const auto& [block_rows, block_columns] : {std::pair{1, 128}, {128, 1}, {128, 128}})
        for (const auto& [rows, columns] : {std::pair{1, 1}, {1, 300}, {300, 1}, {256, 128}, {131, 269}})
          for (int layout = 0; layout < 8; ++layout) {
            const int alignment = layout / 4;
            expect_quantizes(
                {rows,
                 columns,
                 2,
                 block_rows,
                 block_columns,
                 {.type = type, .order = both_orders[layout % 2], .alignment = alignment, .offset = alignment},
                 {.type = Type::e4m3, .order = both_orders[layout / 2 % 2]},
                 layout % 3 == 0 ? by_rows : by_columns});
          }
  }
}
