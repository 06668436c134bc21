// The functor of an epilogue that was given as text. Its call operator is written and compiled at run time.
#pragma once

#include "formula.hpp"

namespace gemm::detail {

inline constexpr int max_arguments = 16;

// A tensor, or a number in each type that it can be read as.
struct ArgumentSlot {
  Term tensor{};
  double as_double = 0;
  float as_float = 0;
  int as_int = 0;

  // Narrow formats are widened, so that they mix with other numbers in an expression.
  template <Type type> [[nodiscard]] constexpr auto element(Position at) const {
    using T = ElementOf<type>;
    const T* row = tensor.data.as<T>() + at.batch * tensor.batch_stride + Index{at.row} * tensor.row_stride;
    return convert<std::conditional_t<std::integral<T>, int, ElementOf<value_type(type)>>>(
        row[Index{at.column} * tensor.column_stride]);
  }
};

// The host fills in all slots, and a kernel's parameter is as many as it has use for.
template <int count = max_arguments> struct TextFunctor {
  Position origin{}; // of the panel that the launch computes
  ArgumentSlot slots[count];

  // From a launch's position to the caller's.
  template <bool swapped> [[nodiscard]] constexpr Position in_whole(Position at) const {
    const Position whole{origin.row + at.row, origin.column + at.column, origin.batch + at.batch};
    return swapped ? Position{whole.column, whole.row, whole.batch} : whole;
  }
};

} // namespace gemm::detail
