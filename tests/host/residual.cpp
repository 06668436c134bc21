// Options::residual, which is added after the activation.
#include "support.hpp"

namespace {

const auto identity = matrix<float>(2, 2, {1, 0, 0, 1});
const auto b = matrix<float>(2, 2, {-3, 4, 5, -6});
const auto residual = matrix<float>(2, 2, {10, -20, 30, -40});

Values product(const Options& options) {
  HostMatrix<float> d(2, 2);
  REQUIRE_OK(reference(identity, b, d, options));
  return values_of(d);
}

} // namespace

TEST_CASE("the residual comes after the activation, and C before it") {
  CHECK(product({.residual = residual}) == Values{7, -16, 35, -46});
  CHECK(product({.activation = Activation::relu, .residual = residual}) == Values{10, -16, 35, -40});
  CHECK(product({.beta = 1, .c = residual, .activation = Activation::relu, .residual = residual}) ==
        Values{17, -20, 65, -40});
  CHECK(product({.alpha = 0, .residual = residual}) == Values{10, -20, 30, -40});
}

TEST_CASE("the residual may have any order and pitch") {
  CHECK(product({.residual = residual.transposed()}) == Values{7, 34, -15, -46});
  CHECK(product({.residual = View(residual.data(), 2, 2, Order::row_major, 0)}) == Values{7, -16, 15, -26});
}

TEST_CASE("the residual may be D, also when C is") {
  auto d = residual;
  REQUIRE_OK(reference(identity, b, d, {.beta = 1, .c = d, .activation = Activation::relu, .residual = d}));
  CHECK(values_of(d) == Values{17, -20, 65, -40});
}

TEST_CASE("batches share one residual, or each has its own") {
  HostMatrix<float> d(2, 2, Order::row_major, 2);
  REQUIRE_OK(reference(identity, b, d, {.residual = residual}));
  CHECK(values_of(d) == Values{7, -16, 35, -46, 7, -16, 35, -46});
  d(0, 0, 1) = 100;
  REQUIRE_OK(reference(identity, b, d, {.residual = d}));
  CHECK(values_of(d) == Values{4, -12, 40, -52, 97, -12, 40, -52});
}

TEST_CASE("a gated product gets the residual after the gate") {
  HostMatrix<float> d(1, 1);
  const Options options{.beta = 1,
                        .c = residual.block(0, 0, 1, 1),
                        .activation = Activation::swiglu,
                        .residual = residual.block(1, 0, 1, 1)};
  REQUIRE_OK(reference(filled<float>(1, 1, 1), matrix<float>(1, 2, {64, 2}), d, options)); // SiLU leaves 64 as it is
  CHECK(d(0, 0) == 168);
}

TEST_CASE("the residual is added in D's own type if that is s32 or complex") {
  const auto ones = filled<std::int8_t>(1, 1, 1);
  auto exact = filled<std::int32_t>(1, 1, (1 << 30) + 2);
  REQUIRE_OK(reference(ones, ones, exact, {.residual = exact}));
  CHECK(exact(0, 0) == (1 << 30) + 3);

  const auto i = filled<c32>(1, 1, c32(0, 1));
  HostMatrix<c32> d(1, 1);
  REQUIRE_OK(reference(i, i, d, {.residual = i}));
  CHECK(d(0, 0) == c32(-1, 1));
}
