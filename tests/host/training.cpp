// The options for training, in the reference: against values worked out by hand, and difference quotients.
#include <cmath>

#include "support.hpp"

namespace {

const auto identity = matrix<float>(2, 2, {1, 0, 0, 1});
const auto b = matrix<float>(2, 2, {-3, 4, 5, -6});

// D for one result, or for one gate and one up value.
double activated(Activation activation, const Values& inputs) {
  HostMatrix<double> d(1, 1);
  REQUIRE_OK(reference(filled<double>(1, 1, 1), matrix<double>(1, static_cast<int>(inputs.size()), inputs), d,
                       {.activation = activation}));
  return d(0, 0);
}

template <class T> constexpr Values gradients(Activation activation, double upstream, const Values& inputs) {
  const auto saved = matrix<T>(1, static_cast<int>(inputs.size()), inputs);
  HostMatrix<T> d(1, saved.columns);
  const Status status =
      reference(filled<T>(1, 1, 1), filled<T>(1, 1, upstream), d, {.activation = activation, .gradient_at = saved});
  return status.ok() ? values_of(d) : Values{};
}

} // namespace

TEST_CASE("pre_activation has the bias and C, but neither the activation nor the residual") {
  HostMatrix<float> d(2, 2);
  HostMatrix<bf16> kept(2, 2, Order::column_major);
  const auto bias = matrix<float>(1, 2, {1, -1});
  Options options{
      .beta = 2, .c = identity, .bias = bias, .activation = Activation::relu, .residual = b, .pre_activation = kept};
  REQUIRE_OK(reference(identity, b, d, options));
  CHECK(values_of(kept) == Values{0, 3, 6, -5});
  CHECK(values_of(d) == Values{-3, 7, 11, -6});
  options.activation = Activation::none;
  REQUIRE_OK(reference(identity, b, d, options));
  CHECK(values_of(kept) == Values{0, 3, 6, -5});
  CHECK(values_of(d) == Values{-3, 7, 11, -11});
}

TEST_CASE("a gated product keeps its gate and up values") {
  HostMatrix<float> d(1, 2);
  HostMatrix<float> kept(1, 4);
  REQUIRE_OK(reference(filled<float>(1, 1, 2), matrix<float>(1, 4, {32, 16, 3, -1}), d,
                       {.activation = Activation::swiglu, .pre_activation = kept}));
  CHECK(values_of(kept) == Values{64, 32, 6, -2});
  CHECK(values_of(d) == Values{384, -64});
}

TEST_CASE("a clamped value has no gradient") {
  constexpr double step = 1e-6;
  const auto value = [](double gate, double up) { return activated(Activation::clamped_swiglu, {gate, up}); };
  for (const double gate : {-30.0, -8.0, -1.5, 0.125, 2.5, 6.5, 7.5})
    for (const double up : {-7.5, -6.5, -1.0, 2.0, 7.5}) {
      const Values found = gradients<double>(Activation::clamped_swiglu, 2 * step, {gate, up});
      INFO(gate, " ", up);
      CHECK(std::abs(found[0] - (value(gate + step, up) - value(gate - step, up))) < 1e-12);
      CHECK(std::abs(found[1] - (value(gate, up + step) - value(gate, up - step))) < 1e-12);
      CHECK((gate < 7 || found[0] == 0));
      CHECK((std::abs(up) < 7 || found[1] == 0));
    }
}

TEST_CASE("each gradient is the difference quotient of its activation") {
  using enum Activation;
  constexpr double step = 1e-6;
  for (const Activation activation : {relu, gelu, gelu_tanh, silu, swiglu, geglu, geglu_tanh})
    for (const double x : {-30.0, -5.0, -1.5, -0.25, 0.125, 1.0, 2.5, 7.0, 30.0}) {
      const bool gated = activation == swiglu || activation == geglu || activation == geglu_tanh;
      const Values inputs = gated ? Values{x, -1.5} : Values{x};
      const Values wide = gradients<double>(activation, 3, inputs);
      const Values narrow = gradients<float>(activation, 3, inputs);
      REQUIRE(wide.size() == inputs.size());
      for (std::size_t index = 0; index < inputs.size(); ++index) {
        Values above = inputs;
        Values below = inputs;
        above[index] += step;
        below[index] -= step;
        const double quotient = 3 * (activated(activation, above) - activated(activation, below)) / (2 * step);
        CAPTURE(x);
        CHECK(std::abs(wide[index] - quotient) < 1e-7);
        CHECK(std::abs(narrow[index] - quotient) < 1e-5);
      }
    }
}

TEST_CASE("derivatives are 0 and 1 far out, and ReLU's is 0 at 0") {
  using enum Activation;
  for (const Activation activation : {relu, gelu, gelu_tanh, silu}) {
    CHECK(gradients<float>(activation, 2, {3e38}) == Values{2});
    CHECK(gradients<float>(activation, 2, {-3e38}) == Values{0});
  }
  CHECK(gradients<float>(relu, 2, {0}) == Values{0});
  CHECK(gradients<float>(relu, not_a_number, {-1}) == Values{0});
}

