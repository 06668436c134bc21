// The tolerances of gated products and of sums along D must pass right results, and catch wrong ones in every format.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <list>
#include <numbers>
#include <numeric>
#include <string>
#include <vector>

import harness;
using namespace harness;

namespace {

// What a kernel makes of one gate value, one up value, and the bias that is in the latter.
using Gating = std::function<double(double gate, double up, double up_bias)>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

// A case with every term, in host memory.
class Product {
public:
  Product(const Case& test, Values values) : test_(test), values_(values) {
    const auto [m, n, k, batches] = test.shape;
    call_.a = random(test.a.type, m, k, operand_spread(test, test.a.type, values));
    call_.b = random(test.b.type, k, n, operand_spread(test, test.b.type, values));
    Options& options = call_.options;
    options.alpha = fitted_alpha(test, values);
    options.bias = bias_ = random(test.bias.type, 1, n, spread(test.bias.type, values));
    options.row_scale = random(Type::f32, m, 1, spread(Type::f32, values));
    options.column_scale = random(Type::f32, 1, n, spread(Type::f32, values));
    call_.d = inputs_ = blank(Type::f32, m, n);
    REQUIRE(oracle(call_, false).ok());

    options.beta = test.beta;
    options.c = c_ = random(test.d.type, m, n / 2, spread(test.d.type, values));
    options.activation = test.options.activation;
    call_.d = blank(test.d.type, m, n / 2);
    REQUIRE(oracle(call_, false).ok());
    tight_ = tolerance(test, values, call_);
  }

  bool passes(const Gating& gating) { return wrong_elements(result(gating), call_.d, tight_).empty(); }
  bool passes_worst_case(const Gating& gating) {
    return wrong_elements(result(gating), call_.d, worst_case_tolerance(test_, values_)).empty();
  }

private:
  Case test_;
  Values values_;
  std::list<Bytes> buffers_;
  Call call_;
  AnyMutableView bias_;
  AnyMutableView c_;
  AnyMutableView inputs_; // the gate and up values
  Tolerance tight_;

  AnyMutableView blank(Type type, Index rows, Index columns) {
    AnyMutableView view(type, nullptr, rows, columns);
    return {type, buffers_.emplace_back(view.capacity() * bits(type) / 8).data(), rows, columns};
  }
  AnyMutableView random(Type type, Index rows, Index columns, Spread range) {
    const AnyMutableView view = blank(type, rows, columns);
    fill(view, range, scramble(buffers_.size()));
    return view;
  }
  AnyMutableView result(const Gating& gating) {
    const AnyMutableView d = blank(c_.type, c_.rows, c_.columns);
    fill(d, [&](Index row, Index gate, Index /*batch*/) {
      const Index up = gate + d.columns;
      const double gated =
          gating(get(inputs_, row, gate, 0).real, get(inputs_, row, up, 0).real, get(bias_, 0, up, 0).real);
      return rounded(d.type, gated + test_.beta.real * get(c_, row, gate, 0).real);
    });
    return d;
  }
};

// The gated case that runs on every kernel, for each way to sum and each output type.
Cases gated_cases() {
  const Case pattern{.shape = {75, 150, 130},
                     .alpha = 0.125,
                     .beta = -0.5,
                     .bias = {Span::columns, Type::bf16},
                     .row_scale = {Span::rows},
                     .column_scale = {Span::columns},
                     .options = {.activation = Activation::swiglu}};
  Cases cases;
  for (const Type output : {Type::f32, Type::f16, Type::bf16, Type::s8, Type::e4m3, Type::e5m2}) {
    const auto add = [&](Type input) -> Case& {
      Case& test = cases.emplace_back(pattern);
      test.a.type = test.b.type = input;
      test.d.type = output;
      return test;
    };
    for (const Type input : {Type::f16, Type::bf16, Type::f32, Type::e4m3, Type::e5m2, Type::s8, Type::s4}) add(input);
    add(Type::u8).b.type = Type::s8;
    add(Type::f32).options.tf32 = true;
    add(Type::e4m3).options.fast_accumulation = true;
    const Operand half{Type::f16};
    add(Type::f16).route.plan = plan({.a = half, .b = half, .d = {output}, .accumulator = Type::f16});
  }
  return cases;
}

// As the kernels add up a row of equal results: in parts of 8, then in 32 running sums, and then those in turn.
template <class Real> Real kernels_sum(Real result, Index count) {
  Real running[32] = {};
  for (Index first = 0; first < count; first += 8)
    running[first / 8 % 32] += static_cast<Real>(std::min<Index>(count - first, 8)) * result;
  return std::accumulate(std::begin(running), std::end(running), Real(0));
}

} // namespace

