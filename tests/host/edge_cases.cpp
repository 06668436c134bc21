// Kinds of fault that GEMM libraries are known for, where they apply to reference(). The device suites have the rest.
#include <sys/mman.h>

#include "support.hpp"

namespace {

template <class T = f16> HostMatrix<T> ones(int rows, int columns, Order order = Order::row_major) {
  return filled<T>(rows, columns, 1, order);
}

template <class D> double dot_product(const AnyView& row, const AnyView& column) {
  HostMatrix<D> d(1, 1);
  REQUIRE_OK(reference(row, column, d));
  return d(0, 0);
}

} // namespace

TEST_CASE("C is not read at beta 0") {
  const auto c = filled<f16>(129, 129, not_a_number);
  for (const Options& options : {Options{}, Options{.c = c}, Options{.c = c, .split_k = 4}}) {
    auto d = c;
    REQUIRE_OK(reference(ones(129, 64), ones(64, 129), d, options));
    CHECK(all_equal(d, 64));
  }
}

TEST_CASE("A and B do not count at alpha 0") {
  const float zero = 0;
  for (const Scalar alpha : {Scalar(0), Scalar(&zero)}) {
    HostMatrix<f16> d(5, 3);
    const auto c = filled<f16>(5, 3, 3);
    REQUIRE_OK(reference(filled<f16>(5, 8, not_a_number), ones(8, 3), d, {.alpha = alpha, .beta = 2, .c = c}));
    CHECK(all_equal(d, 6));
  }
}

TEST_CASE("A and B may be null at K 0 or alpha 0") {
  for (const int k : {0, 8}) {
    HostMatrix<f16> d(128, 128);
    REQUIRE_OK(reference(View<f16>(nullptr, 128, k), View<f16>(nullptr, k, 128), d,
                         {.alpha = k == 0 ? 1 : 0, .beta = 2, .c = filled<f16>(128, 128, 3)}));
    CHECK(all_equal(d, 6));
  }
}

TEST_CASE("M or N or a batch count of 0 writes nothing") {
  const auto a = ones(4, 4);
  auto d = filled<f16>(4, 4, 7);
  REQUIRE_OK(reference(a.block(0, 0, 0, 4), a, d.block(0, 0, 0, 4)));
  REQUIRE_OK(reference(a, a.block(0, 0, 4, 0), d.block(0, 0, 4, 0)));
  REQUIRE_OK(reference(a.view().batched(0, 16), a, d.view().batched(0, 16)));
  REQUIRE_OK(reference(View<f16>(nullptr, 0, 4), View<f16>(nullptr, 4, 0), View<f16>(nullptr, 0, 0)));
  CHECK(all_equal(d, 7));
}

TEST_CASE("D may be C") {
  auto d = matrix<f16>(2, 2, {1, 2, 3, 4});
  REQUIRE_OK(reference(ones(2, 8), ones(8, 2), d, {.beta = 1, .c = d}));
  CHECK(values_of(d) == Values{9, 10, 11, 12});
}

TEST_CASE("offsets past 32 bits") {
  // Address space only: the call touches one page for each row.
  constexpr std::int64_t pitch = std::int64_t{1} << 30;
  constexpr std::size_t bytes = 5 * pitch;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  const View tall(static_cast<std::int8_t*>(memory), 5, 3, Order::row_major, pitch);
  for (int row = 0; row < 5; ++row) tall(row, 0) = tall(row, 1) = static_cast<std::int8_t>(row);
  const auto d = tall.block(0, 2, 5, 1);
  CHECK(reference(tall.block(0, 0, 5, 1), ones<std::int8_t>(1, 1), d, {.beta = 10, .c = tall.block(0, 1, 5, 1)}).ok());
  CHECK(values_of(d) == Values{0, 11, 22, 33, 44});
  munmap(memory, bytes);
}

TEST_CASE("more than 65535 batches") {
  constexpr int batches = 65537;
  HostMatrix<float> a(1, 8, Order::row_major, batches);
  HostMatrix<float> d(1, 1, Order::row_major, batches);
  a.fill([](auto, auto, auto batch) { return batch; });
  REQUIRE_OK(reference(a, ones<float>(8, 1), d));
  for (int batch = 0; batch < batches; ++batch) REQUIRE(d(0, 0, batch) == 8 * batch);
}

