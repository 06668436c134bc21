// Scales in blocks: the reference, reference_quantize, the checks on arguments, and what matmul would run.
#include <cmath>

#include "support.hpp"

namespace {

HostMatrix<e4m3> ones(int rows, int columns) { return filled<e4m3>(rows, columns, 1); }

// Of ones, with these scales.
Values product(int m, int n, int k, const AnyView& a_scales, const AnyView& b_scales) {
  HostMatrix<float> d(m, n);
  REQUIRE_OK(reference(ones(m, k), ones(k, n), d, {.a_block_scales = a_scales, .b_block_scales = b_scales}));
  return values_of(d);
}

constexpr bool quantizes_and_multiplies_while_compiling() {
  HostMatrix<e4m3> a(1, 130);
  HostMatrix<float> a_scales(1, 2);
  HostMatrix<float> d(1, 1);
  const auto b = filled<e4m3>(130, 1, 1);
  const auto b_scales = matrix<float>(2, 1, {1, 2});
  return reference_quantize(filled<float>(1, 130, 7), a, a_scales).ok() && all_equal(a, 448) &&
         reference(a, b, d, {.a_block_scales = a_scales, .b_block_scales = b_scales}).ok() && all_equal(d, 7 * 132);
}
static_assert(quantizes_and_multiplies_while_compiling());

} // namespace

TEST_CASE("the last block is partial") {
  const auto a_scales = matrix<float>(1, 2, {1, 2});
  CHECK(product(1, 8, 192, a_scales, filled<float>(2, 1, 1)) == Values(8, 256));
  Values expected(128, 256);
  expected.resize(136, 768);
  CHECK(product(1, 136, 192, a_scales, matrix<float>(2, 2, {1, 3, 1, 3})) == expected);
}

TEST_CASE("scales lie in either order, and B may have one for each column") {
  const auto by_rows = matrix<float>(2, 2, {1, 2, 4, 8});
  const auto by_columns = matrix<float>(2, 2, {1, 4, 2, 8});
  const auto b_scales = matrix<float>(2, 2, {1, 1, 1, 0});
  CHECK(product(2, 2, 256, by_rows, b_scales) == Values{384, 128, 1536, 512});
  CHECK(product(2, 2, 256, by_columns.transposed(), b_scales) == Values{384, 128, 1536, 512});
}

TEST_CASE("A's scales are gathered with its rows, and each group has its own of B") {
  const auto a_scales = matrix<float>(2, 1, {1, 2});
  const auto b_scales = matrix<float>(2, 1, {1, 10});
  const auto ends = matrix<std::int32_t>(1, 2, {1, 3});
  const auto gather = matrix<std::int32_t>(1, 3, {1, 0, 2});
  HostMatrix<float> d(3, 1);
  REQUIRE_OK(reference(ones(2, 4), ones(4, 1), d,
                       {.groups = Groups::along_m,
                        .ends = ends,
                        .gather = gather,
                        .a_block_scales = a_scales,
                        .b_block_scales = b_scales.block(0, 0, 1, 1).batched(2, 1)}));
  CHECK(values_of(d) == Values{8, 40, 0});
}

TEST_CASE("the scales' extents say how large a block is") {
  HostMatrix<float> x(129, 130);
  x.fill([](std::int64_t row, std::int64_t column) { return (row < 128 ? 448 : 896) * (column < 128 ? 1 : -4); });
  HostMatrix<e4m3> values(129, 130);
  for (const auto& [rows, columns] : {std::pair{129, 2}, {2, 130}, {2, 2}}) {
    HostMatrix<float> scales(rows, columns);
    REQUIRE_OK(reference_quantize(x, values, scales));
    CHECK(Values{scales(0, 0), scales(0, columns - 1), scales(rows - 1, 0), scales(rows - 1, columns - 1)} ==
          Values{1, 4, 2, 8});
    CHECK(all_equal(values.block(0, 0, 129, 128), 448));
    CHECK(all_equal(values.block(0, 128, 129, 2), -448));
  }
}

TEST_CASE("a block of zeros gives zeros, and NaN stays in its element") {
  HostMatrix<e4m3> values(2, 2);
  HostMatrix<float> scales(2, 1);
  REQUIRE_OK(reference_quantize(matrix<float>(2, 2, {0, 0, not_a_number, 448}), values, scales));
  CHECK(values_of(scales) == Values{0x1p-126, 1});
  CHECK(all_equal(values.block(0, 0, 1, 2), 0));
  CHECK(std::isnan(static_cast<float>(values(1, 0))));
  CHECK(values(1, 1) == 448);
}

TEST_CASE("a quantised D is the quantised f32 result") {
  HostMatrix<f16> b(3, 300);
  b.fill([](std::int64_t row, std::int64_t column) { return (column * 7 + row) % 23 - column / 20; });
  const auto a = matrix<f16>(2, 3, {1, 2, 3, -4, 5, 0});
  HostMatrix<float> wide(2, 150);
  REQUIRE_OK(reference(a, b, wide, {.activation = Activation::swiglu}));
  HostMatrix<e4m3> expected(2, 150), d(2, 150);
  HostMatrix<float> expected_scales(2, 2), scales(2, 2, Order::column_major);
  REQUIRE_OK(reference_quantize(wide, expected, expected_scales));
  REQUIRE_OK(reference(a, b, d, {.activation = Activation::swiglu, .d_block_scales = scales}));
  CHECK(values_of(d) == values_of(expected));
  CHECK(values_of(scales) == values_of(expected_scales));
}

