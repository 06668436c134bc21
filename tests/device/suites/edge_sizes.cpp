// Products past the limits of 32-bit offsets and of a grid's sides.
#include "../gpu_helpers.hpp"

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr Index guard_elements = 4096;
constexpr std::uint16_t poison_bits = 0xffff;

std::size_t in_bytes(Index halves) { return static_cast<std::size_t>(halves) * sizeof(f16); }

// f16 matrices that are too large for the host to fill and to check. A and B are all 1.
class HugeProduct {
public:
  explicit HugeProduct(Shape shape)
      : shape_(shape), a_(in_bytes(shape.m * shape.k), true), b_(in_bytes(shape.k * shape.n), true),
        d_(in_bytes(shape.m * shape.n + 2 * guard_elements), true) {
    fill_halves(a_.data(), shape.m * shape.k, f16(1).bits, stream());
    fill_halves(b_.data(), shape.k * shape.n, f16(1).bits, stream());
  }

  void expect_right_through(const Route& route) {
    const auto [m, n, k, batches] = shape_;
    std::byte* const d = d_.data() + in_bytes(guard_elements);
    const Call call{{Type::f16, a_.data(), m, k},
                    {Type::f16, b_.data(), k, n, Order::column_major},
                    {Type::f16, d, m, n},
                    {.stream = stream()}};
    const std::string line = line_of({.route = route, .shape = shape_}, Values::integers);
    const Turn turn(line);
    fill_halves(d_.data(), m * n + 2 * guard_elements, poison_bits, stream());
    if (const Status status = route.launch(call); !status) return expect_no_fault(line, "REFUSED: " + status.message());
    const auto wrong = others(d, m * n, f16(k).bits);
    const auto stray =
        others(d_.data(), guard_elements, poison_bits) + others(d + in_bytes(m * n), guard_elements, poison_bits);
    expect_no_fault(line,
                    wrong + stray == 0 ? "" : std::to_string(wrong) + " WRONG and " + std::to_string(stray) + " STRAY");
  }

private:
  Shape shape_;
  Buffer a_;
  Buffer b_;
  Buffer d_;
  Buffer counter_{sizeof(unsigned long long)};

  unsigned long long others(const void* data, Index count, std::uint16_t bits) {
    unsigned long long found = 0;
    must(cudaMemsetAsync(counter_.data(), 0, sizeof found, stream()));
    count_other_halves(data, count, bits, reinterpret_cast<unsigned long long*>(counter_.data()), stream());
    must(cudaGetLastError());
    must(cudaMemcpyAsync(&found, counter_.data(), sizeof found, cudaMemcpyDeviceToHost, stream()));
    must(cudaStreamSynchronize(stream()));
    return found;
  }
};

void expect_huge(Shape shape) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  must(cudaMemGetInfo(&free_bytes, &total_bytes));
  if (in_bytes(shape.m * shape.n + (shape.m + shape.n) * shape.k) > free_bytes / 10 * 9)
    return skip("this GPU has too little free memory");
  HugeProduct product(shape);
  for (const Route& route : everywhere()) product.expect_right_through(route);
}

} // namespace

TEST_SUITE("edge") {
  TEST_CASE("D has over 2^31 elements") { expect_huge({65537, 32768, 8}); }
  TEST_CASE("A has over 2^31 elements") { expect_huge({(1 << 21) + 1, 8, 1024}); }
  TEST_CASE("B has over 2^31 elements") { expect_huge({8, (1 << 21) + 8, 1024}); }
  TEST_CASE("N has over 65536 tiles") { expect_huge({8, 65537 * 256, 8}); }
  TEST_CASE("M has over 65536 tiles") { expect_huge({65537 * 256, 8, 8}); }

  TEST_CASE("there are over 65536 batches") {
    const Given given{.a = [](Index, Index, Index batch) { return static_cast<double>(batch); },
                      .b = constant(1),
                      .d = [](Index, Index, Index batch) { return static_cast<double>(8 * batch); }};
    Cases cases;
    add(cases, library_and(kernels([](const Plan& plan) { return plan.a.type == Type::f32; })),
        Format{Type::f32}.into(Type::f32, {.shape = {16, 16, 8, 65537}, .given = given}));
    add(cases, everywhere(), {.shape = {2, 8, 8, 65537}});
    expect_right(cases);
  }
}
