// The epilogue of a kernel with packed weights, whose accumulators hold the transpose of D. It takes any Formula, any D
// and a user's functor, and its lanes store their own results.
#pragma once

#include "../mainloop/packed_loads.hpp"
#include "output.hpp"

namespace gemm::detail {

struct TransposedEpilogue {
  Output d;
  ColumnPairs pairs; // in B
  const float* factors;
  Index factors_stride;
  // The formula is at most a bias for each column, and D is 16 bits wide, in rows that take a pair in one store.
  bool is_short;
  int last_term_bytes = 0; // of its elements, if it can be prefetched
  Formula formula;

  static constexpr bool fits(const Build& /*build*/) { return true; }
  static constexpr bool serves(const Build& /*build*/, const Shape& /*shape*/, const Tiling& /*tiling*/) {
    return true;
  }

  explicit TransposedEpilogue(const Launch& launch)
      : d(launch), pairs(launch.shape, launch.formula.up_offset),
        factors(static_cast<const float*>(launch.b.data()) + PackedLayout(launch.b.packing).factors_offset / 4),
        factors_stride(launch.shape.b_batched ? launch.b.batch_stride / 4 : 0), formula(launch.formula) {
    const Term& first = formula.terms[0];
    if (const Term& last = formula.terms[max(formula.term_count - 1, 0)]; last && last.past_pointers < 0)
      last_term_bytes = bytes(last.type);
    const bool has_pairs = d.row_major && d.element_bytes == 2 && !launch.d.is_pointer_array() &&
                           (std::bit_cast<Index>(launch.d.data()) / 2 | d.pitch_bytes / 2 | d.columns |
                            (d.batches > 1 ? launch.d.batch_stride : 0)) %
                                   2 ==
                               0;
    is_short = has_pairs && !launch.build.has_functor && !launch.shape.scaled &&
               formula.activation == Activation::none &&
               (!first || (formula.term_count == 1 && first.use == Term::Use::bias && first.row_stride == 0 &&
                           launch.shape.only_vectors));
  }
};

} // namespace gemm::detail
