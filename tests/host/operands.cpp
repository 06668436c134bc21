// Operands that other libraries make, and that must be taken as they are: blocks, expanded views and windows.
#include "../../modules/core/api/options.hpp"

#include <array>
#include <numeric>

#include "support.hpp"

namespace {

template <std::size_t count> constexpr std::array<float, count> counting_from(float first) {
  std::array<float, count> values{};
  std::iota(values.begin(), values.end(), first);
  return values;
}

// The reference's result. matmul must accept the arguments too, which choose() can say without a GPU.
Values product(const AnyView& a, const AnyView& b, const Options& options = {}) {
  HostMatrix<float> d(a.rows, b.columns);
  REQUIRE_OK(reference(a, b, d, options));
  CHECK(choose(a, b, d, options, Gpu{}).status.code() != Code::invalid_argument);
  return values_of(d);
}

} // namespace

TEST_CASE("the trailing update of a batched LU") {
  std::array<double, 32> memory{};
  memory.fill(2);
  const auto x = View(memory.data(), 3, 3, Order::column_major, 3).batched(2, 16);
  const auto trailing = x.block(1, 1, 2, 2);
  const Options update{.alpha = -1, .beta = 1, .c = trailing};
  REQUIRE_OK(reference(x.block(1, 0, 2, 1), x.block(0, 1, 1, 2), trailing, update));
  CHECK(values_of(x) == Values{2, 2, 2, 2, -2, -2, 2, -2, -2, 2, 2, 2, 2, -2, -2, 2, -2, -2});
  CHECK(text_of(reference(x.block(1, 1, 2, 1), x.block(0, 1, 1, 2), trailing, update)) == "D overlaps A");
  CHECK(text_of(reference(x.block(1, 0, 2, 1), x.block(2, 0, 1, 2), trailing, update)) == "D overlaps B");
}

TEST_CASE("an expanded A or B") {
  const auto row = counting_from<16>(1);
  const View expanded(row.data(), 8, 16, Order::row_major, 0);
  CHECK(expanded.capacity() == 16);
  CHECK(product(expanded, filled<float>(16, 2, 1)) == Values(16, 136));
  CHECK(product(filled<float>(2, 16, 1), expanded.transposed()) == Values(16, 136));
}

TEST_CASE("sliding windows") {
  const auto signal = counting_from<30>(0);
  const View windows(signal.data(), 8, 16, Order::row_major, 2);
  CHECK(windows.capacity() == 30);
  CHECK(product(windows, filled<float>(16, 1, 1)) == Values{120, 152, 184, 216, 248, 280, 312, 344});
}

TEST_CASE("an expanded C, bias or scale") {
  const auto numbers = counting_from<4>(1);
  const auto ones = filled<float>(2, 2, 1);
  const View each_row(numbers.data(), 2, 2, Order::row_major, 0);
  const View windows(numbers.data(), 2, 2, Order::column_major, 1);
  const View threes(&numbers[2], 2, 1, Order::row_major, 0);
  CHECK(product(ones, ones, {.beta = 1, .c = each_row}) == Values{3, 4, 3, 4});
  CHECK(product(ones, ones, {.beta = 1, .c = windows}) == Values{3, 4, 4, 5});
  CHECK(product(ones, ones, {.bias = threes}) == Values(4, 5));
  CHECK(product(ones, ones, {.row_scale = threes, .column_scale = threes.transposed()}) == Values(4, 18));
}

TEST_CASE("an expanded input cannot hide an overlap") {
  std::array<float, 20> memory{};
  const View a(memory.data(), 2, 16, Order::row_major, 0);
  CHECK(text_of(reference(a, filled<float>(16, 1, 1), View(&memory[15], 2, 1))) == "D overlaps A");
  REQUIRE_OK(reference(a, filled<float>(16, 1, 1), View(&memory[16], 2, 1)));
}

TEST_CASE("a pitch or a batch stride that is never used may have any value") {
  const auto numbers = counting_from<4>(1);
  for (const std::int64_t unused : {std::int64_t{0}, std::int64_t{1}, std::int64_t{-4}, INT64_MAX}) {
    CAPTURE(unused);
    const auto row = View(numbers.data(), 1, 4, Order::row_major, unused).batched(1, unused);
    CHECK(product(row, filled<float>(4, 1, 1)) == Values{10});
    CHECK(product(filled<float>(1, 4, 1), row.transposed()) == Values{10});

    std::array<float, 4> result{};
    const auto d = View(result.data(), 1, 4, Order::row_major, unused).batched(1, unused);
    const auto two = filled<float>(1, 1, 2);
    REQUIRE_OK(reference(two, row, d, {.beta = 1, .c = row, .bias = row, .column_scale = row}));
    CHECK(values_of(d) == Values{4, 12, 24, 40});
    REQUIRE_OK(reference(row.transposed(), two, d.transposed(), {.beta = -1, .c = d.transposed()}));
    CHECK(values_of(d) == Values{-2, -8, -18, -32});

    const HostMatrix<float> owner(1, 4, Order::row_major, 3, unused);
    REQUIRE_OK(owner.status());
    CHECK(owner.capacity() == 12);
  }
}

TEST_CASE("a problem with nothing to add changes nothing") {
  std::array<float, 8> memory{};
  const View d(memory.data(), 2, 2);
  const View other(&memory[4], 2, 2);
  const auto changes_nothing = [&](int k, const Options& options) {
    return detail::Problem{View<float>(nullptr, 2, k), View<float>(nullptr, k, 2), d, options}.changes_nothing();
  };
  CHECK(changes_nothing(0, {.beta = 1, .c = d}));
  CHECK(changes_nothing(3, {.alpha = 0, .beta = 1, .c = d}));
  CHECK(!changes_nothing(3, {.beta = 1, .c = d}));
  CHECK(!changes_nothing(0, {.c = d}));
  CHECK(!changes_nothing(0, {.beta = 2, .c = d}));
  CHECK(!changes_nothing(0, {.beta = &memory[4], .c = d}));
  CHECK(!changes_nothing(0, {.beta = 1, .c = other}));
  CHECK(!changes_nothing(0, {.beta = 1, .c = d, .bias = other.block(0, 0, 1, 2)}));
  CHECK(!changes_nothing(0, {.beta = 1, .c = d, .activation = Activation::relu}));
  CHECK(!changes_nothing(0, {.beta = 1, .c = d, .residual = d}));
}
