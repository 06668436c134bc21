// The Hopper kernels that matmul chooses from for packed weights. Each serves f16 and bf16, and every type of weight.
#pragma once

#include "../../modules/core/contract/kernel.hpp"

namespace gemm::detail {

// Its stages have room for the widest codes.
constexpr Config packed_kernel(int m, Groups groups = Groups::none) {
  return {.arch = Arch::sm90,
          .a = {Type::f16},
          .d = {Type::f32},
          .tile = {m, 128},
          .groups = groups,
          .weights = WeightType::int8};
}

inline constexpr Config packed_kernels[] = {packed_kernel(16),
                                            packed_kernel(32),
                                            packed_kernel(64),
                                            packed_kernel(128),
                                            packed_kernel(256),
                                            packed_kernel(16, Groups::along_m),
                                            packed_kernel(32, Groups::along_m),
                                            packed_kernel(64, Groups::along_m),
                                            packed_kernel(128, Groups::along_m)};
inline constexpr int packed_kernel_count = sizeof packed_kernels / sizeof(Config);
inline constexpr int packed_units = 2; // which compile side by side; units.cmake has the same number

// A unit defines collect(), which fills in its entries of a table with one for each of those kernels.
template <int unit> struct PackedUnit {
  static void collect(KernelCode* table);
};

} // namespace gemm::detail
