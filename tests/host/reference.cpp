// reference() on every format and layout, against sums that are worked out here.
#include "random.hpp"

#include <format>

#include "support.hpp"

namespace {

constexpr int m = 5;
constexpr int n = 7;
constexpr int k = 11;

struct Range {
  int least;
  int most;
};

// A row-major list of integers, and the same ones in a padded matrix.
template <class T> struct Input {
  Values values;
  HostMatrix<T> stored;

  Input(Random& random, int rows, int columns, Order order, Range range) : stored(rows, columns, order, 1, 13) {
    for (int i = 0; i < rows * columns; ++i) values.push_back(random.between(range.least, range.most));
    stored.fill([&](auto row, auto column) { return values[row * columns + column]; });
  }
};

Values product(const Values& a, const Values& b) {
  Values d(m * n);
  for (int row = 0; row < m; ++row)
    for (int column = 0; column < n; ++column)
      for (int i = 0; i < k; ++i) d[row * n + column] += a[row * k + i] * b[i * n + column];
  return d;
}

// The ranges keep every operand and every sum exact in its type.
template <class A, class B, class D> void check_every_layout(Range a_range, Range b_range) {
  Random random(2);
  for (int layout = 0; layout < 8; ++layout) {
    INFO(std::format("{} x {} into {}, layout {}", name(type_of<A>), name(type_of<B>), name(type_of<D>), layout));
    const Input<A> a(random, m, k, both_orders[layout / 4], a_range);
    const Input<B> b(random, k, n, both_orders[layout / 2 % 2], b_range);
    auto d = filled<D>(m, n, 99, both_orders[layout % 2]);
    REQUIRE_OK(reference(a.stored, b.stored, d));
    CHECK(values_of(d) == product(a.values, b.values));
  }
}

// `values` times 1, stored as D.
template <class D> Values stored_as(const Values& values) {
  const int count = static_cast<int>(values.size());
  HostMatrix<D> d(1, count);
  REQUIRE_OK(reference(filled<float>(1, 1, 1), matrix<float>(1, count, values), d));
  return values_of(d);
}

} // namespace

TEST_CASE("real floating-point formats in every layout") {
  constexpr Range small{-4, 4};
  check_every_layout<f16, f16, f16>(small, small);
  check_every_layout<f16, f16, float>({-1000, 1000}, {-1000, 1000});
  check_every_layout<bf16, bf16, bf16>(small, small);
  check_every_layout<e4m3, e4m3, bf16>(small, small);
  check_every_layout<e4m3, e5m2, float>({-16, 16}, {-8, 8});
  check_every_layout<e5m2, e4m3, f16>(small, small);
  check_every_layout<float, float, float>({-100'000, 100'000}, small);
  check_every_layout<double, double, double>({-20'000'000, 20'000'000}, {-20'000'000, 20'000'000});
}

TEST_CASE("integer formats in every layout") {
  check_every_layout<std::int8_t, std::int8_t, int>({-128, 127}, {-128, 127});
  check_every_layout<std::uint8_t, std::uint8_t, int>({0, 255}, {0, 255});
  check_every_layout<std::int8_t, std::uint8_t, float>({-128, 127}, {0, 255});
  check_every_layout<std::uint8_t, std::int8_t, std::int8_t>({0, 3}, {-3, 3});
  check_every_layout<s4, s4, int>({-8, 7}, {-8, 7});
  check_every_layout<u4, s4, int>({0, 15}, {-8, 7});
  check_every_layout<u4, u4, int>({0, 15}, {0, 15});
  check_every_layout<b1, b1, int>({0, 1}, {0, 1});
}

TEST_CASE("1-bit operands count AND or XOR") {
  const auto a = matrix<b1>(1, 9, {1, 1, 0, 0, 1, 0, 1, 1, 1});
  const auto b = matrix<b1>(2, 9, {1, 0, 1, 0, 1, 0, 0, 1, 1, /**/ 0, 0, 1, 1, 0, 1, 0, 0, 0});
  HostMatrix<int> d(1, 2);
  REQUIRE_OK(reference(a, b.transposed(), d));
  CHECK(values_of(d) == Values{4, 0});
  REQUIRE_OK(reference(a, b.transposed(), d, {.popcount = Popcount::of_xor}));
  CHECK(values_of(d) == Values{3, 9});
}

