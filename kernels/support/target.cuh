// Which kernels nvcc compiles for which GPU, in a unit that is built for several.
#pragma once

#include "../../modules/core/api/arch.hpp"

#include <algorithm>

namespace gemm::detail {

// Whether nvcc is now compiling for a GPU that lacks the kernel's instructions. The kernel must exist there all the
// same, but is never launched. The unit's newest GPU leaves nothing out, so a kernel that fits none fails the build.
#if defined(__CUDA_ARCH__) && defined(__CUDA_ARCH_LIST__)
template <class P>
inline constexpr bool is_left_out =
    __CUDA_ARCH__ < std::min(10 * static_cast<int>(oldest_gpu(P::plan)), std::max({__CUDA_ARCH_LIST__}));
#else
template <class P> inline constexpr bool is_left_out = false;
#endif

} // namespace gemm::detail
