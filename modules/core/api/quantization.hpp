// The arguments of quantize, and the checks on them.
#pragma once

#include "addresses.hpp"

namespace gemm::detail {

struct Quantization {
  AnyView x;
  AnyMutableView values;
  AnyMutableView scales;

  // The scales' extents say how large a block is. A side of one element counts as a block.
  [[nodiscard]] constexpr bool tall() const { return scales.rows == scale_blocks(x.rows); }
  [[nodiscard]] constexpr bool wide() const { return scales.columns == scale_blocks(x.columns); }

  [[nodiscard]] constexpr Quantization transposed() const {
    return {x.transposed(), values.transposed(), scales.transposed()};
  }

  // Calls `check(label, view, access)` for each view, until one fails.
  constexpr Status for_each_view(auto check) const {
    GEMM_TRY(check("x", x, Access::read));
    GEMM_TRY(check("values", values, Access::write));
    return check("scales", scales, Access::write);
  }
};

constexpr Status validate(const Quantization& call) {
  const AnyView& x = call.x;
  GEMM_TRY(call.for_each_view([&](std::string_view label, const AnyView& view, Access access) {
    GEMM_TRY(validate_geometry(label, view, view.type, access));
    if (view.interleave != 1 || view.is_pointer_array())
      return unsupported(label, " cannot be an interleaved view or a pointer array");
    if (view.batches != x.batches) return invalid(label, " has ", view.batches, " batches, but x has ", x.batches);
    if (access == Access::read || !batches_overlap(view)) return Status{};
    return invalid("the batches of ", label, " overlap each other: its batch stride is ", view.batch_stride);
  }));
  if (x.type != Type::f16 && x.type != Type::bf16 && x.type != Type::f32)
    return unsupported("x is ", x.type, ", but only f16, bf16 and f32 can be quantised");
  if (call.values.type != Type::e4m3) return unsupported("values is ", call.values.type, ": it must be e4m3");
  if (call.values.rows != x.rows || call.values.columns != x.columns)
    return invalid("values is ", extents(call.values), ", but x is ", extents(x));
  GEMM_TRY(validate_scales("scales", call.scales, {x.rows, true, true}, {x.columns, true, true}));
  if (call.tall() || call.wide()) return {};
  return invalid("scales is ", extents(x), ", like x: a block must be 1 x 128, 128 x 1 or 128 x 128");
}

// For a valid call that is not empty.
inline Status validate_addresses(const Quantization& call, Memory memory) {
  return call.for_each_view([&](std::string_view label, const AnyView& view, Access /*access*/) {
    GEMM_TRY(validate_location(label, view, memory));
    return call.for_each_view([&](std::string_view other, const AnyView& output, Access access) {
      const bool clash =
          access == Access::write && other != label && output.data() != nullptr && may_overlap(view, output);
      return clash ? invalid(other, " overlaps ", label) : Status{};
    });
  });
}

} // namespace gemm::detail
