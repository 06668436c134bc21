// Host matrices and Status.
#include <sys/resource.h>

#include "support.hpp"

namespace {

// Writes column ^ row into 4 x 8 elements, and returns what is read back.
template <class T> constexpr Values written_and_read(Order order) {
  HostMatrix<T> packed(4, 8, order);
  for (int row = 0; row < 4; ++row)
    for (int column = 0; column < 8; ++column) packed(row, column) = column ^ row;
  return values_of(packed);
}

constexpr Values column_xor_row(int modulus) {
  Values values;
  for (int index = 0; index < 32; ++index) values.push_back((index % 8 ^ index / 8) % modulus);
  return values;
}

} // namespace

static_assert(written_and_read<s4>(Order::row_major) == column_xor_row(8));
static_assert(written_and_read<b1>(Order::column_major) == column_xor_row(2));

TEST_CASE("4-bit and 1-bit matrices give back what was written") {
  for (const Order order : both_orders) {
    CHECK(written_and_read<s4>(order) == column_xor_row(8));
    CHECK(written_and_read<u4>(order) == column_xor_row(8));
    CHECK(written_and_read<b1>(order) == column_xor_row(2));
  }
  CHECK(HostMatrix<s4>(4, 8).size() == 32);
  CHECK(HostMatrix<b1>(4, 8).size() == 32);
}

TEST_CASE("packed matrices fill each byte from its low bits") {
  CHECK(+matrix<s4>(1, 2, {7, -8}).data()->byte == 0x87);
  CHECK(+matrix<u4>(1, 2, {1, 15}).data()->byte == 0xf1);
  CHECK(+matrix<b1>(1, 8, {1, 1, 0, 1, 0, 0, 0, 0}).data()->byte == 0x0b);
}

TEST_CASE("a host matrix starts as zeros and lays its batches one after another") {
  HostMatrix<float> batch(2, 3, Order::column_major, 2, 4);
  REQUIRE_OK(batch.status());
  CHECK(all_equal(batch, 0));
  batch.fill([](auto row, auto column, auto index) { return 100 * (index + 1) + 10 * row + column; });
  CHECK(Values(batch.data(), batch.data() + batch.capacity()) ==
        Values{100, 110, 0, 0, 101, 111, 0, 0, 102, 112, 0, 0, 200, 210, 0, 0, 201, 211, 0, 0, 202, 212, 0, 0});
}

TEST_CASE("a copy owns its elements and a view shares them") {
  auto original = matrix<bf16>(2, 2, {1, 2, 3, 4});
  const auto copy = original;
  original.transposed()(0, 1) = 30;
  original.block(0, 1, 2, 1)(0, 0) = 20;
  CHECK(values_of(original) == Values{1, 20, 30, 4});
  CHECK(values_of(copy) == Values{1, 2, 3, 4});
}

TEST_CASE("a matrix that cannot exist says why and holds nothing") {
  HostMatrix<float> negative(-1, 4);
  negative.fill(1);
  CHECK(negative.data() == nullptr);
  CHECK(negative.status().code() == Code::invalid_argument);
  CHECK(negative.status().message() == "the matrix is -1 x 4: a size cannot be negative");
  CHECK(HostMatrix<float>(2, 4, Order::row_major, 1, 3).status().message() ==
        "the matrix's pitch is 3, below its extent of 4");
  CHECK(text_of(HostMatrix<s4>(INT64_MAX, INT64_MAX).status()) == doctest::Contains("the limit for a size"));
  CHECK(text_of(HostMatrix<double>(1 << 30, 1 << 30).status()) == doctest::Contains("spans more than the limit"));
  CHECK(text_of(HostMatrix<f16>(1024, 1024, Order::row_major, 1 << 30).status()) == doctest::Contains("spans more"));
  REQUIRE_OK(HostMatrix<float>(0, 4).status());
}

// AddressSanitizer aborts where the allocator would throw.
TEST_CASE("running out of host memory is a Status" * doctest::skip(__has_feature(address_sanitizer))) {
  rlimit before{};
  REQUIRE(getrlimit(RLIMIT_AS, &before) == 0);
  const rlimit lower{std::min(before.rlim_cur, rlim_t{1} << 36), before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &lower) == 0);
  const HostMatrix<f16> huge(1 << 19, 1 << 19);
  REQUIRE(setrlimit(RLIMIT_AS, &before) == 0);
  CHECK(huge.status().code() == Code::out_of_memory);
  CHECK(huge.data() == nullptr);
}

static_assert(Status().ok() && Status().code() == Code::ok && Status().message() == "ok");
static_assert(!Status(Code::unsupported, "no") && !std::is_convertible_v<Status, bool>);
static_assert(Status(Code::unsupported, Type::b1, " x ", -12).message() == "b1 x -12");

TEST_CASE("a Status spells out any integer") {
  const Status status(Code::out_of_memory, INT64_MIN, " ", 0, " ", UINT64_MAX);
  CHECK(status.code() == Code::out_of_memory);
  CHECK(status.message() == "-9223372036854775808 0 18446744073709551615");
}