TEST_CASE_TEMPLATE("complex operands with conjugation and complex alpha and beta", Complex, c32, c64) {
  const Complex a_elements[] = {{1, 2}, {3, -1}};
  const Complex b_elements[] = {{2, 1}, {-1, 4}};
  const View a(a_elements, 1, 2);
  const View b(b_elements, 2, 1);
  const auto result = [](const AnyView& left, const AnyView& right, const Options& options = {}) {
    HostMatrix<Complex> d(1, 1);
    REQUIRE_OK(reference(left, right, d, options));
    return d(0, 0);
  };
  CHECK(result(a, b) == Complex(1, 18));
  CHECK(result(a.conjugated(), b) == Complex(-3, 8));
  CHECK(result(a, b.conjugated()) == Complex(-3, -8));
  CHECK(result(a.conjugated(), b.conjugated()) == Complex(1, -18));

  const auto c = filled<Complex>(1, 1, Complex(1, 1));
  const Complex beta(2, -3);
  CHECK(result(a, b, {.alpha = {0, 1}, .beta = beta, .c = c}) == Complex(-13, 0));
  CHECK(result(a, b, {.alpha = 2, .beta = &beta, .c = c, .bias = c}) == Complex(8, 36));
}

TEST_CASE("sums are kept in double precision") {
  HostMatrix<float> d(1, 1);
  REQUIRE_OK(reference(matrix<float>(1, 3, {0x1p40, 1, -0x1p40}), filled<float>(3, 1, 1), d));
  CHECK(d(0, 0) == 1);
}

TEST_CASE("integer sums wrap as the tensor cores' do") {
  constexpr int length = 40'000;
  HostMatrix<int> d(1, 1);
  REQUIRE_OK(reference(filled<std::uint8_t>(1, length, 255), filled<std::uint8_t>(length, 1, 255), d));
  CHECK(d(0, 0) == std::int64_t{length} * 255 * 255 - (std::int64_t{1} << 32));
}

TEST_CASE("results round to nearest and the 8-bit outputs saturate") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  CHECK(stored_as<f16>({2049, 2051, 1e5}) == Values{2048, 2052, infinity});
  CHECK(stored_as<bf16>({257, 259, -1.5}) == Values{256, 260, -1.5});
  CHECK(stored_as<std::int8_t>({2.5, 3.5, -0.6, 300, -300, not_a_number}) == Values{2, 4, -1, 127, -128, 0});
  CHECK(stored_as<e4m3>({17, 19, 1e4, -infinity}) == Values{16, 20, 448, -448});
  CHECK(stored_as<e5m2>({9, 11, 1e6}) == Values{8, 12, 57344});
}

TEST_CASE("an input with one batch serves every batch of D") {
  const auto a = matrix<f16>(3, 2, {1, 2, 3, 4, 5, 6});
  const auto b = matrix<f16>(2, 3, {1, 10, 100, 2, 20, 200});
  const auto rows_of_a = a.block(0, 0, 1, 2).batched(3, 2);
  const auto columns_of_b = b.block(0, 0, 2, 1).batched(3, 1);
  HostMatrix<float> d(1, 1, Order::row_major, 3);
  REQUIRE_OK(reference(rows_of_a, columns_of_b, d));
  CHECK(values_of(d) == Values{5, 110, 1700});
  REQUIRE_OK(reference(rows_of_a, columns_of_b.batch(1), d));
  CHECK(values_of(d) == Values{50, 110, 170});
  REQUIRE_OK(reference(rows_of_a.batch(2), columns_of_b, d));
  CHECK(values_of(d) == Values{17, 170, 1700});
}

TEST_CASE("interleaved operands and results") {
  const float stored[] = {1, 2, 5, 6, 3, 4, 7, 8}; // the rows 1 2 3 4 and 5 6 7 8
  float result[8] = {};
  const auto interleaved = [](auto* data) { return View(data, 2, 4, Order::column_major).interleaved(2); };
  REQUIRE_OK(reference(matrix<float>(2, 2, {1, 10, 0, -1}), interleaved(stored), interleaved(result)));
  CHECK(Values(result, result + 8) == Values{51, 62, -5, -6, 73, 84, -7, -8});
}
