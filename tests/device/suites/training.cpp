// The options for training, and C and the residual as whole tiles: in the tile epilogues and in the reducing kernel.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr Activation activations[] = {Activation::relu,       Activation::gelu,          Activation::gelu_tanh,
                                      Activation::silu,       Activation::swiglu,        Activation::geglu,
                                      Activation::geglu_tanh, Activation::clamped_swiglu};

// TMA can move the lines of the first, also when they are halved, but not those of the second. Both are ragged.
const Case in_tiles{.shape = {139, 592, 72, 2}, .alpha = 0.125};
const Case odd{.shape = {37, 54, 72, 2}, .alpha = 0.125};

Case forward(Activation activation, Case test) {
  test.options.activation = activation;
  test.bias = {Span::columns, scalar_type(test.d.type)};
  test.pre_activation = Layout{.type = test.d.type, .order = test.d.order, .padding = 8};
  return test;
}

Case backward(Activation activation, Case test) {
  test.options.activation = activation;
  test.gradient_at = Layout{.type = test.d.type, .order = test.d.order, .padding = 16};
  return test;
}

Case tallied(Span sums, Case test) {
  test.sums = {sums, scalar_type(test.d.type)};
  test.amax = true;
  return test;
}

Case accumulating(Case test) {
  test.beta = 1;
  test.in_place = true;
  return test;
}

Case with_residual(Case test) {
  test.residual = test.d;
  return test;
}

// One of each form of the tile epilogue, and of each of its steps.
Cases forms(const Case& test) {
  Case biased = with_residual(test);
  biased.bias = {Span::columns};
  return {accumulating(test),
          biased,
          tallied(Span::rows, with_residual(forward(Activation::gelu, test))),
          tallied(Span::columns, backward(Activation::gelu_tanh, test)),
          tallied(Span::columns, forward(Activation::swiglu, test)),
          tallied(Span::rows, backward(Activation::swiglu, test)),
          tallied(Span::columns, backward(Activation::geglu, test))};
}

template <class T, class Real> void expect_nan_amax(float nan, int rows, int columns) {
  HostMatrix<T> ones(256, 128);
  ones.fill(1);
  const DeviceMatrix b(ones);
  ones(150, 3) = nan;
  const DeviceMatrix a(ones);
  DeviceMatrix<T> d(256, 256);
  DeviceMatrix<Real> amax(1, 1);
  REQUIRE(matmul(a.block(0, 0, rows, 128), b.block(0, 0, columns, 128).transposed(), d.block(0, 0, rows, columns),
                 {.amax = amax})
              .ok());
  HostMatrix<Real> result(1, 1);
  REQUIRE(amax.copy_to(result).ok());
  expect_no_fault("amax", std::isnan(result(0, 0)) ? "" : "it is a number");
}

} // namespace

