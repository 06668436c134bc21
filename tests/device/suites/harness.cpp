// The harness itself: each planted fault must be reported.
#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

const Case ordinary{.shape = {72, 72, 200, 2}, .d = {.type = Type::f32, .padding = 8}};

// The report on `test` when `plant` changes the call on its way to matmul.
std::string report(Case test, Values values, const std::function<void(Call&)>& plant) {
  test.route = tampered(through_matmul(), plant);
  return Trial(test, values).run();
}

void expect_report(const Case& test, const char* word, const std::function<void(Call&)>& plant) {
  for (const Values values : {Values::integers, Values::reals}) {
    const std::string fault = report(test, values, plant);
    expect_no_fault(line_of(test, values),
                    fault.find(word) != std::string::npos ? "" : "a planted fault gave \"" + fault + '"');
  }
}

} // namespace

TEST_SUITE("harness") {
  TEST_CASE("the last of K is dropped") {
    for (const Format& format : all_formats())
      if (format.available() && !format.tf32 && !is_fp8(format.a)) // their bound on reals is over one product
        expect_report(format.into(format.outputs().front(), ordinary), "WRONG",
                      [](Call& call) { --call.a.columns, --call.b.rows; });
  }
  TEST_CASE("K is overrun") {
    Case test = ordinary;
    test.a.padding = test.b.padding = 8;
    expect_report(test, "got nan", [](Call& call) { ++call.a.columns, ++call.b.rows; });
  }
  TEST_CASE("two strides are swapped") {
    Case test = ordinary;
    test.shape.k = test.shape.m;
    expect_report(test, "WRONG", [](Call& call) { call.a = call.a.transposed(); });
  }
  TEST_CASE("C is read at beta 0") {
    Case test = ordinary;
    test.c = test.d;
    expect_report(test, "got nan", [](Call& call) { call.options.beta = 0x1p-100; });
  }
  TEST_CASE("a row is left unwritten") {
    expect_report(ordinary, "144 WRONG in rows 71..71 columns 0..71 batches 0..1",
                  [](Call& call) { --call.a.rows, --call.d.rows; });
  }
  TEST_CASE("padding is written") {
    expect_report(ordinary, "STRAY", [](Call& call) { ++call.b.columns, ++call.d.columns; });
  }
  TEST_CASE("f32 is multiplied as tf32") {
    if (skips_without(Arch::sm80)) return;
    const Case test = Format{Type::f32}.into(Type::f32, ordinary);
    const std::string fault = report(test, Values::reals, [](Call& call) { call.options.tf32 = true; });
    expect_no_fault(line_of(test, Values::reals),
                    fault.find("WRONG") != std::string::npos ? "" : "tf32 went unnoticed");
  }
  TEST_CASE("sums are kept in f16") {
    for (const Route& kernel : kernels([](const Plan& plan) { return plan.accumulator == Type::f16; })) {
      Case test = on(kernel, ordinary);
      test.route.plan->accumulator = Type::f32;
      const bool noticed = Trial(test, Values::reals).run().find("WRONG") != std::string::npos;
      expect_no_fault(line_of(test, Values::reals), noticed ? "" : "f16 sums went unnoticed");
    }
  }
}
