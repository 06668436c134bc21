// Integer helpers for tile arithmetic.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace gemm::detail {

using Index = std::int64_t;

// By value, unlike the standard ones: device code cannot take a reference to a host constant.
template <class A, class B> constexpr std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B> constexpr std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }

template <class A, class B> constexpr auto ceil_div(A value, B step) { return (value + step - 1) / step; }
template <class A, class B> constexpr auto round_up(A value, B step) { return ceil_div(value, step) * step; }

// The largest power of two that divides `value`, up to `limit`, which is a power of two itself.
constexpr int power_of_two_factor(std::uint64_t value, int limit) {
  value |= static_cast<std::uint64_t>(limit);
  return static_cast<int>(value & (~value + 1));
}

// Division of 0 .. 2^31 - 1 by a number that the host knows. GPUs have no integer divider, and the tensor
// cores would idle while a block works out its next tile.
struct Divisor {
  int value = 1;
  int shift = 31;
  std::uint32_t multiplier = 1U << 31;

  constexpr Divisor() = default;
  constexpr explicit Divisor(int divisor)
      : value(divisor), shift(31 + static_cast<int>(std::bit_width(static_cast<unsigned>(divisor - 1)))),
        multiplier(static_cast<std::uint32_t>(ceil_div(std::uint64_t{1} << shift, divisor))) {}

  friend constexpr int operator/(int dividend, const Divisor& by) {
    return static_cast<int>(std::uint64_t{static_cast<std::uint32_t>(dividend)} * by.multiplier >> by.shift);
  }
  friend constexpr int operator%(int dividend, const Divisor& by) { return dividend - dividend / by * by.value; }
};

} // namespace gemm::detail
