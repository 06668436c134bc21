// The seam between host code, which Clang compiles, and kernel units, which nvcc does.
#pragma once

#include "../api/check.hpp"
#include "epilogue.hpp"

namespace gemm::detail {

// Host addresses of __global__ functions. Both take (Params, Functor).
struct KernelCode {
  const void* multiply = nullptr;
  const void* reduce = nullptr; // sums parallel slices, or none at all, and applies the epilogue
  bool flexible = false;        // see Variants
  bool has_functor = false;
};

// A kernel unit defines code(). The name is what the linker prints when no unit does.
template <Config config, class Functor = Identity, class Advice = EpilogueAdvice<Functor>>
struct Compile_this_Config_with_gemm_add_kernels_in_CMake {
  static KernelCode code();
};

} // namespace gemm::detail