TEST_CASE("scales that do not fit are refused") {
  const auto a = ones(4, 200), b = ones(200, 300);
  const auto of_a = filled<float>(4, 2, 1), of_b = filled<float>(2, 3, 1);
  const auto halves = filled<f16>(4, 2, 1);
  HostMatrix<float> of_d(4, 3), amax(1, 1), wide(4, 300);
  HostMatrix<e4m3> d = ones(4, 300);
  const auto refuses = [&](const Options& options, const char* words) {
    CHECK(text_of(reference(a, b, d, options)) == doctest::Contains(words));
    CHECK(all_equal(d, 1));
  };
  refuses({.a_block_scales = of_a}, "B has none");
  refuses({.a_block_scales = halves, .b_block_scales = of_b}, "a_block_scales is f16");
  refuses({.a_block_scales = of_a.transposed(), .b_block_scales = of_b},
          "is 2 x 4, but a matrix of 4 x 200 in blocks of 128 needs (1 or 4) x 2");
  refuses({.a_block_scales = of_a, .b_block_scales = of_b.transposed()}, "needs 2 x (3 or 300)");
  refuses({.a_block_scales = of_a.view().batched(2, 0), .b_block_scales = of_b}, "a_block_scales has 2 batches");
  refuses(
      {.a_block_scales = View<const float>(of_a.view().data, 4, 2, Order::row_major, 1 << 30), .b_block_scales = of_b},
      "spans more than");
  refuses({.fast_accumulation = true, .a_block_scales = of_a, .b_block_scales = of_b}, "no fast_accumulation");
  refuses({.d_block_scales = of_d.block(0, 0, 1, 3)}, "needs 4 x 3");
  refuses({.beta = 1, .c = d, .d_block_scales = of_d}, "cannot be used with C");
  refuses({.amax = amax, .d_block_scales = of_d}, "sums or amax");
  refuses({.a_block_scales = of_d.block(0, 0, 4, 2), .b_block_scales = of_b, .d_block_scales = of_d},
          "d_block_scales overlaps a_block_scales");
  CHECK(text_of(reference(a, b, wide, {.d_block_scales = of_d})) == doctest::Contains("needs an e4m3 D"));
  CHECK(text_of(reference(filled<f16>(4, 200, 1), filled<f16>(200, 300, 1), wide,
                          {.a_block_scales = of_a, .b_block_scales = of_b})) == doctest::Contains("for fp8 operands"));
}

TEST_CASE("quantize refuses what does not fit") {
  HostMatrix<float> x(4, 200), scales(4, 2);
  HostMatrix<e4m3> values(4, 200);
  const auto refuses = [](const Status& status, const char* words) {
    CHECK(text_of(status) == doctest::Contains(words));
  };
  refuses(reference_quantize(values, values, scales), "only f16, bf16 and f32");
  refuses(reference_quantize(x, HostMatrix<e5m2>(4, 200), scales), "it must be e4m3");
  refuses(reference_quantize(x, values.transposed(), scales), "values is 200 x 4");
  refuses(reference_quantize(x, values, scales.transposed()), "needs (1 or 4) x (2 or 200)");
  refuses(reference_quantize(x, values, HostMatrix<float>(4, 200)), "a block must be");
  refuses(reference_quantize(x, values, x.block(0, 0, 4, 2)), "scales overlaps x");
  refuses(quantize(x, values, scales), "x is in host memory");
}

TEST_CASE("matmul has kernels for each form of scales, and each is a valid Config") {
  const Gpu gpu = build_arch == Arch::sm90 ? Gpu{} : Gpu{build_arch, 72, 672, 64 * 1024};
  const AnyView one_end(Type::s32, nullptr, 1, 1);
  for (const int m : {1, 100, 5000})
    for (const int columns : {8, 1000})
      for (Options options : {Options{},
                              {.groups = Groups::along_m, .ends = one_end},
                              {.groups = Groups::along_m, .ends = one_end, .gather = {Type::s32, nullptr, m, 1}}}) {
        options.a_block_scales = {Type::f32, nullptr, m, 3};
        options.b_block_scales = {Type::f32, nullptr, 3, columns};
        const auto choices = candidates({Type::e4m3, nullptr, m, 333}, {Type::e4m3, nullptr, 333, 1000},
                                        {Type::bf16, nullptr, m, 1000}, options, gpu);
        REQUIRE(!choices.empty());
        for (const Choice& choice : choices) {
          REQUIRE_OK(check(choice.config));
          const bool has_blocks = choice.swapped ? m == 1 : columns == 8;
          REQUIRE((choice.config.block_scales == BlockScales::per_column ||
                   (choice.config.block_scales == BlockScales::per_block && has_blocks)));
        }
      }
}
