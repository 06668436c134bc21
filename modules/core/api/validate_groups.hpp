// The checks on the options for grouped products.
#pragma once

#include "options.hpp"
#include "status.hpp"

namespace gemm::detail {

inline constexpr Index max_groups = 1 << 16; // every block reads all the ends

constexpr Status validate_indices(std::string_view label, const AnyView& view) {
  if (view.type != Type::s32) return invalid(label, " is ", view.type, ": it must be s32");
  if ((view.rows != 1 && view.columns != 1) || view.batches != 1)
    return invalid(label, " is ", view.rows, " x ", view.columns,
                   view.batches == 1 ? "" : text(" in ", view.batches, " batches"),
                   ": it must be one row or one column");
  if (view.lines() > 1 && view.line_length() > 0 && view.pitch != 1)
    return invalid("the elements of ", label, " are ", view.pitch, " apart: they must be contiguous");
  return {};
}

constexpr Status validate_gather(const Problem& problem) {
  const AnyView& gather = problem.options.gather;
  GEMM_TRY(validate_indices("gather", gather));
  if (gather.size() != problem.d.rows)
    return invalid("gather has ", gather.size(), " indices, but D has ", problem.d.rows, " rows");
  if (problem.a.rows == 0 && problem.d.rows > 0) return invalid("A has no rows to gather");
  return {};
}

constexpr Status validate_groups(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  if (!is_known(options.groups)) return invalid("groups is not one of gemm::Groups");
  if (options.groups != Groups::along_m && (options.gather.given() || options.zero_ungrouped_rows))
    return invalid(options.gather.given() ? "gather" : "zero_ungrouped_rows", " is for groups along_m, but groups is ",
                   options.groups);
  if (options.ends.given() != (options.groups != Groups::none))
    return invalid("groups is ", options.groups,
                   options.ends.given() ? ", but ends is given" : ", but there are no ends");
  if (options.groups == Groups::none) return {};

  GEMM_TRY(validate_indices("ends", options.ends));
  const Index count = problem.group_count();
  if (count < 1 || count > max_groups) return invalid("there are ", count, " ends: it must be from 1 to ", max_groups);
  if (const Index needed = options.groups == Groups::along_m ? 1 : count; d.batches != needed)
    return invalid("D's batch count is ", d.batches, ", but ", count, " groups ", options.groups, " need ", needed);
  if (d.is_pointer_array()) return unsupported("D cannot be a pointer array in a product with groups");
  if (bits(a.type) < 8) return unsupported("groups need operands of 8 bits or more, but A is ", a.type);
  if (problem.trains()) return unsupported("groups cannot be used with pre_activation, gradient_at, sums or amax");
  if (options.groups == Groups::along_k && problem.gated())
    return unsupported("groups along_k cannot be used with the gated activation ", options.activation);
  if (options.split_k > 1 || options.reduction != Reduction::automatic)
    return unsupported("a product with groups does not split K: leave split_k 0 and the reduction automatic");
  return options.gather.given() ? validate_gather(problem) : Status{};
}

// For one of the problem's own inputs that has not just one batch.
constexpr Status validate_batches_in_groups(const Problem& problem, std::string_view label, const AnyView& view) {
  const Options& options = problem.options;
  const bool may_differ = options.groups == Groups::along_k
                              ? &view != &problem.a && &view != &problem.b
                              : &view == &problem.b || &view == &options.bias || &view == &options.column_scale ||
                                    &view == &options.row_scale || &view == &options.b_block_scales;
  if (may_differ && view.batches == problem.group_count()) return {};
  return invalid(label, " has ", view.batches, " batches, but with ", problem.group_count(), " groups ", options.groups,
                 " it needs one", may_differ ? " for each, or one for all" : "");
}

} // namespace gemm::detail
