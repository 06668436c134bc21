// The built-in epilogue and a user's own, through reference(), which runs the kernels' code.
#include <cmath>
#include <numbers>

#include "support.hpp"

namespace {

// A product whose sums are 1 2 3 4 in the first row and -2 -4 -6 -8 in the second.
template <class D = float, class Input = f16> Values result(const Options& options, int columns = 4, auto... functor) {
  HostMatrix<D> d(2, columns);
  REQUIRE_OK(reference(matrix<Input>(2, 1, {1, -2}), matrix<Input>(1, 4, {1, 2, 3, 4}), d, options, functor...));
  return values_of(d);
}

// The textbook forms, which the library rearranges.
double gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}
double silu(double x) { return x / 2 * (1 + std::tanh(x / 2)); }
double relu(double x) { return std::fmax(x, 0); }

void check_close(const Values& actual, const Values& expected, double tolerance = 1e-6) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) CHECK(actual[i] == doctest::Approx(expected[i]).epsilon(tolerance));
}

template <class Real> void check_activation(Activation activation, double (*function)(double), double tolerance) {
  INFO(name(activation));
  Values inputs{-1e30, -200, 200, 1e30};
  for (int eighths = -80; eighths <= 80; ++eighths) inputs.push_back(eighths / 8.0);
  Values expected;
  for (const double input : inputs) expected.push_back(function(input));
  const int count = static_cast<int>(inputs.size());
  HostMatrix<Real> d(1, count);
  REQUIRE_OK(reference(filled<Real>(1, 1, 1), matrix<Real>(1, count, inputs), d, {.activation = activation}));
  check_close(values_of(d), expected, tolerance);
}

struct Masked {
  View<const float> keep;
  constexpr float operator()(float value, Position at) const { return value * keep(at.row, at.column); }
};

} // namespace

TEST_CASE("alpha and beta as numbers or behind pointers") {
  auto c = filled<float>(2, 4, [](auto row, auto column) { return 100 * row + 10 * column; }, Order::column_major);
  const Values expected{0.5, 21, 41.5, 62, 199, 218, 237, 256};
  const float scalars[] = {0.5, 2, 0};
  CHECK(result({.alpha = 0.5, .beta = 2, .c = c}) == expected);
  CHECK(result({.alpha = &scalars[0], .beta = &scalars[1], .c = c}) == expected);
  c.fill(not_a_number);
  CHECK(result({.beta = &scalars[2], .c = c}) == result({}));
}

TEST_CASE("a bias for each column or each row") {
  CHECK(result({.bias = matrix<f16>(1, 4, {10, 20, 30, 40})}) == Values{11, 22, 33, 44, 8, 16, 24, 32});
  CHECK(result({.bias = matrix<bf16>(2, 1, {10, 20})}) == Values{11, 12, 13, 14, 18, 16, 14, 12});
  CHECK(result({.alpha = 2, .bias = filled<float>(1, 1, 0.5)}) == Values{2.5, 4.5, 6.5, 8.5, -3.5, -7.5, -11.5, -15.5});

  const auto table = matrix<float>(4, 2, {0, 10, 0, 20, 0, 30, 0, 40});
  CHECK(result({.bias = table.block(0, 1, 4, 1).transposed()}) == Values{11, 22, 33, 44, 8, 16, 24, 32});
  CHECK(result({.bias = table.block(2, 1, 2, 1)}) == Values{31, 32, 33, 34, 38, 36, 34, 32});
}

TEST_CASE("scales for rows and columns or for a whole tensor") {
  const auto rows = matrix<float>(2, 1, {2, 0.5});
  const auto columns = matrix<float>(1, 4, {1, 10, 100, 0});
  const auto three = filled<float>(1, 1, 3);
  CHECK(result<float, e4m3>({.row_scale = rows, .column_scale = columns}) == Values{2, 40, 600, 0, -1, -20, -300, 0});
  CHECK(result<f16, std::int8_t>({.row_scale = rows, .column_scale = three}) == Values{6, 12, 18, 24, -3, -6, -9, -12});
  CHECK(result({.alpha = -1, .row_scale = three, .column_scale = three}) == Values{-9, -18, -27, -36, 18, 36, 54, 72});
}

TEST_CASE("scales come before the bias and the residual and the activation comes last") {
  CHECK(result({.alpha = 2,
                .beta = -1,
                .c = matrix<float>(2, 4, {1, 2, 3, 4, 5, 6, 7, 8}),
                .bias = matrix<float>(1, 4, {-20, 100, 0, 9}),
                .row_scale = matrix<float>(2, 1, {3, 1}),
                .column_scale = matrix<float>(1, 4, {1, 2, 1, -1}),
                .activation = Activation::relu}) == Values{0, 122, 15, 0, 0, 78, 0, 17});
}

