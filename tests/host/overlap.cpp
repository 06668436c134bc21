// may_overlap() and alignment_bits(), against the bytes that views really touch.
#include "../../modules/core/api/addresses.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

#include <bitset>

using namespace gemm;

namespace {

constexpr int arena_bytes = 8192;
alignas(16) const std::byte arena[arena_bytes] = {};

std::bitset<arena_bytes> touched_bytes(const AnyView& view) {
  std::bitset<arena_bytes> touched;
  const auto start = static_cast<const std::byte*>(view.data()) - arena;
  for (int batch = 0; batch < view.batches; ++batch)
    for (int row = 0; row < view.rows; ++row)
      for (int column = 0; column < view.columns; ++column)
        for (int byte = 0; byte < detail::bytes(view.type); ++byte)
          touched.set(start + view.offset(row, column, batch) * bits(view.type) / 8 + byte);
  return touched;
}

Order any_order(Random& random) { return random.among({Order::row_major, Order::column_major}); }

// Pitches and strides often have common factors, which is when may_overlap() looks for gaps.
AnyView any_view(Random& random) {
  const Type type = random.among({Type::b1, Type::s4, Type::s8, Type::f16, Type::f32});
  const int pitch = random.one_in(4) ? random.between(8, 32) : random.among({8, 16, 32});
  AnyView view(type, arena + random.between(0, 16) * detail::bytes(type), 8, 8, any_order(random), pitch);
  if (random.one_in(5)) view = view.interleaved(random.between(2, 4));
  if (random.one_in(2)) view = view.batched(random.between(1, 3), random.among({0, 3, 8, 64, 100, 256}));
  const int row = random.between(0, 4);
  const int column = random.between(0, 4);
  const int height = random.between(1, 4);
  return view.block(row, column, height, random.between(1, 4));
}

} // namespace

TEST_CASE("may_overlap never misses a shared byte") {
  Random random(4);
  int overlapping = 0;
  int cleared = 0;
  for (int draw = 0; draw < 50'000; ++draw) {
    CAPTURE(draw);
    const AnyView first = any_view(random);
    const AnyView second = any_view(random);
    const bool overlaps = (touched_bytes(first) & touched_bytes(second)).any();
    const bool reported = detail::may_overlap(first, second);
    REQUIRE((reported || !overlaps));
    REQUIRE(reported == detail::may_overlap(second, first));
    overlapping += overlaps ? 1 : 0;
    cleared += reported ? 0 : 1;
  }
  CHECK(overlapping > 2000); // the draws reach both answers
  CHECK(cleared > 2000);
}

TEST_CASE("may_overlap is exact for blocks of one buffer") {
  Random random(5);
  for (int draw = 0; draw < 20'000; ++draw) {
    CAPTURE(draw);
    const Type type = random.among({Type::s8, Type::f16, Type::f64});
    const int pitch = random.between(12, 15);
    const AnyView one(type, arena, 12, 12, any_order(random), pitch);
    const AnyView whole = one.batched(random.between(1, 3), one.capacity());
    const auto any_block = [&] {
      const int row = random.between(0, 11);
      const int column = random.between(0, 11);
      const int height = random.between(1, 12 - row);
      const AnyView block = whole.block(row, column, height, random.between(1, 12 - column));
      return random.one_in(2) ? block.transposed() : block;
    };
    const AnyView first = any_block();
    const AnyView second = any_block();
    REQUIRE(detail::may_overlap(first, second) == (touched_bytes(first) & touched_bytes(second)).any());
  }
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
