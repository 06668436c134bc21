// reference() inside static_assert.
#include <algorithm>
#include <array>

#include "support.hpp"

namespace {

// (1 2; 3 -4) times (5 6; 7 8), which is (19 22; -13 -14). Empty if the call fails.
template <class Input, class D> constexpr Values product(const Options& options = {}, auto... functor) {
  HostMatrix<D> d(2, 2, Order::column_major);
  const auto a = matrix<Input>(2, 2, {1, 2, 3, -4});
  return reference(a, matrix<Input>(2, 2, {5, 6, 7, 8}), d, options, functor...) ? values_of(d) : Values{};
}

struct LowerTriangle {
  float above;
  constexpr float operator()(float value, Position at) const { return at.column > at.row ? above : value; }
};

constexpr c32 squared_length(c32 value) {
  c32 d{};
  const View<const c32> a(&value, 1, 1);
  return reference(a.conjugated(), a, View(&d, 1, 1)) ? d : c32(-1);
}

constexpr std::array samples{-1e6, -40.0, -9.0, -8.4, -5.0, -2.5, -1.0, -0.01, 0.0, 0.3, 1.0, 3.0, 8.4, 9.0, 40.0, 1e6};

// The activation of each sample. The gated forms get 2 as the up value.
template <class Real> constexpr std::array<Real, samples.size()> activated(Activation activation) {
  constexpr int count = samples.size();
  const bool gated = activation >= Activation::swiglu;
  const auto b = filled<Real>(1, gated ? 2 * count : count, [](auto, auto i) { return i < count ? samples[i] : 2; });
  std::array<Real, count> d{};
  if (!reference(filled<Real>(1, 1, 1), b, View(d.data(), 1, count), {.activation = activation})) d.fill(not_a_number);
  return d;
}

template <class Real, Activation activation> void check_against_run_time() {
  INFO(name(activation));
  constexpr auto at_compile_time = activated<Real>(activation);
  const auto at_run_time = activated<Real>(activation);
  const double tolerance = std::max<double>(4 * std::numeric_limits<Real>::epsilon(), 1e-11);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    CAPTURE(samples[i]);
    CHECK(at_compile_time[i] == doctest::Approx(at_run_time[i]).epsilon(tolerance));
  }
}

} // namespace

static_assert(product<f16, f16>() == Values{19, 22, -13, -14});
static_assert(product<bf16, float>() == Values{19, 22, -13, -14});
static_assert(product<e5m2, bf16>() == Values{19, 22, -13, -14});
static_assert(product<double, double>({.alpha = 0.5}) == Values{9.5, 11, -6.5, -7});
static_assert(product<s4, int>() == Values{19, -10, -13, 50}, "8 is -8 in four bits");
static_assert(product<std::int8_t, std::int8_t>({.alpha = 6}) == Values{114, 127, -78, -84});
static_assert(squared_length({3, 4}) == c32(25));

static_assert(product<f16, f16>({.alpha = 0.5, .beta = 2, .c = matrix<f16>(2, 2, {1, 2, 3, 4})}) ==
              Values{11.5, 15, -0.5, 1});
static_assert(product<f16, float>({.bias = matrix<bf16>(1, 2, {1, 15}), .activation = Activation::relu}) ==
              Values{20, 37, 0, 1});
static_assert(product<e4m3, float>({.row_scale = matrix<float>(2, 1, {2, -1}),
                                    .column_scale = filled<float>(1, 1, 10)}) == Values{380, 440, 130, 140});
static_assert(product<f16, f16>({.activation = Activation::gelu}) == Values{19, 22, 0, 0});
static_assert(product<f16, f16>({.alpha = 2}, LowerTriangle{.above = -1}) == Values{38, -1, -26, -28});

static_assert(product<f16, f16>({.groups = Groups::along_m, .ends = matrix<int>(1, 2, {0, 1})}) ==
              Values{19, 22, 0, 0});
static_assert(product<f16, f16>({.groups = Groups::along_m,
                                 .ends = filled<int>(1, 1, 2),
                                 .gather = matrix<int>(1, 2, {1, 1})}) == Values{-13, -14, -13, -14});
static_assert(product<f16, f16>({.groups = Groups::along_k, .ends = filled<int>(1, 1, 1)}) == Values{5, 6, 15, 18});

static_assert(reference(HostMatrix<f16>(2, 3), HostMatrix<f16>(4, 2), HostMatrix<f16>(2, 2)).message() ==
              "A is 2 x 3 and B is 4 x 2: A's columns must equal B's rows");

// Constant evaluation sums series where run time calls <cmath>.
TEST_CASE_TEMPLATE("activations give the same at compile time as at run time", Real, float, double) {
  check_against_run_time<Real, Activation::relu>();
  check_against_run_time<Real, Activation::gelu>();
  check_against_run_time<Real, Activation::gelu_tanh>();
  check_against_run_time<Real, Activation::silu>();
  check_against_run_time<Real, Activation::swiglu>();
  check_against_run_time<Real, Activation::geglu>();
  check_against_run_time<Real, Activation::geglu_tanh>();
  check_against_run_time<Real, Activation::clamped_swiglu>();
}
