// The kernels of one Config, as the host knows them.
#pragma once

#include "../modules/core/contract/parts.hpp"

namespace gemm::detail {

struct KernelSet {
  Build build;
  KernelCode code;
  Kernels kernels{build};
  Variants variants{build.plan, build.flexible};
};

} // namespace gemm::detail
