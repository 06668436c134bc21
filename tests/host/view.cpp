// Views. Each property is a constexpr function, which is checked at compile time and again at run time.
#include <array>
#include <numeric>
#include <sstream>

#include "support.hpp"

#define CHECK_ALSO_AT_COMPILE_TIME(...)                                                                                \
  static_assert(__VA_ARGS__);                                                                                          \
  CHECK((__VA_ARGS__))

namespace {

// 0, 1, 2, ...: an element is its own offset.
constexpr std::array<int, 128> offsets = [] {
  std::array<int, 128> values{};
  std::iota(values.begin(), values.end(), 0);
  return values;
}();

constexpr bool writes_only_its_elements(Order order) {
  std::array<int, 8 * 16> buffer{};
  const View<int> view(buffer.data(), 6, 14, order, order == Order::row_major ? 16 : 8);
  for (int row = 0; row < 6; ++row)
    for (int column = 0; column < 14; ++column) view(row, column) = 1 + 100 * row + column;
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 16; ++column) {
      const bool inside = row < 6 && column < 14;
      const int stored = buffer[order == Order::row_major ? row * 16 + column : column * 8 + row];
      if (view.contains(row, column) != inside || stored != (inside ? 1 + 100 * row + column : 0)) return false;
    }
  return true;
}

// A block, and a block of that block, from every corner in the first rows and columns.
constexpr bool blocks_agree_with(auto whole) {
  for (int top = 0; top < 4; ++top)
    for (int left = 0; left < 5; ++left) {
      const auto part = whole.block(top, left, 3, 3);
      const auto inner = part.block(1, 1, 2, 2);
      for (int row = 0; row < 3; ++row)
        for (int column = 0; column < 3; ++column) {
          const int expected = whole(top + row, left + column);
          if (part(row, column) != expected || part.transposed()(column, row) != expected) return false;
          if (row > 0 && column > 0 && inner(row - 1, column - 1) != expected) return false;
        }
    }
  return true;
}

template <class T> constexpr bool packed_blocks_agree(Order order) {
  std::array<T, 64> bytes{};
  for (int i = 0; i < 64; ++i) bytes[i].byte = static_cast<std::uint8_t>(i * i * 29 + i * 101 + 7);
  return blocks_agree_with(View<T>(bytes.data(), 8, 8, order, 11)); // an odd pitch, so lines start inside bytes
}

constexpr bool assigns_packed_elements() {
  s4 bytes[2] = {{0x87}, {0x00}};
  const View<s4> view(bytes, 1, 4);
  view(0, 2) = view(0, 1);
  view.block(0, 3, 1, 1)(0, 0) = 3;
  return bytes[0].byte == 0x87 && bytes[1].byte == 0x38;
}

std::string printed(const auto& view) {
  std::ostringstream out;
  out << view;
  return out.str();
}

} // namespace

TEST_CASE("a view whose order is a run-time value writes only its own elements") {
  CHECK_ALSO_AT_COMPILE_TIME(writes_only_its_elements(Order::row_major));
  CHECK_ALSO_AT_COMPILE_TIME(writes_only_its_elements(Order::column_major));
}

TEST_CASE("size counts elements and capacity counts padding too") {
  constexpr View rows(offsets.data(), 6, 14, Order::row_major, 16);
  constexpr View columns(offsets.data(), 6, 14, Order::column_major, 8);
  CHECK_ALSO_AT_COMPILE_TIME(rows.size() == 84 && rows.capacity() == 6 * 16);
  CHECK_ALSO_AT_COMPILE_TIME(columns.size() == 84 && columns.capacity() == 14 * 8);
  CHECK_ALSO_AT_COMPILE_TIME(rows.batched(3, 100).size() == 252 && rows.batched(3, 100).capacity() == 296);
  CHECK_ALSO_AT_COMPILE_TIME(rows.block(1, 1, 0, 5).empty() && rows.block(1, 1, 0, 5).capacity() == 0);
  CHECK_ALSO_AT_COMPILE_TIME(!rows.contains(-1, 0) && !rows.contains(0, -1) && !rows.contains(0, 0, 1));
}

TEST_CASE("the default pitch is the smallest that starts each line on a byte") {
  CHECK_ALSO_AT_COMPILE_TIME(View<f16>(nullptr, 3, 5).pitch == 5);
  CHECK_ALSO_AT_COMPILE_TIME(View<f16>(nullptr, 3, 5, Order::column_major).pitch == 3);
  CHECK_ALSO_AT_COMPILE_TIME(View<s4>(nullptr, 3, 5).pitch == 6 && View<b1>(nullptr, 3, 9).pitch == 16);
}

