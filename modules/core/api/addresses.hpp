// Checks on where a call's pointers point. Constant evaluation cannot make them, and has its own.
#pragma once

#include "validate.hpp"

#include <numeric>

namespace gemm::detail {

inline std::uint64_t address_of(const AnyView& view) { return std::bit_cast<std::uint64_t>(view.pointer); }

// The alignment in bits, up to 128, that the start of every line has.
inline int alignment_bits(const AnyView& view) {
  const Index element_offsets =
      view.first_element | (view.lines() > 1 ? view.pitch : 0) | (view.batches > 1 ? view.batch_stride : 0);
  return power_of_two_factor(address_of(view) * 8 | static_cast<std::uint64_t>(element_offsets * bits(view.type)), 128);
}

inline Index line_end(const AnyView& view) { return view.first_element + view.line_length() * view.interleave; }

// From a view's first byte to its last.
inline Index span_bytes(const AnyView& view) {
  return ceil_div((view.capacity() - view.pitch + line_end(view)) * bits(view.type), 8);
}

// The bytes that a view touches, as a run repeated with a period: at three scales.
struct Footprint {
  Index width[3] = {};  // of one batch, of one line, of that line in every batch
  Index period[3] = {}; // 0 if the run does not repeat

  explicit Footprint(const AnyView& view) {
    const int size = bits(view.type);
    width[0] = span_bytes(view.batched(1, 0));
    width[1] = ceil_div(line_end(view) * size, 8);
    width[2] = ceil_div(((view.batches - 1) * view.batch_stride + line_end(view)) * size, 8);
    const auto in_bytes = [&](Index stride) { return stride * size % 8 == 0 ? stride * size / 8 : 1; };
    period[0] = view.batches > 1 ? in_bytes(view.batch_stride) : 0;
    period[2] = view.lines() > 1 ? in_bytes(view.pitch) : 0;
    period[1] = std::gcd(period[0], period[2]);
  }
};

// False only if the views share no byte. Blocks that lie side by side in one buffer do not overlap.
inline bool may_overlap(const AnyView& first, const AnyView& second) {
  const auto distance = static_cast<Index>(address_of(second) - address_of(first));
  if (span_bytes(first) <= distance || distance <= -span_bytes(second)) return false;
  const Footprint a(first);
  const Footprint b(second);
  for (const int scale : {0, 1, 2}) {
    const Index period = std::gcd(a.period[scale], b.period[scale]);
    if (period == 0) continue;
    const Index gap = (distance % period + period) % period;
    if (gap >= a.width[scale] && gap + b.width[scale] <= period) return false;
  }
  return true;
}

inline bool same_elements(const AnyView& a, const AnyView& b) {
  return a.data() == b.data() && a.batches == b.batches && (a.batches == 1 || a.batch_stride == b.batch_stride) &&
         (a.rows == 1 || a.offset(1, 0) == b.offset(1, 0)) && (a.columns == 1 || a.offset(0, 1) == b.offset(0, 1));
}

inline Status validate_pointer(std::string_view label, std::uint64_t address, Type type) {
  if (address == 0) return invalid(label, " is a null pointer");
  if (address % bytes(type) == 0) return {};
  return invalid(label, "'s pointer is not aligned to its ", bytes(type), "-byte elements");
}

// For a valid problem with something to write, whose operands must be in `memory`.
inline Status validate_addresses(const Problem& problem, Memory memory) {
  const Options& options = problem.options;
  const AnyView d = problem.d;
  const auto locate = [&](std::string_view label, const AnyView& view) {
    if (view.memory != Memory::unknown && view.memory != memory)
      return invalid(label, memory == Memory::device ? " is in host memory: copy it to a DeviceMatrix"
                                                     : " is in device memory: copy it to a HostMatrix");
    if (view.memory != Memory::unknown && address_of(view) == 0)
      return invalid(label, " is a null pointer: its matrix holds no memory, and its status() says why");
    return validate_pointer(label, address_of(view), view.type);
  };
  const auto validate_input = [&](std::string_view label, const AnyView& view) {
    GEMM_TRY(locate(label, view));
    const bool is_c = &view == &options.c;
    if (may_overlap(view, d) && !(is_c && same_elements(view, d)))
      return invalid("D overlaps ", label, is_c ? " without being the same view" : "");
    return Status{};
  };
  GEMM_TRY(locate("D", d));
  for (const Scalar* scalar : {&options.alpha, &options.beta})
    if (scalar->is_pointer())
      GEMM_TRY(validate_input(scalar == &options.alpha ? "alpha" : "beta",
                              AnyView(scalar->pointee, std::bit_cast<const void*>(scalar->pointer), 1, 1)));
  return for_each_input(problem, validate_input);
}

} // namespace gemm::detail
