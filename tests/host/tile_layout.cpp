// Shared-memory layouts, against the PTX manual's description of swizzles and wgmma descriptors.
#include "../../modules/core/contract/tile_layout.hpp"
#include "../../modules/core/api/check.hpp"

#include <doctest/doctest.h>

#include <set>
#include <vector>

using namespace gemm;
using namespace gemm::detail;

namespace {

constexpr int swizzle_widths[] = {32, 64, 128};

// Of an f16 A with `rows` rows and `k` columns.
TileLayout layout_of_a(int rows, int k, bool k_major) {
  const Plan planned =
      plan({.arch = Arch::sm90, .a = {Type::f16}, .b = {Type::f16}, .d = {Type::f16}, .tile = {rows, 64, k}});
  return tile_layout(planned, Side::a, k_major);
}

std::uint64_t descriptor_of(std::uint64_t leading_bytes, std::uint64_t stride_bytes, int swizzle_width) {
  const std::uint64_t mode = swizzle_width == 128 ? 1 : swizzle_width == 64 ? 2 : 3;
  return leading_bytes / 16 << 16 | stride_bytes / 16 << 32 | mode << 62;
}

// Whether `offset(i, j)` gives each multiple of `step` in a buffer of that many exactly once.
bool fills_buffer(int count_i, int count_j, int step, auto offset) {
  std::vector<bool> taken(count_i * count_j);
  for (int i = 0; i < count_i; ++i)
    for (int j = 0; j < count_j; ++j) {
      const int at = offset(i, j);
      if (at < 0 || at % step != 0 || at / step >= std::ssize(taken) || taken[at / step]) return false;
      taken[at / step] = true;
    }
  return true;
}

} // namespace

TEST_CASE("the swizzle XORs address bits 4 and up with bits 7 and up") {
  for (int offset = 0; offset < 4096; ++offset) {
    CAPTURE(offset);
    REQUIRE(swizzle(offset, 128) == (offset ^ offset / 128 % 8 * 16));
    REQUIRE(swizzle(offset, 64) == (offset ^ offset / 128 % 4 * 16));
    REQUIRE(swizzle(offset, 32) == (offset ^ offset / 128 % 2 * 16));
    REQUIRE(swizzle(offset, 16) == offset);
  }
}

TEST_CASE("the swizzle is a bijection that spreads eight lines over all banks") {
  for (const int width : swizzle_widths) {
    CAPTURE(width);
    CHECK(fills_buffer(8, width, 1, [&](int line, int byte) { return swizzle(line * width + byte, width); }));
    for (int chunk = 0; chunk < width; chunk += 16) {
      std::set<int> banks;
      for (int line = 0; line < 8; ++line) banks.insert(swizzle(line * width + chunk, width) % 128);
      CHECK(banks.size() == 8);
    }
  }
}

TEST_CASE("a K-major descriptor has a stride of eight swizzled rows") {
  CHECK(layout_of_a(128, 64, true).descriptor() == 0x4000'0040'0001'0000);
  CHECK(layout_of_a(128, 32, true).descriptor() == descriptor_of(16, 512, 64));
  CHECK(layout_of_a(128, 16, true).descriptor() == descriptor_of(16, 256, 32));
  CHECK(layout_of_a(128, 128, true).descriptor() == descriptor_of(16, 1024, 128));
}

TEST_CASE("an MN-major descriptor leads to the next box") {
  for (const int k : {16, 64, 256}) {
    CHECK(layout_of_a(128, k, false).descriptor() == descriptor_of(128 * k, 1024, 128));
    CHECK(layout_of_a(96, k, false).descriptor() == descriptor_of(64 * k, 512, 64));
    CHECK(layout_of_a(48, k, false).descriptor() == descriptor_of(32 * k, 256, 32));
  }
}

TEST_CASE("the start of each instruction's operand is where the hardware expects it") {
  CHECK(layout_of_a(128, 128, true).element_offset(0, 48) == 3 * 32);
  CHECK(layout_of_a(128, 128, true).element_offset(0, 64) == 128 * 128); // the next box
  CHECK(layout_of_a(128, 128, true).element_offset(64, 0) == 64 * 128);
  CHECK(layout_of_a(128, 48, true).element_offset(0, 16) == 128 * 32);
  CHECK(layout_of_a(128, 64, false).element_offset(0, 16) == 2048);
  CHECK(layout_of_a(96, 64, false).element_offset(0, 16) == 1024);
  CHECK(layout_of_a(48, 64, false).element_offset(0, 16) == 512);
  CHECK(layout_of_a(128, 64, false).element_offset(64, 0) == 128 * 64);
}

TEST_CASE("the elements of an accepted tile fill its part of the stage") {
  int checked = 0;
  for (const Math math : {Math::wgmma, Math::mma, Math::wmma})
    for (const Type type : {Type::f16, Type::s8, Type::tf32, Type::f64})
      for (const Order order : {Order::row_major, Order::column_major})
        for (const int n : {8, 24, 48, 64, 96, 128})
          for (const int k_bytes : {32, 64, 96, 128, 256}) {
            const int size = bytes(type);
            const int k = k_bytes / size;
            const Operand d{format(type).accumulator};
            const Config config{
                .arch = Arch::sm90, .a = {type}, .b = {type, order}, .d = d, .math = math, .tile = {64, n, k}};
            if (!check(config)) continue;
            INFO(text(math, " ", type, " ", order, ", n ", n, ", k ", k));
            const TileLayout layout = tile_layout(plan(config), Side::b, is_k_major_b(order));
            const int columns = loaded_columns(plan(config), is_k_major_b(order));
            REQUIRE(
                fills_buffer(columns, k, size, [&](int column, int i) { return layout.element_offset(column, i); }));
            ++checked;
          }
  CHECK(checked > 100);
}

TEST_CASE("a subtile of results fills its staging buffer") {
  for (const SubtileLayout shape : {SubtileLayout{64, 2}, {32, 1}, {32, 2}, {32, 4}, {16, 8}})
    for (const bool row_major : {true, false}) {
      const SubtileLayout subtile{shape.columns, shape.element_bytes, row_major};
      INFO(subtile.columns, " columns of ", subtile.element_bytes, " bytes, row-major ", row_major);
      CHECK(
          fills_buffer(16, subtile.columns, subtile.element_bytes, [&](int i, int j) { return subtile.offset(i, j); }));
    }
}

TEST_CASE("partial sums are stored as the accumulator fragment holds them") {
  CHECK(fills_buffer(48, 40, 1, [](int row, int column) { return partial_offset(row, column, 5); }));
  for (int lane = 0; lane < 32; ++lane)
    for (int i = 0; i < 4; ++i) CHECK(partial_offset(lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2, 5) == 4 * lane + i);
}
