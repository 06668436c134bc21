// The kernels of a Config that is known only at run time. Each is compiled when a launch first picks it.
#pragma once

#include "../../modules/core/api/options.hpp"
#include "../kernel_set.hpp"

namespace gemm::detail {

// check()'s verdict, in the words of run<config>'s compile error.
Status require_valid(const Config& config);

// The set lasts as long as the program. `epilogue` is valid or null. If `swapped`, it sees D's transpose undone.
Status own_kernels(const Config& config, const TextEpilogue* epilogue, bool swapped, const KernelSet*& set);

} // namespace gemm::detail
