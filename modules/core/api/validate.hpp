// The checks that every call makes on its arguments before anything is written.
#pragma once

#include "../contract/weights/layout.hpp"
#include "overlap.hpp"
#include "validate_block_scales.hpp"
#include "validate_groups.hpp"

namespace gemm::detail {

inline constexpr Index max_extent = Index{1} << 30; // tile coordinates stay in 32 bits, with room to overshoot
inline constexpr Index max_pitch = INT32_MAX;
inline constexpr Index max_span_bytes = (Index{1} << 40) - 1; // a tensor map's largest stride
inline constexpr int max_split_k = 1024;

constexpr std::string extents(const Geometry& view) { return text(view.rows, " x ", view.columns); }

// The lines of a view that is only read may overlap, or all be the same one.
enum class Access { read, write };

// A pitch or a batch stride that is never used may have any value.
constexpr Status validate_strides(std::string_view label, const Geometry& view, Type type, Access access) {
  const auto reversed = [&](std::string_view stride, Index value) {
    return invalid(label, "'s ", stride, " is ", value, ": it cannot be negative",
                   access == Access::read ? ", so copy a reversed view first" : "");
  };
  if (line_groups(view) > 1) {
    if (view.pitch < 0) return reversed("pitch", view.pitch);
    if (access == Access::write && view.pitch < line_width(view))
      return invalid(label, "'s pitch is ", view.pitch, ", below its extent of ", line_width(view));
    if (view.pitch > max_pitch) return invalid(label, "'s pitch is ", view.pitch, ": the limit is ", max_pitch);
  }
  if (view.batches > 1 && view.batch_stride < 0) return reversed("batch stride", view.batch_stride);
  const Index most = max_span_bytes / bytes(type);
  if ((view.batches > 1 && view.batch_stride > most / (view.batches - 1)) || span(view) > most)
    return invalid(label, " spans more than the limit of ", max_span_bytes, " bytes");
  return {};
}

constexpr Status validate_geometry(std::string_view label, const Geometry& view, Type type, Access access) {
  if (!is_known(type) || type == Type::automatic) return invalid(label, " has no element type");
  if (!is_known(view.order)) return invalid(label, "'s order is neither row_major nor column_major");
  if (view.rows < 0 || view.columns < 0) return invalid(label, " is ", extents(view), ": a size cannot be negative");
  if (view.rows > max_extent || view.columns > max_extent)
    return invalid(label, " is ", extents(view), ": the limit for a size is ", max_extent);
  if (view.batches < 0 || view.batches > max_extent)
    return invalid(label, "'s batch count is ", view.batches, ": it cannot be negative or over the limit of ",
                   max_extent);
  if (view.empty()) return {};
  if (view.interleave < 1) return invalid(label, "'s interleave is ", view.interleave, ": it must be at least 1");
  return validate_strides(label, view, type, access);
}

constexpr Status validate_shapes(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  GEMM_TRY(validate_geometry("A", a, a.type, Access::read));
  GEMM_TRY(validate_geometry("B", b, b.type, Access::read));
  GEMM_TRY(validate_geometry("D", d, d.type, Access::write));
  if (a.columns != b.rows)
    return invalid("A is ", extents(a), " and B is ", extents(b), ": A's columns must equal B's rows");
  if (!is_known(options.activation)) return invalid("the activation is not one of gemm::Activation");
  if (d.rows != problem.m() || d.columns * (problem.gated() ? 2 : 1) != b.columns * problem.halves_of_d())
    return invalid("D is ", extents(d), ", but A times B is ", problem.m(), " x ", b.columns,
                   problem.gated()              ? ", and a gated activation needs D half as wide"
                   : problem.halves_of_d() == 2 ? ", and a gated activation's gradient needs D twice as wide"
                                                : "");
  if (d.conjugate) return invalid("D cannot be a conjugated view");
  if (d.is_pointer_array() ? d.batches > 1 && d.batch_stride == 0 : batches_overlap(d))
    return invalid("D's batches overlap each other: its batch stride is ", d.batch_stride);
  return {};
}

// Packed weights can be cut into batches, but in no other way.
constexpr Status validate_packed_view(std::string_view label, const AnyView& view) {
  if (!view.packing.is_sound()) return invalid(label, "'s packing is not one that this version of pack has made");
  if (view.rows == view.packing.k && view.columns == view.packing.n && view.order == Order::column_major &&
      view.type == Type::u8 && view.pitch == 0 && !view.is_pointer_array() && view.interleave == 1 &&
      (view.batches == 1 || view.batch_stride % 16 == 0) &&
      (std::is_constant_evaluated() || std::bit_cast<std::uint64_t>(view.pointer) % 16 == 0))
    return {};
  return invalid(label, " holds packed weights of ", Index{view.packing.k}, " x ", Index{view.packing.n},
                 ", which cannot be cut, transposed or misaligned");
}

constexpr Status validate_packed(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  GEMM_TRY(validate_packed_view("B", b));
  if (a.type != Type::f16 && a.type != Type::bf16)
    return unsupported("A is ", a.type, ", but ", b.packing.type(), " weights need f16 or bf16");
  return options.groups == Groups::along_k ? unsupported("packed weights cannot be in groups along_k") : Status{};
}

constexpr Status validate_types(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  if (a.is_packed() || d.is_packed())
    return unsupported(a.is_packed() ? "A" : "D", " holds packed weights, which can only be B");
  if (b.is_packed()) GEMM_TRY(validate_packed(problem));
  if (!b.is_packed() && !can_multiply(a.type, b.type))
    return unsupported("A is ", a.type, " and B is ", b.type, ": they cannot be multiplied");
  const Type accumulator = format(a.type).accumulator;
  if (!can_store(accumulator, d.type))
    return unsupported("D is ", d.type, ", which cannot take the ", accumulator, " sums of ", a.type, " operands");
  if (options.tf32 && a.type != Type::f32) return invalid("tf32 is for f32 operands, but A is ", a.type);
  if (options.split_precision && a.type != Type::f32 && a.type != Type::c32)
    return invalid("split_precision is for f32 and c32 operands, but A is ", a.type);
  if (options.split_precision && options.tf32) return invalid("tf32 and split_precision exclude each other");
  if (options.fast_accumulation && !is_fp8(a.type))
    return invalid("fast_accumulation is for fp8 operands, but A is ", a.type);
  if (!is_known(options.popcount)) return invalid("popcount is neither of_and nor of_xor");
  if (options.popcount == Popcount::of_xor && a.type != Type::b1)
    return invalid("popcount is for b1 operands, but A is ", a.type);
  return {};
}

constexpr Status validate_scalar(std::string_view label, const Scalar& scalar, Type output) {
  const Type value = value_type(output);
  if (scalar.is_pointer())
    return scalar.pointee == value
               ? Status{}
               : invalid(label, " points to ", scalar.pointee, ", but ", output, " output needs ", value);
  if (!is_complex(value) && scalar.value.imag != 0) return invalid(label, " is complex, but D is ", output);
  const double real = scalar.value.real;
  if (value == Type::s32 && !(real >= INT32_MIN && real <= INT32_MAX && real == static_cast<std::int32_t>(real)))
    return invalid(label, " must be a 32-bit integer, because s32 output is exact");
  return {};
}

// Of a tensor that the epilogue reads or writes beside D.
constexpr Status validate_beside(std::string_view label, Type type, Type output) {
  const Type value = value_type(output);
  if (value == Type::f32 ? can_store(value, type) : type == value) return {};
  return invalid(label, " is ", type, ", but ", output, " output needs ",
                 value == Type::f32 ? "f16, bf16 or f32" : name(value));
}

constexpr Status validate_epilogue(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  const auto& [c, bias] = std::pair<const AnyView&, const AnyView&>(options.c, options.bias);
  const Type value = value_type(d.type);
  GEMM_TRY(validate_scalar("alpha", options.alpha, d.type));
  GEMM_TRY(validate_scalar("beta", options.beta, d.type));
  const auto like_d = [&](std::string_view label, const AnyView& view) {
    if (view.type != d.type) return invalid(label, " is ", view.type, ", but D is ", d.type);
    if (view.rows == d.rows && view.columns == d.columns) return Status{};
    return invalid(label, " is ", extents(view), ", but D is ", extents(d));
  };
  if (!options.beta.is_known_zero()) {
    if (!c.given()) return invalid("beta is not 0, but there is no C");
    GEMM_TRY(like_d("C", c));
  }
  if (options.residual.given()) GEMM_TRY(like_d("residual", options.residual));
  const auto spans = [](const AnyView& view, Index rows, Index columns) {
    return (view.rows == rows && view.columns == columns) || (view.rows == 1 && view.columns == 1);
  };
  if (bias.given()) {
    if (!spans(bias, 1, b.columns) && !spans(bias, d.rows, 1))
      return invalid("bias is ", extents(bias), ": it must be 1 x ", b.columns, " or ", d.rows, " x 1");
    GEMM_TRY(validate_beside("bias", bias.type, d.type));
  }
  const auto validate_scale = [&](std::string_view label, const AnyView& scale, Index rows, Index columns) {
    if (!scale.given()) return Status{};
    if (value != Type::f32) return unsupported(label, " cannot be used with ", d.type, " output");
    if (scale.type != Type::f32) return invalid(label, " is ", scale.type, ": it must be f32");
    if (spans(scale, rows, columns)) return Status{};
    return invalid(label, " is ", extents(scale), ": it must be ", rows, " x ", columns, " or 1 x 1");
  };
  GEMM_TRY(validate_scale("row_scale", options.row_scale, d.rows, 1));
  GEMM_TRY(validate_scale("column_scale", options.column_scale, 1, b.columns));
  if (options.interleaved_gates && !is_gated(options.activation))
    return invalid("interleaved_gates is for a gated activation, but the activation is ", options.activation);
  if (!can_activate(options.activation, value))
    return unsupported("the activation ", options.activation, " cannot be used with ", d.type, " output");
  return {};
}

constexpr Status validate_training(const Problem& problem) {
  const auto& [a, b, d, options] = problem;
  const Type value = value_type(d.type);
  const auto require = [&](std::string_view label, const AnyView& view, Index rows, Index columns) {
    if (!view.given()) return Status{};
    if (value != Type::f32 && value != Type::f64) return unsupported(label, " cannot be used with ", d.type, " output");
    GEMM_TRY(validate_beside(label, view.type, d.type));
    if (view.rows == rows && view.columns == columns) return Status{};
    return invalid(label, " is ", extents(view), ": it must be ", rows, " x ", columns,
                   label == "sums" ? text(" or 1 x ", d.columns) : "");
  };
  GEMM_TRY(require("pre_activation", options.pre_activation, a.rows, b.columns));
  GEMM_TRY(require("gradient_at", options.gradient_at, d.rows, d.columns));
  GEMM_TRY(problem.sums_columns() ? require("sums", options.sums, 1, d.columns)
                                  : require("sums", options.sums, d.rows, 1));
  GEMM_TRY(require("amax", options.amax, 1, 1));
  if (d.is_pointer_array())
    return unsupported("D cannot be a pointer array in a product with the options for training");
  if (options.interleaved_gates && (options.pre_activation.given() || options.gradient_at.given()))
    return unsupported("interleaved_gates cannot be used with pre_activation or gradient_at");
  if (options.gradient_at.given() && options.activation == Activation::none)
    return invalid("gradient_at is given, but there is no activation to take the derivative of");
  return {};
}

constexpr Status validate_tuning(const Options& options) {
  if (options.split_k < 0 || options.split_k > max_split_k)
    return invalid("split_k is ", options.split_k, ": it cannot be negative or over the limit of ", max_split_k);
  if (!is_known(options.reduction)) return invalid("the reduction is not one of gemm::Reduction");
  if (options.reduction == Reduction::stream_k && options.split_k != 0)
    return invalid("split_k is ", options.split_k, ", but stream_k makes its own cuts: leave it 0");
  if (options.batch_invariant && (options.reduction == Reduction::stream_k || options.reduction == Reduction::cluster))
    return invalid("the order of a ", options.reduction, " reduction depends on M, so it cannot be batch_invariant");
  if (options.max_sms < 0) return invalid("max_sms is ", options.max_sms, ": it cannot be negative");
  return {};
}

// Calls `check(label, view)` for each view that the problem reads, until one fails.
constexpr Status for_each_input(const Problem& problem, auto check) {
  const Options& options = problem.options;
  if (problem.reads_operands()) {
    GEMM_TRY(check("A", problem.a));
    GEMM_TRY(check("B", problem.b));
    if (options.a_block_scales.given()) GEMM_TRY(check("a_block_scales", options.a_block_scales));
    if (options.b_block_scales.given()) GEMM_TRY(check("b_block_scales", options.b_block_scales));
  }
  if (!options.beta.is_known_zero()) GEMM_TRY(check("C", options.c));
  if (options.residual.given()) GEMM_TRY(check("residual", options.residual));
  if (options.gradient_at.given()) GEMM_TRY(check("gradient_at", options.gradient_at));
  if (options.ends.given()) GEMM_TRY(check("ends", options.ends));
  if (options.gather.given()) GEMM_TRY(check("gather", options.gather));
  if (options.epilogue != nullptr)
    for (const Argument& argument : options.epilogue->arguments)
      if (argument.tensor.given()) GEMM_TRY(check(argument.name, argument.tensor));
  if (options.bias.given()) GEMM_TRY(check("bias", options.bias));
  if (options.row_scale.given()) GEMM_TRY(check("row_scale", options.row_scale));
  return options.column_scale.given() ? check("column_scale", options.column_scale) : Status{};
}

// The same for the views that it writes besides D.
constexpr Status for_each_extra_output(const Problem& problem, auto check) {
  const Options& options = problem.options;
  if (options.pre_activation.given()) GEMM_TRY(check("pre_activation", options.pre_activation));
  if (problem.quantizes()) GEMM_TRY(check("d_block_scales", options.d_block_scales));
  if (options.sums.given()) GEMM_TRY(check("sums", options.sums));
  return options.amax.given() ? check("amax", options.amax) : Status{};
}

constexpr Status validate_extra_outputs(const Problem& problem) {
  return for_each_extra_output(problem, [&](std::string_view label, const AnyMutableView& view) {
    GEMM_TRY(validate_geometry(label, view, view.type, Access::write));
    const Index batches = &view == &problem.options.amax ? 1 : problem.d.batches;
    if (view.batches != batches) return invalid(label, " has ", view.batches, " batches: it needs ", batches);
    if (view.conjugate || view.interleave != 1)
      return unsupported(label, " cannot be a conjugated or interleaved view");
    if (view.is_pointer_array()) return unsupported(label, " cannot be a pointer array");
    if (!batches_overlap(view)) return Status{};
    return invalid(label, "'s batches overlap each other: its batch stride is ", view.batch_stride);
  });
}

// `view` is one of the problem's own, since its address says which.
constexpr Status validate_input(const Problem& problem, std::string_view label, const AnyView& view) {
  const Options& options = problem.options;
  const bool is_operand = &view == &problem.a || &view == &problem.b;
  const bool is_added = &view == &options.c || &view == &options.residual;
  GEMM_TRY(validate_geometry(label, view, view.type, Access::read));
  if (!is_operand && view.is_packed()) return unsupported(label, " holds packed weights, which can only be B");
  if (!is_operand && (view.conjugate || view.interleave != 1))
    return unsupported(label, " cannot be a conjugated or interleaved view");
  if (view.is_pointer_array() && !is_operand && !is_added) return unsupported(label, " cannot be a pointer array");
  if (view.is_pointer_array() && (options.groups != Groups::none || problem.trains()))
    return unsupported(label, " cannot be a pointer array in a product with groups or the options for training");
  if (view.batches == 1) return {};
  if (options.groups != Groups::none) return validate_batches_in_groups(problem, label, view);
  if (view.batches == problem.d.batches) return {};
  return invalid(label, " has ", view.batches, " batches and D has ", problem.d.batches,
                 ": an input needs as many as D, or one");
}

// Everything that does not depend on where the pointers point.
constexpr Status validate(const Problem& problem) {
  GEMM_TRY(validate_shapes(problem));
  GEMM_TRY(validate_types(problem));
  GEMM_TRY(validate_epilogue(problem));
  if (problem.options.epilogue != nullptr) GEMM_TRY(validate_text(*problem.options.epilogue, problem.d));
  if (problem.options.epilogue != nullptr && problem.quantizes())
    return unsupported("d_block_scales cannot be used with your own epilogue");
  GEMM_TRY(validate_tuning(problem.options));
  GEMM_TRY(validate_groups(problem));
  GEMM_TRY(validate_block_scales(problem));
  if (problem.trains()) GEMM_TRY(validate_training(problem));
  GEMM_TRY(validate_extra_outputs(problem));
  return for_each_input(
      problem, [&](std::string_view label, const AnyView& view) { return validate_input(problem, label, view); });
}

} // namespace gemm::detail
