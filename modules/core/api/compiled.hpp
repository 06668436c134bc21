// What compiling a Config's kernels at run time gave.
#pragma once

#include "status.hpp"

#include <vector>

namespace gemm {

struct CompiledKernel {
  std::string name{}; // its parts, such as "SplitK, TmaLoads, GeneralEpilogue"
  int spilled_bytes = 0;
  bool from_cache = false; // it was on the disk
};

struct Compiled {
  Status status{};
  std::vector<CompiledKernel> kernels{};
};

} // namespace gemm
