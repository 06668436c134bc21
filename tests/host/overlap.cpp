// may_overlap(), batches_overlap() and alignment_bits(), against the bits that views really touch.
#include "../../modules/core/api/addresses.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

using namespace gemm;

namespace {

constexpr int arena_bytes = 8192;
alignas(16) const std::byte arena[arena_bytes] = {};

// The first bit of each element, counted from the start of the arena, in ascending order.
std::vector<std::int64_t> first_bits(const AnyView& view) {
  std::vector<std::int64_t> found;
  const auto start = (static_cast<const std::byte*>(view.data()) - arena) * 8;
  for (int batch = 0; batch < view.batches; ++batch)
    for (int row = 0; row < view.rows; ++row)
      for (int column = 0; column < view.columns; ++column)
        found.push_back(start + view.offset(row, column, batch) * bits(view.type));
  std::ranges::sort(found);
  return found;
}

bool share_a_bit(const AnyView& first, const AnyView& second) {
  const std::vector<std::int64_t> others = first_bits(second);
  return std::ranges::any_of(first_bits(first), [&](std::int64_t bit) {
    const auto next = std::ranges::upper_bound(others, bit - bits(second.type));
    return next != others.end() && *next < bit + bits(first.type);
  });
}

Order any_order(Random& random) { return random.among({Order::row_major, Order::column_major}); }

// Strides are unrelated, or have common factors, or are so small that the view's own lines overlap.
AnyView any_view(Random& random) {
  const Type type = random.among({Type::b1, Type::s4, Type::s8, Type::f16, Type::f32});
  const auto stride = [&](int most) {
    return random.one_in(2) ? random.between(0, most) : 8 * random.between(0, most / 8);
  };
  AnyView view(type, arena + random.between(0, 16) * detail::bytes(type), 8, 8, any_order(random), stride(32));
  if (random.one_in(8)) view = view.interleaved(random.between(2, 4));
  if (random.one_in(2)) view = view.batched(random.between(1, 4), stride(100));
  const int row = random.between(0, 4);
  const int column = random.between(0, 4);
  const int height = random.between(1, 4);
  return view.block(row, column, height, random.between(1, 4));
}

} // namespace

TEST_CASE("may_overlap is exact for any strides, and misses nothing in interleaved views") {
  Random random(4);
  int overlapping = 0;
  constexpr int draws = 30'000;
  for (int draw = 0; draw < draws; ++draw) {
    CAPTURE(draw);
    const AnyView first = any_view(random);
    const AnyView second = any_view(random);
    const bool overlaps = share_a_bit(first, second);
    const bool reported = detail::may_overlap(first, second);
    const bool interleaved = first.interleave > 1 || second.interleave > 1;
    REQUIRE((reported == overlaps || (reported && interleaved)));
    REQUIRE(reported == detail::may_overlap(second, first));
    overlapping += overlaps ? 1 : 0;
  }
  CHECK(overlapping > 2000); // the draws reach both answers
  CHECK(draws - overlapping > 2000);
}

TEST_CASE("batches_overlap is exact") {
  Random random(6);
  int overlapping = 0;
  constexpr int draws = 10'000;
  for (int draw = 0; draw < draws; ++draw) {
    CAPTURE(draw);
    const int columns = random.between(1, 4);
    const AnyView one(Type::s8, arena, random.between(1, 5), columns, Order::row_major, random.between(columns, 24));
    const int batches = random.between(1, 5);
    const AnyView view = one.batched(batches, random.between(0, 40));
    const std::vector<std::int64_t> elements = first_bits(view);
    const bool overlaps = std::ranges::adjacent_find(elements) != elements.end();
    REQUIRE(detail::batches_overlap(view) == overlaps);
    overlapping += overlaps ? 1 : 0;
  }
  CHECK(overlapping > 1000);
  CHECK(draws - overlapping > 1000);
}

TEST_CASE("may_overlap is exact for blocks of one buffer") {
  Random random(5);
  for (int draw = 0; draw < 5'000; ++draw) {
    CAPTURE(draw);
    const Type type = random.among({Type::s8, Type::f16, Type::f64});
    const int pitch = random.between(12, 15);
    const AnyView one(type, arena, 12, 12, any_order(random), pitch);
    const int batches = random.between(1, 3);
    const AnyView whole = one.batched(batches, one.capacity() + random.between(0, 9));
    const auto any_block = [&] {
      const int row = random.between(0, 11);
      const int column = random.between(0, 11);
      const int height = random.between(1, 12 - row);
      const AnyView block = whole.block(row, column, height, random.between(1, 12 - column));
      return random.one_in(2) ? block.transposed() : block;
    };
    const AnyView first = any_block();
    const AnyView second = any_block();
    REQUIRE(detail::may_overlap(first, second) == share_a_bit(first, second));
  }
}

TEST_CASE("blocks of a huge batched array are told apart") {
  constexpr int side = 4099;
  const AnyView one(Type::s8, std::bit_cast<const void*>(std::uintptr_t{1} << 41), side, side, Order::column_major);
  const AnyView whole = one.batched(60'000, one.capacity() + 7);
  const AnyView trailing = whole.block(64, 64, side - 64, side - 64);
  CHECK(!detail::may_overlap(trailing, whole.block(64, 0, side - 64, 64)));
  CHECK(!detail::may_overlap(trailing, whole.block(0, 64, 64, side - 64)));
  CHECK(detail::may_overlap(trailing, whole.batch(59'999).block(side - 1, 0, 1, 65)));
  CHECK(!detail::may_overlap(whole.batched(30'000, 2 * whole.batch_stride),
                             whole.batch(1).batched(15'000, 4 * whole.batch_stride)));
  CHECK(!detail::batches_overlap(trailing));
}

TEST_CASE("the heads of one projection do not overlap those of its neighbour") {
  const AnyView fused(Type::f16, arena, 8, 96); // Q, K and V side by side, each four heads of 8
  const auto heads = [&](int first_column) { return fused.block(0, first_column, 8, 8).batched(4, 8); };
  CHECK(!detail::may_overlap(heads(0), heads(32)));
  CHECK(!detail::may_overlap(heads(64), heads(0)));
  CHECK(detail::may_overlap(heads(0), heads(31)));
}

TEST_CASE("alignment_bits is what the start of every line has") {
  const AnyView view(Type::f16, arena, 8, 16);
  CHECK(detail::alignment_bits(view) == 128);
  CHECK(detail::alignment_bits(view.block(0, 2, 8, 8)) == 32);
  CHECK(detail::alignment_bits(view.batched(2, 132)) == 64);
  CHECK(detail::alignment_bits(view.batched(1, 129)) == 128);
  CHECK(detail::alignment_bits(AnyView(Type::f16, arena, 8, 17)) == 16);
  CHECK(detail::alignment_bits(AnyView(Type::f16, arena, 1, 17)) == 128);
  CHECK(detail::alignment_bits(AnyView(Type::s4, arena, 8, 32).block(0, 1, 8, 8)) == 4);
}
