// Checks on where a call's pointers point. Constant evaluation cannot make them, and has its own.
#pragma once

#include "validate.hpp"

namespace gemm::detail {

inline std::uint64_t address_of(const AnyView& view) { return std::bit_cast<std::uint64_t>(view.pointer); }

// The alignment in bits, up to 128, that the start of every line has. The host cannot see a pointer array's entries, so
// they count as aligned, and the kernels check them.
inline int alignment_bits(const AnyView& view) {
  const bool listed = view.is_pointer_array();
  const Index element_offsets =
      view.first_element | (view.lines() > 1 ? view.pitch : 0) | (view.batches > 1 && !listed ? view.batch_stride : 0);
  const std::uint64_t start = listed ? view.past_pointers * bytes(view.type) : address_of(view);
  return power_of_two_factor(start * 8 | static_cast<std::uint64_t>(element_offsets * bits(view.type)), 128);
}

// Whether two valid views that are not empty share memory. Of a pointer array, the host knows only where
// its 8-byte pointers lie, which two views may share.
inline bool may_overlap(const AnyView& first, const AnyView& second) {
  if (first.is_packed())
    return may_overlap(AnyView(Type::u8, first.data(), 1, PackedLayout(first.packing).matrix_bytes)
                           .batched(first.batches, first.batch_stride),
                       second);
  if (second.is_packed()) return may_overlap(second, first);
  if (first.is_pointer_array())
    return !second.is_pointer_array() &&
           may_overlap(AnyView(Type::f64, first.data(), 1, 1).batched(first.batches, first.batch_stride), second);
  if (second.is_pointer_array()) return may_overlap(second, first);
  const auto end_in_bytes = [](const AnyView& view) {
    return ceil_div((view.first_element + span(view)) * bits(view.type), 8);
  };
  const auto distance = static_cast<Index>(address_of(second) - address_of(first));
  if (distance >= end_in_bytes(first) || distance <= -end_in_bytes(second)) return false;
  const int first_bits = bits(first.type);
  const int second_bits = bits(second.type);
  return may_overlap(first, first_bits, second, second_bits,
                     distance * 8 + Index{second.first_element} * second_bits -
                         Index{first.first_element} * first_bits);
}

inline Status validate_pointer(std::string_view label, std::uint64_t address, Type type) {
  if (address == 0) return invalid(label, " is a null pointer");
  if (address % bytes(type) == 0) return {};
  return invalid(label, "'s pointer is not aligned to its ", bytes(type), "-byte elements");
}

inline Status validate_location(std::string_view label, const AnyView& view, Memory memory) {
  if (view.memory != Memory::unknown && view.memory != memory)
    return invalid(label, memory == Memory::device ? " is in host memory: copy it to a DeviceMatrix"
                                                   : " is in device memory: copy it to a HostMatrix");
  if (view.memory != Memory::unknown && address_of(view) == 0)
    return invalid(label, " is a null pointer: its matrix holds no memory, and its status() says why");
  return validate_pointer(label, address_of(view), view.is_pointer_array() ? Type::f64 : view.type); // 8 bytes
}

// Calls `check(label, view)` for each input, and for alpha and beta if they lie in memory.
inline Status for_each_address_read(const Problem& problem, auto check) {
  const Options& options = problem.options;
  for (const Scalar* scalar : {&options.alpha, &options.beta})
    if (scalar->is_pointer())
      GEMM_TRY(check(scalar == &options.alpha ? "alpha" : "beta",
                     AnyView(scalar->pointee, std::bit_cast<const void*>(scalar->pointer), 1, 1)));
  return for_each_input(problem, check);
}

// For a valid problem, whose operands must be in `memory`. Of an empty D, only the sums and amax are written.
inline Status validate_addresses(const Problem& problem, Memory memory) {
  const Options& options = problem.options;
  const AnyView d = problem.d;
  if (!d.empty()) {
    GEMM_TRY(validate_location("D", d, memory));
    GEMM_TRY(for_each_address_read(problem, [&](std::string_view label, const AnyView& view) {
      GEMM_TRY(validate_location(label, view, memory));
      const bool may_be_d = &view == &options.c || &view == &options.residual;
      if (!(may_be_d && same_elements(view, d)) && may_overlap(view, d))
        return invalid("D overlaps ", label, may_be_d ? " without being the same view" : "");
      return Status{};
    }));
  }
  return for_each_extra_output(problem, [&](std::string_view label, const AnyView& output) {
    if (output.empty()) return Status{};
    GEMM_TRY(validate_location(label, output, memory));
    const auto apart = [&](std::string_view other, const AnyView& view) {
      if (other == label || view.empty() || !may_overlap(output, view)) return Status{};
      return invalid(label, " overlaps ", other);
    };
    GEMM_TRY(apart("D", d));
    GEMM_TRY(for_each_extra_output(problem, apart));
    return d.empty() ? Status{} : for_each_address_read(problem, apart);
  });
}

} // namespace gemm::detail
