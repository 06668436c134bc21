// The seam between host code, which Clang compiles, and kernel units, which nvcc does.
#pragma once

#include "../api/config.hpp"
#include "../api/functor.hpp"

namespace gemm::detail {

inline constexpr int max_kernels = 12; // of one Config

// Host addresses of __global__ functions.
struct KernelCode {
  const void* multiply[max_kernels] = {};    // in the order of Kernels; each takes its three parts and the functor
  const void* reduce = nullptr;              // sums parallel slices, or none at all, and applies the epilogue
  const void* reduce_for_training = nullptr; // the same with the options for training, which it can serve in any form
  bool has_functor = false;
};

// A kernel unit defines code(). The name is what the linker prints when no unit does.
template <Config config, class Functor = Identity, class Advice = EpilogueAdvice<Functor>>
struct Compile_this_Config_with_gemm_add_kernels_in_CMake {
  static KernelCode code();
};

} // namespace gemm::detail
