// Which kernel multiplies packed weights as they are, if any should.
#pragma once

#include "../launch.hpp"

#include <vector>

namespace gemm::detail {

struct PackedKernel {
  std::string name;
  Config config;
  KernelSet set;
};

struct PackedDecision {
  const PackedKernel* kernel = nullptr; // none: the weights are expanded for a 16-bit kernel
  bool is_outclassed = false;           // matmul would not consider it
  Strategy strategy{};
  Tiling tiling{};
  double estimated_us = 0;
};

// Whether Options::kernel names one of those kernels.
bool is_packed_kernel(std::string_view name);

// Appends `all` the ways in which the options let the product run, or else those that may be the fastest. `shape` is
// that of its aligned form. If a named kernel cannot run, the result says why.
Status list_packed_decisions(const Problem& problem, const Shape& shape, const Gpu& gpu, bool all,
                             std::vector<PackedDecision>& decisions);

} // namespace gemm::detail