TEST_SUITE("training") {
  TEST_CASE("each activation is kept and differentiated") {
    Cases cases;
    for (const Case& test : {in_tiles, odd})
      for (const Activation activation : activations) {
        add(cases, everywhere(), forward(activation, test));
        add(cases, everywhere(), backward(activation, test));
      }
    add(cases, everywhere(), backward(Activation::silu, forward(Activation::silu, in_tiles)));
    expect_right(cases);
  }

  TEST_CASE("sums and amax alone") {
    Cases cases;
    for (Case test : {in_tiles, odd, Case{.shape = {1, 8, 8}}, Case{.shape = {1100, 1, 8}}}) {
      test.runs = 2;
      for (const Span span : {Span::rows, Span::columns})
        for (const Type type : {Type::f32, Type::bf16}) {
          test.sums = {.span = span, .type = type, .offset = 1, .strided = type == Type::f32};
          add(cases, three_ways(), test);
        }
      add(cases, three_ways(), tallied(Span::none, test));
    }
    expect_right(cases);
  }

  TEST_CASE("each form with each reduction and with a workspace that is just large enough") {
    Cases cases;
    for (Case test : forms({.shape = {139, 272, 200, 2}, .alpha = 0.125})) {
      test.scratch = Scratch::exact_workspace;
      test.runs = 2;
      add_each_reduction(cases, everywhere(), test);
    }
    expect_right(cases);
  }

  TEST_CASE("each form in each built-in kernel that TMA feeds") {
    if (skips_without(Arch::sm90)) return;
    Cases cases;
    const std::vector<BuiltIn> built_ins = built_in_kernels();
    for (const BuiltIn& kernel : built_ins) {
      const Plan planned = plan(kernel.config);
      if (planned.loader != Loader::tma || planned.groups != Groups::none) continue;
      if (planned.block_scales != BlockScales::none) continue; // it leaves these options to the reducing kernel
      const Tile tile = planned.tile;
      const Format format{.a = stored_as(planned.a.type),
                          .tf32 = planned.a.type == Type::tf32,
                          .fast_accumulation = planned.fast_accumulation};
      // Blocks have several tiles, and stream-K leaves some of them to another block.
      const Case base{.shape = {2 * tile.m + 19, 2 * tile.n + 48, 3 * tile.k + 16, 2},
                      .alpha = 0.125,
                      .options = {.kernel = kernel.name}};
      for (const Type output : {Type::bf16, Type::f16, Type::f32})
        for (Case test : forms(format.into(output, base))) {
          const Split split = splits(through_matmul(), 2)[std::array{0, 0, 2, 3, 4}[scramble(cases.size()) % 5]];
          test = with(split, test);
          if (split.reduction == Reduction::automatic) test.options.split_k = 1;
          if (split.reduction != Reduction::cluster) test.options.max_sms = 8;
          const Call call = outline(test);
          std::vector<Choice> choices = candidates(call.a, call.b, call.d, call.options);
          std::erase_if(choices, [](const Choice& choice) { return choice.swapped; });
          if (!choices.empty())
            cases.push_back(on(through_matmul(choices[scramble(cases.size()) % choices.size()]), test));
        }
    }
    REQUIRE(cases.size() > 400);
    expect_right(cases);
  }

  TEST_CASE("each form in the Hopper kernels that users state") {
    Cases cases;
    for (const Route& route : kernels([](const Plan& plan) {
           return plan.math == Math::wgmma && plan.d.type != Type::s32 && !is_complex(plan.d.type);
         })) {
      const Case base = on(route, {.shape = {150, 304, 128}, .alpha = 0.125});
      for (const Case& test : forms(base)) cases.push_back(on(route, test));
    }
    if (!skips_without(Arch::sm90)) expect_right(cases);
  }

  TEST_CASE("every real format and output, in either order") {
    Cases cases;
    for (const Format& format : all_formats()) {
      if (!format.available() || is_complex(format.a) || format.a != format.b || bits(format.a) < 8) continue;
      for (const Type output : format.outputs()) {
        if (output == Type::s32) continue;
        Case test = format.into(output, {.shape = {48, 160, 96}, .alpha = 0.125});
        test.d.order = both_orders[cases.size() / 5 % 2];
        cases.push_back(on(through_matmul(), tallied(Span::columns, test)));
        cases.push_back(on(through_matmul(), tallied(Span::rows, test)));
        for (Case form :
             {forward(Activation::silu, test), backward(Activation::relu, test), backward(Activation::swiglu, test)}) {
          if (bits(output) == 8) (form.pre_activation ? form.pre_activation : form.gradient_at)->type = Type::bf16;
          cases.push_back(on(through_matmul(), form));
        }
      }
    }
    expect_right(cases);
  }

  TEST_CASE("fp8 results with amax in each kernel for fp8") {
    const Format format{.a = Type::e4m3, .fast_accumulation = true};
    if (skips_without(Arch::sm89)) return;
    Cases cases;
    for (const Type output : {Type::e4m3, Type::e5m2})
      for (const Span sums : {Span::columns, Span::none}) { // whole tiles without sums have a path of their own
        const Case test = tallied(sums, format.into(output, {.shape = {300, 592, 256}, .row_scale = {Span::one}}));
        const Call call = outline(test);
        std::set<std::string> met;
        for (const Choice& choice : candidates(call.a, call.b, call.d, call.options))
          if (!choice.swapped && met.insert(choice.kernel).second) cases.push_back(on(through_matmul(choice), test));
      }
    expect_right(cases);
  }

  TEST_CASE("with every other term, and with inputs that are shared or lie otherwise than D") {
    Cases cases;
    for (const Activation activation : {Activation::gelu, Activation::swiglu})
      for (Case test : {forward(activation, in_tiles), backward(activation, in_tiles),
                        forward(activation, backward(activation, odd))}) {
        test.row_scale = {Span::rows};
        test.column_scale = {Span::columns};
        add(cases, three_ways(), test);
        test.beta = -0.5;
        add(cases, three_ways(), test);
        add(cases, three_ways(), tallied(Span::columns, with_residual(test)));
      }
    for (const Layout& saved : {Layout{.batches = Batches::single}, Layout{.batches = Batches::repeated},
                                Layout{.pitch = 0}, Layout{.batches = Batches::side_by_side}, Layout{.type = Type::f32},
                                Layout{.order = Order::column_major}, Layout{.alignment = 1, .offset = 1}})
      for (const Activation activation : {Activation::silu, Activation::swiglu}) {
        Case test = backward(activation, in_tiles);
        test.gradient_at = saved;
        add(cases, library_and(), test);
      }
    add(cases, three_ways(), with_residual(forward(Activation::none, in_tiles)));
    expect_right(cases);
  }

  TEST_CASE("C is added as a tile to any D, and not at all if a beta on the device is 0") {
    Cases cases;
    for (const Shape shape : {Shape{139, 597, 72, 2}, {5, 4100, 256}, {700, 24, 40}})
      for (const Order order : both_orders)
        for (const double beta : {0.0, -1.5}) {
          const Case test{.shape = shape,
                          .d = {.order = order, .alignment = beta == 0 ? 0 : 1},
                          .c = Layout{},
                          .beta = beta,
                          .scalars_on_device = true,
                          .options = {.activation = Activation::relu, .max_sms = 8}};
          add(cases, three_ways(), test);
        }
    expect_right(cases);
  }

  TEST_CASE("results are added to an f32 D in either order, which keeps its subnormals") {
    Cases cases;
    for (const Shape shape : {Shape{140, 596, 72, 2}, {4, 4100, 256}, {700, 24, 40}})
      for (const Order order : both_orders) {
        Case test = accumulating({.shape = shape, .d = {Type::f32, order}, .bias = {Span::columns}});
        add_each_reduction(cases, library_and(), test);
        test.bias = {};
        test.given = {.a = constant(0), .b = constant(1), .c = constant(0x1p-140), .d = constant(0x1p-140)};
        add(cases, library_and(), test);
      }
    expect_right(cases);
  }

  TEST_CASE("results are added to an f32 D whose first panel has whole chunks although D has not") {
    if (skips_without(Arch::sm90)) return;
    const Options options{.kernel = "f16-pingpong-64x128"};
    Cases cases;
    add(cases, {through_matmul()}, accumulating({.shape = {1, 35001, 1001}, .d = {Type::f32}, .options = options}));
    expect_right(cases);
  }

  TEST_CASE("a user's epilogue comes before the sums") {
    Cases cases;
    for (const Case& test : forms(in_tiles)) add(cases, kernels(Group::own_epilogue), test);
    expect_right(cases);
  }

  TEST_CASE("operands that are repacked, in panels or whole") {
    const Route cramped = tampered(through_matmul(), [](Call& call) { call.options.workspace.bytes /= 3; });
    Cases cases;
    for (Case test : {forward(Activation::gelu, in_tiles), forward(Activation::swiglu, in_tiles),
                      backward(Activation::gelu, in_tiles), backward(Activation::swiglu, in_tiles)}) {
      test.shape = {700, 48, 201, 2};
      test.a.alignment = 1;
      add(cases, {through_matmul()}, tallied(Span::columns, test));
      test.scratch = Scratch::exact_workspace;
      add(cases, {cramped}, test);
    }
    expect_right(cases);
  }

  TEST_CASE("with nothing to multiply, or nothing to sum") {
    Cases cases;
    for (const Shape shape : {Shape{40, 48, 0, 2}, {0, 48, 16, 2}, {40, 0, 16, 2}, {40, 48, 16, 0}})
      for (const Span span : {Span::rows, Span::columns})
        add(cases, three_ways(), tallied(span, forward(Activation::gelu, {.shape = shape})));
    expect_right(cases);
  }

  TEST_CASE("a workspace that is too small for the sums is refused") {
    Case test = tallied(Span::columns, in_tiles);
    test.options.split_k = 2;
    test.shape.k = 256;
    test.scratch = Scratch::one_byte_short;
    test.refusal = {.code = Code::workspace_too_small};
    expect_right(on(through_matmul(), test));
  }

  TEST_CASE("amax is NaN if any result is") {
    for (const float nan : {NAN, -NAN})
      for (const auto& [rows, columns] : {std::pair{256, 256}, {155, 256}, {256, 253}}) {
        expect_nan_amax<f16, float>(nan, rows, columns);
        expect_nan_amax<double, double>(nan, rows, columns);
        if (!skips_without(Arch::sm89)) expect_nan_amax<e4m3, float>(nan, rows, columns);
      }
  }
}
