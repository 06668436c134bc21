// A unit's share of the built-in kernels.
#pragma once

#include "../../runtime/chooser/kernel_list.hpp"
#include "../instantiate.cuh"

namespace gemm::detail {

template <Arch arch, int index> void collect_from(KernelCode* table) {
  if constexpr (index < built_ins<arch>.count) {
    table[index] = instantiate<built_ins<arch>.configs[index], Identity, true>();
    collect_from<arch, index + built_ins<arch>.units>(table);
  }
}

template <Arch arch, int unit> void BuiltInUnit<arch, unit>::collect(KernelCode* table) {
  collect_from<arch, unit>(table);
}

} // namespace gemm::detail