TEST_CASE("each batch has its own terms unless there is only one") {
  const auto one = filled<f16>(1, 1, 1);
  const auto terms = matrix<float>(1, 3, {2, 3, 5});
  const auto each = terms.block(0, 0, 1, 1).batched(3, 1);
  HostMatrix<float> d(1, 1, Order::row_major, 3);
  REQUIRE_OK(reference(one, one, d, {.beta = 100, .c = each, .bias = each.batch(2), .row_scale = each}));
  CHECK(values_of(d) == Values{207, 308, 510});
}

TEST_CASE("s32 output is exact through the whole epilogue") {
  constexpr int odd = (1 << 24) + 1; // no float holds it
  const Values actual = result<int, std::int8_t>({.alpha = odd,
                                                  .beta = 3,
                                                  .c = filled<int>(2, 4, odd),
                                                  .bias = filled<int>(2, 1, 1),
                                                  .activation = Activation::relu});
  CHECK(actual == Values{4 * odd + 1, 5 * odd + 1, 6 * odd + 1, 7 * odd + 1, odd + 1, 0, 0, 0});
}

TEST_CASE_TEMPLATE("activations follow their textbook forms", Real, float, double) {
  const double tolerance = 8 * std::numeric_limits<Real>::epsilon();
  check_activation<Real>(Activation::relu, relu, tolerance);
  check_activation<Real>(Activation::gelu, gelu, tolerance);
  check_activation<Real>(Activation::gelu_tanh, gelu_tanh, tolerance);
  check_activation<Real>(Activation::silu, silu, tolerance);
}

TEST_CASE("no activation hides a NaN") {
  for (const Activation activation : {Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu})
    CHECK(std::isnan(result({.bias = filled<float>(1, 1, not_a_number), .activation = activation})[0]));
}

TEST_CASE("gated activations read gate columns and then up columns") {
  const auto gated = [](auto function) {
    return Values{function(1) * 3, function(2) * 4, function(-2) * -6, function(-4) * -8};
  };
  check_close(result({.activation = Activation::swiglu}, 2), gated(silu));
  check_close(result({.activation = Activation::geglu}, 2), gated(gelu));
  check_close(result({.activation = Activation::geglu_tanh}, 2), gated(gelu_tanh));
}

TEST_CASE("interleaved gates alternate with their up values, in the terms too") {
  check_close(result({.activation = Activation::swiglu, .interleaved_gates = true}, 2),
              {silu(1) * 2, silu(3) * 4, silu(-2) * -4, silu(-6) * -8});
  check_close(result({.bias = matrix<float>(1, 4, {1, 0, 0, 2}),
                      .column_scale = matrix<float>(1, 4, {1, 3, 2, 1}),
                      .activation = Activation::swiglu,
                      .interleaved_gates = true},
                     2),
              {silu(2) * 6, silu(6) * 6, silu(-1) * -12, silu(-12) * -6});
}

TEST_CASE("clamped_swiglu limits the gate from above and the up value on both sides") {
  const auto swish = [](double x) { return silu(1.702 * x) / 1.702; };
  check_close(result({.activation = Activation::clamped_swiglu}, 2),
              {swish(1) * 4, swish(2) * 5, swish(-2) * -5, swish(-4) * -6});
  check_close(result({.alpha = 4, .activation = Activation::clamped_swiglu}, 2),
              {swish(4) * 8, swish(7) * 8, swish(-8) * -6, swish(-16) * -6});
}

TEST_CASE("scales and the bias apply before gating and the residual after") {
  check_close(result({.beta = 2,
                      .c = matrix<float>(2, 2, {10, 20, 30, 40}),
                      .bias = matrix<float>(1, 4, {1, 2, 3, 4}),
                      .row_scale = matrix<float>(2, 1, {1, 0.5}),
                      .column_scale = matrix<float>(1, 4, {2, -1, 3, 5}),
                      .activation = Activation::swiglu},
                     2),
              {silu(3) * 12 + 20, silu(0) * 24 + 40, silu(-1) * -6 + 60, silu(4) * -16 + 80});
}

TEST_CASE("a user's functor follows the built-in epilogue and can read a view") {
  const auto keep = matrix<float>(2, 4, {1, 0, 1, 0, 0, 1, 0, 1});
  CHECK(result({.bias = filled<float>(1, 1, 10)}, 4, Masked{keep.view()}) == Values{11, 0, 13, 0, 0, 6, 0, 2});
}

TEST_CASE("a user's functor gets the row and column and batch") {
  HostMatrix<int> d(2, 2, Order::column_major, 2);
  const auto ones = filled<std::int8_t>(2, 2, 1);
  const auto digits = [](int sum, Position at) { return 1000 * sum + 100 * at.batch + 10 * at.row + at.column; };
  REQUIRE_OK(reference(ones, ones, d.view(), {}, digits));
  CHECK(values_of(d) == Values{2000, 2001, 2010, 2011, 2100, 2101, 2110, 2111});
}

static_assert(Epilogue<Masked> && !Epilogue<Masked, c32>);
static_assert(!Epilogue<decltype([](float value) { return value; })>, "it takes no Position");
static_assert(!Epilogue<decltype([](float, Position) {})>, "it returns nothing");