TEST_CASE("transposed and batched and block make views of the same elements") {
  static constexpr View view(offsets.data(), 2, 3, Order::row_major, 10);
  CHECK_ALSO_AT_COMPILE_TIME(values_of(view.transposed()) == Values{0, 10, 1, 11, 2, 12});
  CHECK_ALSO_AT_COMPILE_TIME(values_of(view.batched(2, 50).block(1, 1, 1, 2)) == Values{11, 12, 61, 62});
  CHECK_ALSO_AT_COMPILE_TIME(values_of(view.batched(3, 40).batch(1, 2).block(0, 2, 1, 1)) == Values{42, 82});
  CHECK_ALSO_AT_COMPILE_TIME(values_of(view.batched(2, 0).block(1, 0, 1, 1)) == Values{10, 10});
  CHECK_ALSO_AT_COMPILE_TIME(view.conjugated().conjugate && !view.conjugated().conjugated().conjugate);
  CHECK_ALSO_AT_COMPILE_TIME(blocks_agree_with(View(offsets.data(), 8, 9, Order::column_major, 11)));
}

TEST_CASE("column-major interleaved by 4 stores four neighbours of a row and then the next row") {
  static constexpr auto view = View(offsets.data(), 2, 8, Order::column_major).interleaved(4);
  CHECK_ALSO_AT_COMPILE_TIME(values_of(view) == Values{0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15});
  CHECK_ALSO_AT_COMPILE_TIME(view.pitch == 8 && view.capacity() == 16);
  CHECK_ALSO_AT_COMPILE_TIME(view.block(0, 0, 2, 5).capacity() == 16); // a group is stored whole
}

TEST_CASE("a block can start inside an interleaved group") {
  CHECK_ALSO_AT_COMPILE_TIME(blocks_agree_with(View(offsets.data(), 7, 12, Order::column_major).interleaved(4)));
  CHECK_ALSO_AT_COMPILE_TIME(blocks_agree_with(View(offsets.data(), 9, 8, Order::row_major, 10).interleaved(3)));
}

TEST_CASE("a block can start inside a byte") {
  CHECK_ALSO_AT_COMPILE_TIME(packed_blocks_agree<s4>(Order::row_major));
  CHECK_ALSO_AT_COMPILE_TIME(packed_blocks_agree<u4>(Order::column_major));
  CHECK_ALSO_AT_COMPILE_TIME(packed_blocks_agree<b1>(Order::row_major));
  CHECK_ALSO_AT_COMPILE_TIME(assigns_packed_elements());
}

TEST_CASE("offsets have 64 bits") {
  constexpr auto view = View<f16>(nullptr, 65537, 32768).batched(3, std::int64_t{1} << 33);
  CHECK_ALSO_AT_COMPILE_TIME(view.offset(65536, 1, 2) == (std::int64_t{1} << 34) + (std::int64_t{1} << 31) + 1);
}

TEST_CASE("a type-erased view keeps the type and the elements") {
  static constexpr AnyView erased = View(offsets.data(), 4, 5);
  CHECK_ALSO_AT_COMPILE_TIME(erased.type == Type::s32 && erased.given() && !AnyView().given());
  CHECK_ALSO_AT_COMPILE_TIME(values_of(erased.block(2, 1, 2, 2).transposed().as<int>()) == Values{11, 16, 12, 17});

  const AnyView from_address(Type::s32, offsets.data(), 4, 5, Order::column_major, 8);
  CHECK(from_address.block(1, 2, 1, 1).data() == &offsets[17]);
  CHECK(AnyView(Type::tf32, nullptr, 1, 1).type == Type::f32);
}

TEST_CASE("a part of a null view is null") {
  CHECK_ALSO_AT_COMPILE_TIME(View<f16>(nullptr, 4, 4).block(1, 1, 2, 2).data == nullptr);
  CHECK(AnyView(Type::f32, nullptr, 4, 4).batched(2, 16).batch(1).data() == nullptr);
}

// Nothing turns what is read-only into an output.
static_assert(std::is_convertible_v<View<f16>, View<const f16>> && !std::is_convertible_v<View<const f16>, View<f16>>);
static_assert(std::is_convertible_v<View<const f16>, AnyView> && std::is_convertible_v<AnyMutableView, AnyView>);
static_assert(!std::is_convertible_v<View<const f16>, AnyMutableView>);
static_assert(!std::is_convertible_v<AnyView, AnyMutableView>);
static_assert(!std::is_convertible_v<const HostMatrix<f16>&, AnyMutableView>);
static_assert(std::is_trivially_copyable_v<View<f16>>, "so that an epilogue can hold one");

TEST_CASE("a view prints one row a line") {
  const View view(offsets.data(), 2, 3, Order::column_major, 10);
  CHECK(printed(view) == "0 10 20\n1 11 21\n");
  CHECK(printed(view.block(0, 0, 1, 2).batched(2, 50)) == "0 10\n\n50 60\n");
  CHECK(printed(view.block(0, 0, 0, 0)).empty());
  CHECK(printed(matrix<f16>(1, 2, {0.5, -3}).view()) == "0.5 -3\n");
  CHECK(printed(matrix<std::int8_t>(1, 2, {65, -1}).view()) == "65 -1\n");
  CHECK(printed(matrix<s4>(1, 3, {7, -8, 1}).view()) == "7 -8 1\n");
  CHECK(printed(filled<c32>(1, 1, c32(1, 2)).view().conjugated()) == "(1,-2)\n");
}
