// The checks on scales in blocks.
#pragma once

#include "options.hpp"
#include "overlap.hpp"
#include "status.hpp"

namespace gemm::detail {

constexpr Index scale_blocks(Index extent) { return ceil_div(extent, scale_block); }

// What a side of a matrix's scales may count: its blocks, its single rows or columns, or either.
struct ScaledSide {
  Index extent;
  bool by_blocks = true;
  bool one_by_one = false;

  [[nodiscard]] constexpr bool takes(Index count) const {
    return (by_blocks && count == scale_blocks(extent)) || (one_by_one && count == extent);
  }
  [[nodiscard]] constexpr std::string counts() const {
    if (by_blocks && one_by_one && extent > 1) return text("(", scale_blocks(extent), " or ", extent, ")");
    return text(by_blocks ? scale_blocks(extent) : extent);
  }
};

constexpr Status validate_scales(std::string_view label, const AnyView& scales, ScaledSide rows, ScaledSide columns) {
  if (scales.type != Type::f32) return invalid(label, " is ", scales.type, ": it must be f32");
  if (!rows.takes(scales.rows) || !columns.takes(scales.columns))
    return invalid(label, " is ", scales.rows, " x ", scales.columns, ", but a matrix of ", rows.extent, " x ",
                   columns.extent, " in blocks of ", scale_block, " needs ", rows.counts(), " x ", columns.counts());
  if (!scales.empty() && scales.lines() > 1 && scales.pitch > (INT32_MAX - scales.line_length()) / (scales.lines() - 1))
    return invalid("a batch of ", label, " spans more than the limit of ", INT32_MAX, " elements");
  return {};
}

constexpr Status validate_operand_scales(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  if (options.a_block_scales.given() != options.b_block_scales.given())
    return invalid(options.a_block_scales.given() ? "A" : "B", " has block scales, but ",
                   options.a_block_scales.given() ? "B" : "A", " has none: give both, or neither");
  if (!is_fp8(a.type)) return unsupported("block scales are for fp8 operands, but A is ", a.type);
  if (options.fast_accumulation) return invalid("block scales are applied in f32, so there is no fast_accumulation");
  if (options.groups == Groups::along_k) return unsupported("block scales cannot be used with groups along_k");
  GEMM_TRY(validate_scales("a_block_scales", options.a_block_scales, {a.rows, true, true}, {a.columns}));
  return validate_scales("b_block_scales", options.b_block_scales, {b.rows}, {b.columns, true, true});
}

constexpr Status validate_result_scales(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  if (d.type != Type::e4m3) return invalid("d_block_scales needs an e4m3 D, but D is ", d.type);
  if (format(a.type).accumulator != Type::f32)
    return unsupported("d_block_scales needs operands with f32 sums, but A is ", a.type);
  if (!options.beta.is_known_zero() || options.residual.given())
    return unsupported("d_block_scales cannot be used with C or a residual, which would need scales of their own");
  if (problem.trains())
    return unsupported("d_block_scales cannot be used with pre_activation, gradient_at, sums or amax");
  if (options.groups == Groups::along_k) return unsupported("d_block_scales cannot be used with groups along_k");
  if (d.is_pointer_array()) return unsupported("D cannot be a pointer array in a product with d_block_scales");
  return validate_scales("d_block_scales", options.d_block_scales, {d.rows, false, true}, {d.columns});
}

constexpr Status validate_block_scales(const Problem& problem) {
  if (problem.has_block_scales()) GEMM_TRY(validate_operand_scales(problem));
  return problem.quantizes() ? validate_result_scales(problem) : Status{};
}

} // namespace gemm::detail