TEST_CASE("every pointer may be shifted by one element") {
  const auto input = ones(33, 33);
  HostMatrix<f16> output(1, 1 + 32 * 4);
  const View d(output.data() + 1, 32, 4);
  REQUIRE_OK(reference(input.block(0, 1, 32, 32), input.block(0, 1, 32, 4), d,
                       {.beta = 1, .c = input.block(0, 1, 32, 4), .bias = input.block(0, 1, 1, 4)}));
  CHECK(all_equal(d, 34));
  CHECK(output(0, 0) == 0.0F);
}

TEST_CASE("D's padding is not written") {
  auto buffer = filled<f16>(3, 64, -1);
  REQUIRE_OK(reference(ones(3, 8), ones(8, 17), buffer.block(0, 0, 3, 17)));
  CHECK(all_equal(buffer.block(0, 0, 3, 17), 8));
  CHECK(all_equal(buffer.block(0, 17, 3, 47), -1));
}

TEST_CASE("blocks of larger buffers and a batch stride of 0 give what packed operands do") {
  const auto element = [](auto row, auto column) { return static_cast<float>(row * 7 - column * 3) / 11; };
  const auto buffer = filled<f16>(16, 16, element);
  const auto a = filled<f16>(8, 8, [&](auto row, auto column) { return element(row + 8, column); });
  const auto b = filled<f16>(8, 8, [&](auto row, auto column) { return element(row, column + 8); });
  HostMatrix<f16> packed(8, 8);
  HostMatrix<f16> strided(8, 8, Order::row_major, 2, 16);
  REQUIRE_OK(reference(a, b, packed));
  REQUIRE_OK(reference(buffer.block(8, 0, 8, 8), buffer.block(0, 8, 8, 8).batched(2, 0), strided));
  for (const int batch : {0, 1}) CHECK(values_of(strided.view().batch(batch)) == values_of(packed));
}

TEST_CASE("the padding beyond K is not read") {
  const auto a = filled<f16>(4, 64, [](auto, auto column) { return column < 32 ? 1 : not_a_number; });
  HostMatrix<f16> d(4, 4);
  REQUIRE_OK(reference(a.block(0, 0, 4, 32), a.transposed().block(0, 0, 32, 4), d));
  CHECK(all_equal(d, 32));
}

TEST_CASE("partial sums are not rounded to the output type") {
  CHECK(dot_product<bf16>(matrix<bf16>(1, 4, {256, 1, -256, 0}), ones<bf16>(4, 1)) == 1);
}

TEST_CASE("fp8 sums keep their small terms") {
  const auto a = filled<e4m3>(1, 4096, [](auto, auto column) { return column == 0 ? 256 : 1; });
  CHECK(dot_product<float>(a, a.transposed()) == 69631);
}

TEST_CASE("s32 sums do not pass through float") {
  const auto a = filled<std::int8_t>(1, 1056, [](auto, auto column) { return column < 1041 ? 127 : 0; });
  CHECK(dot_product<int>(a, a.transposed()) == 16790289);
}

TEST_CASE("f32 does not become tf32") {
  const auto b = filled<float>(46, 46, [](auto row, auto column) { return row * 46 + column; });
  HostMatrix<float> d(46, 46);
  REQUIRE_OK(reference(filled<float>(46, 46, [](auto row, auto column) { return row == column; }), b, d));
  CHECK(values_of(d) == values_of(b));
}

TEST_CASE("4-bit operands are signed and low nibble first and a spare nibble is ignored") {
  const s4 a[] = {{0x87}, {0x71}};
  const s4 b[] = {{0x21}, {0x73}};
  CHECK(dot_product<int>(View(a, 1, 2), View(b, 2, 1, Order::column_major)) == -9);
  CHECK(dot_product<int>(View(a, 1, 3), View(b, 3, 1, Order::column_major)) == -6);
  CHECK(dot_product<int>(filled<s4>(1, 64, -8), filled<s4>(64, 1, -8)) == 4096);
}
