// The Arguments of the mainloops whose threads load the operands themselves, by cp.async or through registers.
#pragma once

#include "../launch.hpp"
#include "variants.hpp"

namespace gemm::detail {

struct Input {
  const char* data;
  Index pitch_bytes;
  Index batch_stride_bytes;
  int extent; // M or N
  bool conjugate;
  bool k_major;

  Input(const AnyView& view, Index outer, bool is_k_major)
      : data(static_cast<const char*>(view.data())), pitch_bytes(detail::pitch_bytes(view)),
        batch_stride_bytes(detail::batch_stride_bytes(view)), extent(static_cast<int>(outer)),
        conjugate(view.conjugate), k_major(is_k_major) {}
};

struct ThreadLoads {
  Input a;
  Input b;
  int k;
  int variant;

  static constexpr bool serves(const Plan& plan) { return plan.loader != Loader::tma; }

  explicit ThreadLoads(const Launch& launch)
      : a(launch.a, launch.shape.m, launch.shape.a_k_major), b(launch.b, launch.shape.n, launch.shape.b_k_major),
        k(static_cast<int>(launch.shape.k)), variant(launch.variant) {}

  [[nodiscard]] constexpr const Input& input(Side side) const { return side == Side::a ? a : b; }
};

} // namespace gemm::detail
