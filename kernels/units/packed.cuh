// A unit's share of the built-in kernels for packed weights. They never need the reducing kernel.
#pragma once

#include "../../runtime/packed/kernel_list.hpp"
#include "../instantiate.cuh"

namespace gemm::detail {

template <int index> void collect_packed_from(KernelCode* table) {
  if constexpr (index < packed_kernel_count) {
    static_assert(check(packed_kernels[index]).ok());
    collect_kernels<Policy<packed_kernels[index], Identity, true>>(table[index]);
    collect_packed_from<index + packed_units>(table);
  }
}

template <int unit> void PackedUnit<unit>::collect(KernelCode* table) { collect_packed_from<unit>(table); }

} // namespace gemm::detail
