// From a call's Options to what kernels and the reference evaluate.
#pragma once

#include "../contract/block_scales.hpp"
#include "../contract/epilogue/formula.hpp"
#include "../contract/groups.hpp"
#include "options.hpp"

namespace gemm::detail {

constexpr Term term_of(const AnyView& view, Term::Use use) {
  if (view.empty()) return {};
  const bool by_rows = view.order == Order::row_major;
  const auto stride = [&](Index extent, bool across_lines) {
    return extent == 1 ? 0 : across_lines ? static_cast<int>(view.pitch) : 1;
  };
  return {view.pointer,
          view.batches == 1 ? 0 : view.batch_stride,
          stride(view.rows, by_rows),
          stride(view.columns, !by_rows),
          view.type,
          use,
          view.past_pointers};
}

constexpr Formula formula_of(const Problem& problem) {
  const Options& options = problem.options;
  Formula formula{.factor = {options.alpha},
                  .activation = options.activation,
                  .up_offset = !problem.gated()            ? 0
                               : options.interleaved_gates ? 1
                                                           : static_cast<int>(problem.d.columns),
                  .gate_step = options.interleaved_gates ? 2 : 1,
                  .beta = options.beta};
  const auto add = [&](const AnyView& view, Term::Use use) {
    if (!view.empty()) formula.terms[formula.term_count++] = term_of(view, use);
  };
  int folded = 0;
  for (const AnyView* scale : {&options.row_scale, &options.column_scale}) {
    // Folding a scale into alpha changes the rounding, and a row scale has one element only when M is 1.
    if (scale->size() == 1 && !options.batch_invariant)
      formula.factor.tensor_scales[folded++] = scale->pointer.as<float>();
    else add(*scale, Term::Use::scale);
  }
  add(options.bias, Term::Use::bias);
  formula.early_terms = formula.term_count;
  if (!options.beta.is_known_zero()) add(options.c, Term::Use::c);
  if (!is_gated(options.activation)) formula.early_terms = formula.term_count; // or C would have other columns than B
  add(options.residual, Term::Use::residual);
  // With nothing between them, one pass over all terms does.
  if (options.activation == Activation::none && !options.pre_activation.given())
    formula.early_terms = formula.term_count;
  return formula;
}

constexpr Training training_of(const Problem& problem) {
  const Options& options = problem.options;
  return {.kept = term_of(options.pre_activation, Term::Use::kept),
          .saved = term_of(options.gradient_at, Term::Use::saved),
          .up_gradients = problem.halves_of_d() == 2 ? static_cast<int>(problem.n()) : 0};
}

// The rows that share a scale, of a matrix that has `rows`. One row counts as a block.
constexpr int rows_of_scale(const AnyView& scales, Index rows) {
  return !scales.given() ? 0 : scales.rows == ceil_div(rows, scale_block) ? scale_block : 1;
}

template <class Float> constexpr ScalesOf<Float> scales_of(const AnyView& scales, Index rows) {
  if (scales.empty()) return {};
  const Term term = term_of(scales, Term::Use::scale);
  return {const_cast<Float*>(scales.pointer.as<float>()), term.batch_stride, term.row_stride, term.column_stride,
          std::countr_zero(static_cast<unsigned>(rows_of_scale(scales, rows)))};
}

constexpr ProductScales scales_of(const Problem& problem) {
  const Options& options = problem.options;
  if (!problem.has_block_scales() && !problem.quantizes()) return {};
  return {scales_of<const float>(options.a_block_scales, problem.a.rows),
          scales_of<const float>(options.b_block_scales.transposed(), problem.n()),
          scales_of<float>(options.d_block_scales, problem.d.rows)};
}

// The problem may be a panel, which starts at `first_row` of the rows that the ends count.
constexpr GroupEnds ends_of(const Problem& problem, Index first_row = 0) {
  const Options& options = problem.options;
  if (options.groups == Groups::none) return {};
  return {options.ends.pointer.as<std::int32_t>(), static_cast<int>(problem.group_count()),
          options.groups == Groups::along_m ? static_cast<int>(first_row) : 0,
          static_cast<int>(options.groups == Groups::along_m ? problem.m() : problem.k())};
}

} // namespace gemm::detail
