// A problem as a kernel sees it.
#pragma once

#include "../modules/core/api/addresses.hpp"
#include "../modules/core/api/formula_of.hpp"
#include "../modules/core/contract/launch.hpp"

namespace gemm::detail {

// The problem whose result is the transpose of D. This is the only way in which A and B are ever swapped, so nothing
// that follows knows of it. The scales keep their places, and so the order in which they are applied.
inline Problem transposed(const Problem& problem) {
  Problem turned{problem.b.transposed(), problem.a.transposed(), problem.d.transposed(), problem.options};
  Options& options = turned.options;
  for (AnyView* term : {&options.c, &options.bias, &options.row_scale, &options.column_scale, &options.residual})
    *term = term->transposed();
  return turned;
}

inline Shape shape_of(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  const Formula formula = formula_of(problem);
  const Factor& factor = formula.factor;
  bool only_vectors = true;
  for (int index = 0; index < formula.term_count; ++index) {
    const Term& term = formula.terms[index];
    only_vectors =
        only_vectors && (term.use == Term::Use::scale || term.use == Term::Use::bias) && bits(term.type) >= 16;
  }
  return {.m = problem.m(),
          .n = problem.n(),
          .k = problem.k(),
          .batches = d.batches,
          .a_k_major = is_k_major_a(a.order),
          .b_k_major = is_k_major_b(b.order),
          .a_batched = a.batches > 1 && a.batch_stride != 0,
          .b_batched = b.batches > 1 && b.batch_stride != 0,
          .a_splits_lines = pitch_bytes(a) % 128 != 0,
          .b_splits_lines = pitch_bytes(b) % 128 != 0,
          .d_row_major = d.order == Order::row_major,
          .d_aligned = alignment_bits(d) == 128,
          .scaled = factor.alpha.is_pointer() || factor.alpha.value != c64(1) || factor.tensor_scales[0] != nullptr,
          .only_vectors = only_vectors,
          .batch_invariant = options.batch_invariant,
          .d_type = d.type,
          .activation = options.activation,
          .terms = formula.term_count,
          .max_sms = options.max_sms};
}

} // namespace gemm::detail
