// Whether two strided views share memory. The answer is exact, so blocks of one array can be read and written together.
#pragma once

#include "view.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace gemm::detail {

// The lines, or groups of interleaved lines, that lie a pitch apart. With one, the pitch is never used.
constexpr Index line_groups(const Geometry& view) { return ceil_div(view.first_line + view.lines(), view.interleave); }

// The elements from the start of such a group to its end.
constexpr Index line_width(const Geometry& view) { return view.line_length() * view.interleave; }

// The elements from the first of a view, which is not empty, to its last.
constexpr Index span(const Geometry& view) {
  return (view.batches - 1) * view.batch_stride + (line_groups(view) - 1) * view.pitch + line_width(view);
}

// The multiples of a stride, from 0 to `last` times it.
struct Multiples {
  Index stride = 0;
  Index last = 0;
};

// Looks for a sum of one value from each of four sets of Multiples that falls into a range.
class SumSearch {
public:
  // The problem is NP-hard in general. Blocks of one array take a few steps, and this many take some milliseconds.
  static constexpr int max_steps = 1 << 20;

  constexpr explicit SumSearch(std::array<Multiples, 4> sets) {
    std::ranges::sort(sets, {}, &Multiples::stride);
    for (const Multiples& set : sets)
      if (set.stride != 0 && set.last != 0) add(set);
  }

  // False only if there is no such sum. A search that runs out of steps answers true.
  constexpr bool may_reach(Index least, Index most) { return search(count_ - 1, least, most); }

private:
  struct Level : Multiples {
    Index reach_below = 0; // the greatest sum of the sets with smaller strides
    Index divisor = 0;     // of every sum of this set and those
  };
  std::array<Level, 4> levels_{};
  int count_ = 0;
  int steps_ = 0;

  constexpr void add(Multiples set) {
    if (count_ == 0) {
      levels_[count_++] = {set, 0, set.stride};
      return;
    }
    // A set that continues the one below without a gap joins it, as the equal pitches of two blocks do.
    Level& below = levels_[count_ - 1];
    const Index ratio = set.stride / below.stride;
    if (set.stride % below.stride == 0 && ratio <= below.last + 1) below.last += ratio * set.last;
    else levels_[count_++] = {set, below.reach_below + below.stride * below.last, std::gcd(below.divisor, set.stride)};
  }

  constexpr bool search(int index, Index least, Index most) { // NOLINT(misc-no-recursion): four levels at most
    least = max(least, 0);
    if (most < least || index < 0) return least == 0 && most >= 0;
    const Level& level = levels_[index];
    if (most / level.divisor * level.divisor < least) return false;
    const Index last = min(level.last, most / level.stride);
    for (Index times = ceil_div(max(least - level.reach_below, 0), level.stride); times <= last; ++times)
      if (++steps_ > max_steps || search(index - 1, least - times * level.stride, most - times * level.stride))
        return true;
    return false;
  }
};

// Whether two valid views that are not empty share a bit, when the second's first element lies `distance` bits after
// the first's. An interleaved view counts as having all the lines of its groups.
constexpr bool may_overlap(const Geometry& first, int first_bits, const Geometry& second, int second_bits,
                           Index distance) {
  const auto multiples = [](Index stride, Index count, int size) {
    return Multiples{count > 1 ? stride * size : 0, count - 1};
  };
  SumSearch sums({multiples(first.pitch, line_groups(first), first_bits),
                  multiples(first.batch_stride, first.batches, first_bits),
                  multiples(second.pitch, line_groups(second), second_bits),
                  multiples(second.batch_stride, second.batches, second_bits)});
  // Counting the first view's lines from its start, and the second's from its end, makes every stride positive.
  const Index second_end = distance + span(second) * second_bits;
  const Index widths = line_width(first) * first_bits + line_width(second) * second_bits;
  return sums.may_reach(second_end - widths + 1, second_end - 1);
}

// Whether the batches of a valid view share an element.
constexpr bool batches_overlap(const Geometry& view) {
  if (view.empty() || view.batches == 1) return false;
  Geometry first = view;
  first.batches = 1;
  if (view.batch_stride >= span(first)) return false;
  Geometry others = view;
  --others.batches;
  return may_overlap(first, 1, others, 1, view.batch_stride);
}

} // namespace gemm::detail
