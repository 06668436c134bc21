// Every number format, through run, matmul and the C API.
#include <doctest/doctest.h>

#include <functional>
#include <vector>

import catalog;
using namespace harness;

namespace {

// `test` with the least alignment that a pointer to whole bytes can have.
Case unaligned(Case test) {
  for (Layout* layout : {&test.a, &test.b, &test.d}) {
    layout->alignment = 1;
    layout->offset = bits(layout->type) < 8 ? 8 / bits(layout->type) : 1;
  }
  return test;
}

Case with_scalars(Case test) {
  const bool complex = is_complex(test.d.type);
  test.alpha = test.d.type == Type::s32 ? c64(-3) : c64(1.5, complex ? -0.5 : 0);
  test.beta = {2, complex ? 1.0 : 0};
  return test;
}

std::vector<Format> available_formats() {
  std::vector<Format> formats = all_formats();
  std::erase_if(formats, [](const Format& format) { return !format.available(); });
  return formats;
}

} // namespace

TEST_SUITE("formats") {
  TEST_CASE("each format on each policy") { expect_right(ragged_cases(kernels(Group::formats))); }

  TEST_CASE("each format in each layout and at any alignment") {
    Cases cases;
    for (const Format& format : available_formats())
      for (int layout = 0; layout < 8; ++layout) {
        const auto make = [&](Shape shape) {
          return format.into(format.outputs().front(), in_layout(layout, {.shape = shape}));
        };
        add(cases, {through_matmul()}, make({136, 144, 416}));
        add(cases, library_and(), with_scalars(unaligned(make({37, 53, 301, 2}))));
      }
    expect_right(cases);
  }

  TEST_CASE("each format into each output type") {
    Cases cases;
    for (const Format& format : available_formats())
      for (const Type output : format.outputs()) {
        Case test = with_scalars(format.into(output, {.shape = {70, 90, 272}}));
        add(cases, {through_matmul()}, test);
        if (scalar_type(output) != Type::f32) continue;
        for (const bool whole_tensor : {true, false}) {
          test.row_scale = {whole_tensor ? Span::one : Span::rows};
          test.column_scale = {whole_tensor ? Span::one : Span::columns};
          test.beta = 0;
          add(cases, {whole_tensor ? through_c_api() : through_matmul()}, test);
        }
      }
    expect_right(cases);
  }

  TEST_CASE("packed operands that start within a byte") {
    Cases cases;
    for (const Format& format : available_formats())
      for (int layout = 0; layout < 4 && bits(format.a) < 8; ++layout) {
        const Case test{.shape = {21, 19, 131, 2}, .a = {.alignment = 1, .offset = 1}, .b = {.offset = 3}};
        add(cases, {through_matmul()}, format.into(Type::s32, in_layout(layout, test)));
      }
    expect_right(cases);
  }

  TEST_CASE("an s32 alpha in device memory is an integer, whatever float its bits would be") {
    constexpr double bits_of_one = 0x3f800000;
    const Case test{.shape = {72, 136, 2},
                    .alpha = bits_of_one,
                    .scalars_on_device = true,
                    .given = {.a = constant(1), .b = constant(1), .d = constant(2 * bits_of_one)}};
    Cases cases;
    add(cases, {through_matmul()}, Format{Type::s8}.into(Type::s32, test));
    expect_right(cases);
  }

  TEST_CASE("conjugated operands") {
    Cases cases;
    for (const Type type : {Type::c32, Type::c64})
      for (int which = 1; which < 4; ++which)
        for (int layout = 0; layout < 8; ++layout) {
          const Case test{
              .shape = {70, 45, 37}, .a = {.conjugate = which % 2 == 1}, .b = {.conjugate = which / 2 == 1}};
          const Routes own = layout == 0 ? kernels([&](const Plan& plan) { return plan.a.type == type; }) : Routes{};
          add(cases, library_and(own), with_scalars(Format{type}.into(type, in_layout(layout, test))));
        }
    expect_right(cases);
  }

  TEST_CASE("1-bit kernels count either way") {
    if (skips_without(Arch::sm80)) return;
    Cases cases;
    const Routes counting =
        kernels([](const Plan& plan) { return plan.a.type == Type::b1 && plan.arch >= Arch::sm80; });
    for (const Popcount popcount : {Popcount::of_and, Popcount::of_xor})
      for (const Index k : {1, 255, 1027})
        add(cases, counting, {.shape = {140, 70, k}, .options = {.popcount = popcount}});
    expect_right(cases);
  }

  TEST_CASE("the BLAS call in each format with each transpose") {
    Cases cases;
    for (const Format& format : available_formats()) {
      if (format.tf32 || format.fast_accumulation || format.popcount != Popcount::of_and) continue;
      for (int layout = 4; layout < 8; ++layout) { // those with a column-major D
        Case test = format.into(format.outputs().front(), in_layout(layout, {.shape = {45, 70, 99}, .in_place = true}));
        for (Layout* operand : {&test.a, &test.b})
          operand->conjugate = is_complex(format.a) && operand->order == Order::row_major;
        add(cases, {through_blas()}, with_scalars(test));
      }
    }
    expect_right(cases);
  }

  TEST_CASE("a format that the build or the GPU lacks is refused") {
    if (can_run(Arch::sm89)) return skip("every format is available");
    Cases cases;
    for (const Format& format : all_formats())
      if (!format.available())
        add(cases, library_and(),
            format.into(format.outputs().front(), {.shape = {16, 16, 256}, .refusal = Refusal{Code::unsupported}}));
    expect_right(cases);
  }
}