TEST_CASE("gradients are constant expressions") {
  static_assert(gradients<float>(Activation::silu, 2, {0}) == Values{1});
  static_assert(gradients<float>(Activation::silu, 2, {1e30}) == Values{2});
  static_assert(gradients<double>(Activation::gelu_tanh, 2, {-1e200}) == Values{0});
  static_assert(gradients<float>(Activation::geglu, 2, {0, 3}) == Values{3, 0});
  constexpr double in_compiler = gradients<double>(Activation::gelu_tanh, 1, {-0.75})[0];
  CHECK(in_compiler == doctest::Approx(gradients<double>(Activation::gelu_tanh, 1, {-0.75})[0]).epsilon(1e-9));
}

TEST_CASE("a gated gradient adds C and the residual to both halves") {
  HostMatrix<float> d(1, 2);
  const auto saved = matrix<float>(1, 2, {64, 3});
  const auto added = matrix<float>(1, 2, {100, 1000});
  REQUIRE_OK(
      reference(filled<float>(1, 1, 1), filled<float>(1, 1, 2), d,
                {.beta = 1, .c = added, .activation = Activation::swiglu, .residual = added, .gradient_at = saved}));
  CHECK(values_of(d) == Values{206, 2128});
}

TEST_CASE("the shape of sums says which side is summed, and each batch has its own") {
  HostMatrix<float> d(2, 2, Order::row_major, 2);
  HostMatrix<float> of_columns(1, 2, Order::row_major, 2);
  HostMatrix<f16> of_rows(2, 1, Order::row_major, 2);
  HostMatrix<float> amax(1, 1);
  d.fill([](std::int64_t, std::int64_t, std::int64_t batch) { return -10 * static_cast<double>(batch); });
  REQUIRE_OK(reference(identity, b, d, {.residual = d, .sums = of_columns, .amax = amax}));
  CHECK(values_of(of_columns) == Values{2, -2, -18, -22});
  CHECK(amax(0, 0) == 16);
  REQUIRE_OK(reference(identity, b, d, {.sums = of_rows}));
  CHECK(values_of(of_rows) == Values{1, -1, 1, -1});
}

TEST_CASE("sums and amax see values before they are rounded or saturate") {
  HostMatrix<e4m3> d(2, 2);
  HostMatrix<float> sums(1, 2);
  HostMatrix<float> amax(1, 1);
  REQUIRE_OK(reference(identity, b, d, {.alpha = 101, .sums = sums, .amax = amax}));
  CHECK(values_of(sums) == Values{202, -202});
  CHECK(amax(0, 0) == 606);
  REQUIRE_OK(reference(identity, matrix<float>(2, 2, {not_a_number, 1, 2, 3}), d, {.amax = amax}));
  CHECK(std::isnan(amax(0, 0)));
}

TEST_CASE("the sums of an empty D are 0") {
  auto sums = filled<float>(1, 2, 7);
  auto amax = filled<float>(1, 1, 7);
  HostMatrix<float> d(0, 2);
  REQUIRE_OK(reference(identity.block(0, 0, 0, 2), b, d, {.sums = sums, .amax = amax}));
  CHECK(all_equal(sums, 0));
  CHECK(all_equal(amax, 0));
}

TEST_CASE("a wrong option for training is named, and nothing is written") {
  auto d = filled<float>(2, 2, 7);
  auto other = filled<float>(2, 2, 7);
  HostMatrix<float> wide(2, 3);
  HostMatrix<double> precise(1, 2);
  HostMatrix<float> batches(1, 1, Order::row_major, 2);
  const auto refusal = [&](const Options& options) { return text_of(reference(identity, b, d, options)); };
  const auto row = other.block(0, 0, 1, 2);
  using doctest::Contains;
  CHECK(refusal({.pre_activation = wide}) == Contains("pre_activation is 2 x 3: it must be 2 x 2"));
  CHECK(refusal({.gradient_at = b}) == Contains("no activation"));
  CHECK(refusal({.activation = Activation::relu, .gradient_at = wide}) == Contains("gradient_at is 2 x 3"));
  CHECK(refusal({.activation = Activation::swiglu, .gradient_at = b}) == Contains("needs D twice as wide"));
  CHECK(refusal({.sums = other}) == Contains("it must be 2 x 1 or 1 x 2"));
  CHECK(refusal({.sums = precise}) == Contains("sums is f64"));
  CHECK(refusal({.amax = row}) == Contains("amax is 1 x 2"));
  CHECK(refusal({.amax = batches}) == Contains("amax has 2 batches"));
  CHECK(refusal({.pre_activation = d}) == Contains("pre_activation overlaps D"));
  CHECK(refusal({.activation = Activation::relu, .gradient_at = d}) == Contains("D overlaps gradient_at"));
  CHECK(refusal({.pre_activation = other, .sums = row}) == Contains("pre_activation overlaps sums"));
  CHECK(refusal({.bias = row, .sums = row}) == Contains("sums overlaps bias"));
  CHECK(refusal({.pre_activation = View(other.data(), 2, 2, Order::row_major, 0)}) == Contains("pitch is 0"));
  CHECK(all_equal(d, 7));
  CHECK(all_equal(other, 7));

  const auto ones = filled<std::int8_t>(1, 1, 1);
  HostMatrix<std::int32_t> exact(1, 1);
  CHECK(text_of(reference(ones, ones, exact, {.amax = other.block(0, 0, 1, 1)})) ==
        Contains("cannot be used with s32"));
}
