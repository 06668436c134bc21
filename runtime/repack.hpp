// Copying an operand into the alignment, order and type that a kernel needs.
#pragma once

#include "context.hpp"

namespace gemm::detail {

// How A or B reaches the kernel.
struct Repacking {
  bool needed = false;
  bool k_major = true; // as the kernel reads it, like the type
  Type type = Type::automatic;

  // Of the copy of `outer` rows of A or columns of B. Lines start on 128 bytes, which TMA reads fastest.
  [[nodiscard]] constexpr Index pitch_bytes(Index outer, Index k) const {
    const Index line_bytes = ceil_div((k_major ? k : outer) * bits(type), 8);
    return round_up(line_bytes, line_bytes > 128 ? 128 : 32);
  }
  // An operand whose lines overlap can have a copy too large to count. No memory holds that, so it is cut off.
  [[nodiscard]] constexpr Index bytes(Index outer, Index k, Index batches) const {
    if (!needed) return 0;
    constexpr double most = 0x1p52;
    const Index lines = (k_major ? outer : k) * batches;
    return round_up(
        static_cast<Index>(min(static_cast<double>(pitch_bytes(outer, k)) * static_cast<double>(lines), most)), 256);
  }
};

// The view of the copy at `memory` of `source`, whose columns are K.
AnyView copy_view(const AnyView& source, const Repacking& how, char* memory);

Status repack(const Context& context, const Options& options, const AnyView& source, const AnyView& copy);

} // namespace gemm::detail
