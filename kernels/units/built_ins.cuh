// A unit's share of the built-in kernels.
#pragma once

#include "../../runtime/chooser/built_in_list.hpp"
#include "../instantiate.cuh"

namespace gemm::detail {

template <int index> void collect_from(KernelCode* table) {
  if constexpr (index < built_ins.count) {
    table[index] = instantiate<built_ins.configs[index], Identity, true>();
    collect_from<index + built_in_units>(table);
  }
}

template <int unit> void BuiltInUnit<unit>::collect(KernelCode* table) { collect_from<unit>(table); }

} // namespace gemm::detail
