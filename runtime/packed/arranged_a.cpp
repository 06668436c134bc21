#include "arranged_a.hpp"

#include "../repack.hpp"
#include "../shape_of.hpp"
#include "passes.hpp"

namespace gemm::detail {

ArrangedA::ArrangedA(const Problem& problem, bool expanded) : whole_(problem) {
  if (!problem.reads_operands()) return;
  gathers_ = !expanded && problem.options.gather.given();
  const bool is_unreachable = !expanded && (problem.a.order != Order::row_major || !suits_tensor_map(problem.a));
  if (gathers_ || is_unreachable || problem.b.packing.permuted != 0)
    bytes_ = round_up(2 * view(nullptr).capacity(), 256);
}

Problem ArrangedA::product(char* scratch) const {
  Problem problem = whole_;
  if (bytes_ > 0) problem.a = view(scratch);
  if (gathers_) problem.options.gather = {};
  return problem;
}

Status ArrangedA::copy(const Context& context, char* scratch) const {
  if (bytes_ == 0) return {};
  const AnyView& a = whole_.a;
  const AnyView to = view(scratch);
  const PackedLayout layout(whole_.b.packing);
  const auto* packed = static_cast<const std::int32_t*>(whole_.b.data());
  const ArrangeArguments arguments{
      .from = Matrices(a),
      .row_stride = a.order == Order::row_major ? a.pitch : 1,
      .column_stride = a.order == Order::row_major ? 1 : a.pitch,
      .source_rows = static_cast<int>(a.rows),
      .rows = gathers_ ? static_cast<const std::int32_t*>(whole_.options.gather.data()) : nullptr,
      .columns = whole_.b.packing.permuted != 0 ? packed + layout.order_offset / 4 : nullptr,
      .m = static_cast<int>(to.rows),
      .k = layout.k,
      .batches = static_cast<int>(to.batches),
      .to = scratch,
      .to_pitch_bytes = 2 * to.pitch};
  return launch_pass(context, whole_.options, WeightPass::arrange, to.capacity() / 8, {&arguments});
}

AnyView ArrangedA::view(char* scratch) const {
  AnyView a = whole_.a;
  if (gathers_) a.rows = whole_.m();
  return copy_view(a, {.needed = true, .type = a.type}, scratch);
}

} // namespace gemm::detail
