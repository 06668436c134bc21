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
  for (AnyView* term :
       {&options.c, &options.bias, &options.row_scale, &options.column_scale, &options.residual, &options.gradient_at})
    *term = term->transposed();
  for (AnyMutableView* output : {&options.pre_activation, &options.sums}) *output = output->transposed();
  options.a_block_scales = problem.options.b_block_scales.transposed();
  options.b_block_scales = problem.options.a_block_scales.transposed();
  return turned;
}

inline bool suits_tensor_map(const AnyView& view) { return alignment_bits(view) == 128 && !view.is_pointer_array(); }

// Whether a tensor lies as the tile epilogues need, in lines of `columns`.
inline bool is_plain_tile(const AnyView& view, Type type, Index columns) {
  return view.type == type && view.order == Order::row_major && suits_tensor_map(view) &&
         columns * bits(type) % 128 == 0;
}

inline Shape shape_of(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  const Formula formula = formula_of(problem);
  const Factor& factor = formula.factor;
  bool wide_vectors = options.epilogue == nullptr; // only the general epilogue calls a functor
  int whole_inputs = options.gradient_at.given() ? 1 : 0;
  for (int index = 0; index < formula.term_count; ++index) {
    const Term& term = formula.terms[index];
    if (term.is_vector()) wide_vectors = wide_vectors && bits(term.type) >= 16;
    else ++whole_inputs;
  }
  const auto is_plain = [&](const AnyView& view) {
    return !view.given() || is_plain_tile(view, problem.d.type, problem.d.columns / problem.halves_of_d());
  };
  // A tile epilogue would load C even if a beta on the device turned out to be 0.
  const bool in_plain_tiles = (whole_inputs > 0 || problem.trains()) && wide_vectors && is_plain(d) &&
                              (options.beta.is_known_zero() || (!options.beta.is_pointer() && is_plain(options.c))) &&
                              is_plain(options.residual) && is_plain(options.gradient_at) &&
                              is_plain(options.pre_activation);
  const AnyView& added = options.residual.given() ? options.residual : options.c;
  const bool adds_once = whole_inputs == 1 && wide_vectors && !problem.trains();
  const bool adds_in_place =
      adds_once && d.type == Type::f32 && options.activation == Activation::none &&
      (options.residual.given() || (!options.beta.is_pointer() && options.beta.value == c64(1))) &&
      same_elements(added, d) && suits_tensor_map(d) && d.line_length() % 4 == 0 && options.groups != Groups::along_m;
  return {.m = problem.m(),
          .n = problem.n(),
          .k = problem.k(),
          .batches = d.batches,
          .a_k_major = is_k_major_a(a.order),
          .b_k_major = is_k_major_b(b.order),
          .a_batched = is_batched(a),
          .b_batched = is_batched(b),
          .a_splits_lines = pitch_bytes(a) % 128 != 0,
          .b_splits_lines = pitch_bytes(b) % 128 != 0,
          .d_row_major = d.order == Order::row_major,
          .d_aligned = suits_tensor_map(d),
          .scaled = factor.alpha.is_pointer() || factor.alpha.value != c64(1) || factor.tensor_scales[0] != nullptr,
          .only_vectors = wide_vectors && whole_inputs == 0,
          .batch_invariant = options.batch_invariant,
          .d_type = d.type,
          .activation = options.activation,
          .terms = formula.term_count,
          .max_sms = options.max_sms,
          .keeps = options.pre_activation.given(),
          .differentiates = options.gradient_at.given(),
          .amax = options.amax.given(),
          .sums = !options.sums.given()    ? Sums::none
                  : problem.sums_columns() ? Sums::of_columns
                                           : Sums::of_rows,
          .whole_inputs = whole_inputs,
          .adds_tile = adds_once && formula.early_terms == formula.term_count && is_plain_tile(added, d.type, 0),
          .in_plain_tiles = in_plain_tiles,
          .adds_in_place = adds_in_place,
          .interleaved_gates = options.interleaved_gates,
          .groups = options.groups,
          .group_count = options.ends.given() ? static_cast<int>(problem.group_count()) : 0,
          .gathered_from = options.gather.given() ? static_cast<int>(a.rows) : 0,
          .scale_rows = rows_of_scale(options.a_block_scales, a.rows),
          .scale_columns = rows_of_scale(options.b_block_scales.transposed(), b.columns),
          .quantizes = problem.quantizes(),
          .has_text_epilogue = options.epilogue != nullptr};
}

} // namespace gemm::detail
