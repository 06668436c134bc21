// f32, f64 and complex products: their short way to D, and split precision.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

std::vector<BuiltIn> kernels_that(const std::function<bool(const Config&)>& are_wanted) {
  std::vector<BuiltIn> kernels = built_in_kernels();
  std::erase_if(kernels, [&](const BuiltIn& kernel) {
    return kernel.name.starts_with("direct") || kernel.config.groups != Groups::none || !are_wanted(kernel.config);
  });
  return kernels;
}

Case on_kernel(const BuiltIn& kernel, Case test) {
  test.route = through_matmul();
  test.options.kernel = kernel.name;
  const Type type = kernel.config.a.type;
  return Format{.a = type, .split_precision = kernel.config.split_precision}.into(type, test);
}

std::vector<float> floats_of(const Case& test) {
  Trial trial(test, Values::integers);
  static_cast<void>(trial.run()); // the caller judges in its own way
  const Bytes bytes = trial.result();
  std::vector<float> floats(bytes.size() / sizeof(float));
  std::memcpy(floats.data(), bytes.data(), bytes.size());
  return floats;
}

// The same product in plain f32 arithmetic, with one sum over all of K.
Case native(Case test) {
  test.options = {.split_k = 1, .batch_invariant = true};
  return test;
}

double uniform(Index row, Index column, int salt) {
  return static_cast<double>(scramble(static_cast<std::uint64_t>((row * 8192 + column) * 8 + salt)) >> 11) * 0x1p-53;
}

} // namespace

TEST_SUITE("wide") {
  TEST_CASE("alpha A B + beta C on each kernel for wide types") {
    const auto kernels = kernels_that([](const Config& config) { return config.a.type == config.d.type; });
    Cases cases;
    for (const BuiltIn& kernel : kernels)
      for (int draw = 0; draw < 24; ++draw) {
        Dice dice(20, std::ssize(cases));
        const Tile tile = plan(kernel.config).tile;
        const bool complex = is_complex(kernel.config.a.type);
        Case test = in_layout(draw, {.shape = {tile.m + 1 + dice.below(tile.m), tile.n + 1 + dice.below(tile.n),
                                               1 + dice.below(Index{6} * tile.k), dice.one_of({1, 2})},
                                     .a = {.alignment = dice.one_of({0, 1}), .conjugate = complex && dice.percent(50)},
                                     .b = {.alignment = dice.one_of({0, 1}), .conjugate = complex && dice.percent(50)},
                                     .d = {.alignment = dice.one_of({0, 1}), .offset = dice.below(2)},
                                     .alpha = c64(0.5, complex ? -1.5 : 0),
                                     .scalars_on_device = dice.percent(30)});
        test.d.pointer_array = dice.percent(20);
        if (draw % 3 != 0) test.beta = c64(2, complex ? 0.5 : 0);
        if (draw % 3 == 1) test.in_place = true;
        else test.c = Layout{.order = both_orders[dice.below(2)]};
        if (draw % 6 == 0) test.residual = Layout{};
        cases.push_back(on_kernel(kernel, test));
      }
    expect_right(cases);
  }

  TEST_CASE("split precision has at most twice the error of f32") {
    if (skips_without(Arch::sm90)) return;
    using Draw = std::function<double(Index, Index, int)>;
    const Draw normal = [](Index row, Index column, int salt) {
      return std::sqrt(-2 * std::log(1 - uniform(row, column, salt))) *
             std::cos(6.283185307179586 * uniform(row, column, salt + 2));
    };
    const Draw spread = [&](Index row, Index column, int salt) {
      return std::copysign(std::exp2(80 * uniform(row, column, salt + 4) - 40), normal(row, column, salt));
    };
    constexpr Index side = 48;
    for (const Draw& draw : {normal, Draw(uniform), spread})
      for (const Index k : {512, 2048}) {
        std::vector<double> a(side * k);
        std::vector<double> b(side * k);
        for (Index i = 0; i < side * k; ++i) {
          a[i] = static_cast<float>(draw(i / k, i % k, 0));
          b[i] = static_cast<float>(draw(i / k, i % k, 1));
        }
        std::vector<double> exact(side * side);
        for (Index i = 0; i < side * side; ++i)
          for (Index j = 0; j < k; ++j) exact[i] += a[i / side * k + j] * b[i % side * k + j];
        const auto error = [&](const Case& test) {
          const std::vector<float> found = floats_of(test);
          double squares = 0;
          for (std::size_t i = 0; i < exact.size(); ++i)
            squares += std::pow(found[i * (found.size() / exact.size())] - exact[i], 2);
          return std::sqrt(squares);
        };
        const Given given{.a = [&](Index row, Index column, Index) { return a[row * k + column]; },
                          .b = [&](Index row, Index column, Index) { return b[column * k + row]; }};
        for (const BuiltIn& kernel : kernels_that([](const Config& config) { return config.split_precision; })) {
          const Case test = on_kernel(kernel, {.shape = {side, side, k}, .options = {.split_k = 1}, .given = given});
          INFO(kernel.name, " with a K of ", k);
          CHECK(error(test) <= 2 * error(native(test)));
        }
      }
  }

  TEST_CASE("split precision gives infinities and NaNs where f32 does") {
    if (skips_without(Arch::sm90)) return;
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr double largest = std::numeric_limits<float>::max();
    // Each meets each other in one k. Some have no low piece, and the low pieces of others have either sign.
    const std::vector<double> special{infinity,    -infinity, std::nan(""), 0,        1,    -2,      1 + 0x1p-15,
                                      1 - 0x1p-15, 0x1p-130,  largest,      -largest, 0.25, 0x1p100, 0x1.ffffp99};
    const auto count = std::ssize(special);
    const Given given{.a = [&](Index row, Index k, Index) { return k == 37 ? special[row] : 0.5; },
                      .b = [&](Index k, Index column, Index) { return k == 37 ? special[column] : 0.5; }};
    for (const BuiltIn& kernel : kernels_that([](const Config& config) { return config.split_precision; })) {
      const Case test = on_kernel(kernel, {.shape = {count, count, 70}, .options = {.split_k = 1}, .given = given});
      const std::vector<float> found = floats_of(test);
      const std::vector<float> expected = floats_of(native(test));
      for (std::size_t i = 0; i < found.size(); ++i) {
        INFO(kernel.name, ": number ", i, " is ", found[i], ", not ", expected[i]);
        CHECK((std::isnan(expected[i])   ? std::isnan(found[i])
               : std::isinf(expected[i]) ? found[i] == expected[i]
                                         : std::abs(found[i] - expected[i]) <= 1e-6 * std::abs(expected[i])));
      }
    }
  }

  TEST_CASE("split precision is refused for other types and beside tf32") {
    Cases cases;
    const Case test{.shape = {9, 9, 9}, .refusal = Refusal{.words = {"split_precision"}}};
    for (const Format format :
         {Format{.a = Type::f64, .split_precision = true}, {.a = Type::f32, .tf32 = true, .split_precision = true}})
      add(cases, library_and(), format.into(format.a, test));
    expect_right(cases);
  }
}