TEST_CASE("right gated results pass, and planted ones are caught with one kind of values or the other") {
  const std::vector<std::pair<std::string, Gating>> mistakes{
      {"gate and up swapped", [](double gate, double up, double) { return silu(up) * gate; }},
      {"GELU for SiLU", [](double gate, double up, double) { return gelu(gate) * up; }},
      {"no up bias", [](double gate, double up, double up_bias) { return silu(gate) * (up - up_bias); }},
      {"2% too large", [](double gate, double up, double) { return 1.02 * silu(gate) * up; }}};
  int missed_by_worst_case = 0;
  for (const Case& test : gated_cases()) {
    INFO(describe(test));
    Product integers(test, Values::integers);
    Product reals(test, Values::reals);
    const double slack = bits(test.d.type) <= 16 ? 0x1p-11 : 0x1p-22; // of the instructions that compute the sigmoid
    for (const double error : {0.0, -slack, slack}) {
      const auto right = [&](double gate, double up, double) { return gate * (sigmoid(gate) + error) * up; };
      CHECK(integers.passes(right));
      CHECK(reals.passes(right));
    }
    for (const auto& mistake : mistakes) {
      INFO(mistake.first);
      CHECK(!(integers.passes(mistake.second) && reals.passes(mistake.second)));
      if (integers.passes_worst_case(mistake.second) && reals.passes_worst_case(mistake.second)) ++missed_by_worst_case;
    }
  }
  MESSAGE("one bound for all of D misses ", missed_by_worst_case, " of ", gated_cases().size() * mistakes.size());
  CHECK(missed_by_worst_case > 0); // so these mistakes are not too plain to test anything
}

TEST_CASE_TEMPLATE("right sums of equal results pass, and one that lacks a result is caught", Real, float, double) {
  const Layout layout{.type = type_of<Real>};
  for (const Index count : {35, 253, 4526}) {
    const Case test{.shape = {1, count, 1},
                    .a = layout,
                    .b = layout,
                    .d = layout,
                    .alpha = 0,
                    .bias = {Span::one, layout.type},
                    .sums = {Span::rows, layout.type}};
    const Tolerance allowed = tolerance_beside_d(test, Values::reals, &Options::sums, layout.type);
    for (int step = 0; step < 50; ++step) {
      Real bias = 1 - static_cast<Real>(step) / 57;
      Real expected = 0;
      HostMatrix<Real> zeros(1, count);
      HostMatrix<Real> d(1, count);
      const AnyMutableView sum(layout.type, &expected, 1, 1);
      const Options options{.alpha = 0, .bias = AnyView(layout.type, &bias, 1, 1), .sums = sum};
      REQUIRE(oracle({zeros.block(0, 0, 1, 1), zeros, d, options}, false).ok());
      const auto passes = [&](Real found) { return wrong_elements({layout.type, &found, 1, 1}, sum, allowed).empty(); };
      INFO(count, " times ", bias);
      CHECK(passes(kernels_sum(bias, count)));
      CHECK(!passes(kernels_sum(bias, count - 1)));
    }
  }
}
