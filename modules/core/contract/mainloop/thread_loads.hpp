// The Arguments of the mainloops whose threads load the operands themselves, by cp.async or through registers.
#pragma once

#include "../launch.hpp"
#include "variants.hpp"

namespace gemm::detail {

struct Input {
  Matrices matrices;
  Index pitch_bytes;
  int extent; // M or N
  bool conjugate;
  bool k_major;

  Input(const AnyView& view, Index outer, bool is_k_major)
      : matrices(view), pitch_bytes(detail::pitch_bytes(view)), extent(static_cast<int>(outer)),
        conjugate(view.conjugate), k_major(is_k_major) {}

  // For a copy of no bytes, whose address must still be aligned.
  [[nodiscard]] constexpr const char* somewhere() const {
    return matrices[0] - std::bit_cast<std::uintptr_t>(matrices[0]) % 16;
  }
};

// Which of A's rows each row of the product takes.
struct GatheredRows {
  const std::int32_t* indices; // null if they are not gathered
  int count;                   // of A's rows

  constexpr explicit GatheredRows(const Launch& launch) : indices(launch.gather), count(launch.shape.gathered_from) {}

  // -1 for a row of zeros.
  [[nodiscard]] constexpr int operator[](int row) const {
    const int index = indices[row];
    return static_cast<unsigned>(index) < static_cast<unsigned>(count) ? index : -1;
  }
};

struct ThreadLoads {
  Input a;
  Input b;
  GatheredRows rows;
  int k;
  int variant;

  static constexpr bool serves(const Plan& plan) { return plan.loader != Loader::tma; }

  explicit ThreadLoads(const Launch& launch)
      : a(launch.a, launch.shape.m, launch.shape.a_k_major), b(launch.b, launch.shape.n, launch.shape.b_k_major),
        rows(launch), k(static_cast<int>(launch.shape.k)), variant(launch.variant) {}

  [[nodiscard]] constexpr const Input& input(Side side) const { return side == Side::a ? a : b; }
};

} // namespace gemm::detail
