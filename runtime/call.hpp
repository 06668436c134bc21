// How every call that multiplies begins.
#pragma once

#include "../modules/core/api/addresses.hpp"
#include "../modules/core/contract/tiling.hpp"
#include "context.hpp"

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
inline Status validate_for_gpu(const Problem& problem) {
  GEMM_TRY(validate(problem));
  const AnyMutableView& d = problem.d;
  if (problem.a.interleave != 1 || problem.b.interleave != 1 || d.interleave != 1)
    return unsupported(problem.a.interleave != 1   ? "A"
                       : problem.b.interleave != 1 ? "B"
                                                   : "D",
                       " is interleaved, which only the host reference can multiply");
  if (d.empty()) return {};
  const Index ragged = problem.options.groups == Groups::along_m ? min(problem.group_count(), d.rows) - 1 : 0;
  const Index blocks =
      max((ceil_div(d.rows, 16) + ragged) * ceil_div(d.columns, 8), ceil_div(d.rows, 8) * ceil_div(d.columns, 16)) *
      d.batches;
  if (blocks <= max_work_items) return {};
  return invalid("D has ", blocks, " blocks of 16 x 8 elements: the limit is ", max_work_items);
}

// Makes the checks on a call's pointers, and finds its context. A DeviceMatrix holds no memory when there is no GPU, so
// if a pointer `lacks_memory`, that is the cause to report.
Status begin_call(bool lacks_memory, auto validate_pointers, const Context*& context) {
  if (lacks_memory) GEMM_TRY(current_context(context));
  GEMM_TRY(validate_pointers());
  return current_context(context);
}

inline bool lacks_memory(const AnyView& view) { return view.memory == Memory::device && view.data() == nullptr; }

// The same for a valid problem with something to write, and then the GPU that the call may use.
inline Status begin_call(const Problem& problem, const Context*& context, Gpu& gpu) {
  GEMM_TRY(begin_call(lacks_memory(problem.d), [&] { return validate_addresses(problem, Memory::device); }, context));
  return available_gpu(*context, problem.options, gpu);
}

// The GPU to plan for when nothing is launched.
inline Status gpu_for(const Options& options, Gpu& gpu) {
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  return available_gpu(*context, options, gpu);
}

} // namespace gemm::detail
