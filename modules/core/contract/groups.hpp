// The ends of a product's groups, as kernels and the reference read them.
#pragma once

#include "../support/integer.hpp"

namespace gemm::detail {

// Some rows, or some of K.
struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] constexpr int size() const { return end - begin; }
};

// Nothing has checked the ends, so each is kept inside the product.
struct GroupEnds {
  const std::int32_t* ends = nullptr;
  int count = 0;
  int first = 0;  // of the rows that this launch has
  int extent = 0; // of those, or of K

  [[nodiscard]] constexpr int end(int group) const { return min(max(ends[group], first) - first, extent); }

  // Along M, where no row may be in two groups, a group also begins after every end before it.
  [[nodiscard]] constexpr Range range(int group) const {
    const int begin = group == 0 ? 0 : end(group - 1);
    return {begin, max(end(group), begin)};
  }
};

} // namespace gemm::detail
