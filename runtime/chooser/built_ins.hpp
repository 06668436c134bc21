// The table of built-in kernels.
#pragma once

#include "../direct.hpp"
#include "../launch.hpp"
#include "cost_model.hpp"

#include <vector>

namespace gemm::detail {

struct BuiltInKernel {
  std::string name;
  Config config;
  KernelSet set;
  KernelFigures figures{set.build};
  // Of A and B: whether it reads them MN-major, and K-major
  bool reads[2][2] = {{set.variants.reads(Side::a, false), set.variants.reads(Side::a, true)},
                      {set.variants.reads(Side::b, false), set.variants.reads(Side::b, true)}};
  int alignment_bits = set.build.plan.math == Math::simt ? 0 : 8 * alignment_bytes(set.build.plan.a); // that it needs
  Patch patch{}; // of a direct kernel, whose `config` and `set` only stand in for it

  [[nodiscard]] bool is_direct() const { return patch.m > 0; }
};

// The kernels for a GPU of this architecture.
const std::vector<BuiltInKernel>& built_in_table(Arch gpu);

// Null if none of them has that name.
const BuiltInKernel* find_built_in(std::string_view name, Arch gpu);

} // namespace gemm::detail
