// WMMA, as a part of a user's own kernel and as a whole product.
#include "../gpu_helpers.hpp"

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <functional>
#include <vector>

import catalog;
using namespace harness;

namespace {

template <class T, int m, int n, int k> void expect_one_instruction() {
  const auto launch = [](const Call& call) {
    multiply_in_one_warp<T, m, n, k>(call.a.as<T>().data, call.b.as<T>().data, call.d.as<int>().data,
                                     call.options.stream);
    must(cudaGetLastError());
    return Status{};
  };
  expect_right(Case{.route = {"WarpMultiply", launch},
                    .shape = {m, n, k},
                    .a = {type_of<T>, Order::row_major},
                    .b = {type_of<T>, Order::column_major},
                    .d = {Type::s32, Order::row_major}});
}

} // namespace

TEST_SUITE("wmma") {
  TEST_CASE("one warp: s8 16x16x16") { expect_one_instruction<std::int8_t, 16, 16, 16>(); }
  TEST_CASE("one warp: s8 32x8x16") { expect_one_instruction<std::int8_t, 32, 8, 16>(); }
  TEST_CASE("one warp: s8 8x32x16") { expect_one_instruction<std::int8_t, 8, 32, 16>(); }
  TEST_CASE("one warp: u8 16x16x16") { expect_one_instruction<std::uint8_t, 16, 16, 16>(); }
  TEST_CASE("one warp: u8 32x8x16") { expect_one_instruction<std::uint8_t, 32, 8, 16>(); }
  TEST_CASE("one warp: u8 8x32x16") { expect_one_instruction<std::uint8_t, 8, 32, 16>(); }
  TEST_CASE("whole products in the three shapes") { expect_right(ragged_cases(kernels(Group::wmma))); }
}
