// What the suites of the public API share. Include it last, since it imports the module.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

import gemm;

using namespace gemm;

using Values = std::vector<double>;

inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr Order both_orders[] = {Order::row_major, Order::column_major};

// A failure shows the message.
#define REQUIRE_OK(...) REQUIRE((__VA_ARGS__).message() == "ok")

inline doctest::String text_of(const auto& result) { return result.message().c_str(); }

// `values` are given row by row.
template <class T> constexpr HostMatrix<T> matrix(int rows, int columns, const Values& values) {
  HostMatrix<T> result(rows, columns);
  result.fill([&](std::int64_t row, std::int64_t column) { return values[row * columns + column]; });
  return result;
}

template <class T> constexpr HostMatrix<T> filled(int rows, int columns, auto value, Order order = Order::row_major) {
  HostMatrix<T> result(rows, columns, order);
  result.fill(value);
  return result;
}

// The elements of a real view or host matrix, row by row and then batch by batch.
constexpr Values values_of(const auto& view) {
  Values values;
  for (std::int64_t batch = 0; batch < view.batches; ++batch)
    for (std::int64_t row = 0; row < view.rows; ++row)
      for (std::int64_t column = 0; column < view.columns; ++column) values.push_back(+view(row, column, batch));
  return values;
}

constexpr bool all_equal(const auto& view, double value) { return values_of(view) == Values(view.size(), value); }
