// The launch path that run and matmul share: from a problem and a kernel to Params, and onto the GPU.
#pragma once

#include "../modules/core/contract/kernel.hpp"
#include "context.hpp"
#include "tiling.hpp"

#include <nvtx3/nvToolsExt.h>

namespace gemm::detail {

// A call as a profiler's timeline shows it.
struct NvtxRange {
  explicit NvtxRange(const char* label) { nvtxRangePushA(label); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxRangePop(); }
};

// The checks on arguments for a GPU that need no pointer to be real.
Status validate_for_gpu(const Problem& problem);

// All checks on the arguments, then the GPU.
Status begin_call(const Problem& problem, const Context*& context);

Shape shape_of(const Problem& problem);
Shape shape_of(const Problem& problem, const BuiltInEpilogue& epilogue);

// The error for a Tiling that has an obstacle.
Status explain(const Tiling& tiling, const Plan& plan, const Shape& shape);

struct Launch {
  const Plan& plan; // its cluster is not used
  const KernelCode& code;
  const void* functor;
  Strategy strategy{};
  bool swapped = false;
};

// For a valid problem whose operands suit the kernel. `scratch` holds the Tiling's workspace.
Status launch(const Context& context, const Launch& how, const Problem& problem, char* scratch);

} // namespace gemm::detail
