// Which kernels nvcc compiles for which GPU, in a unit that is built for several.
#pragma once

#include "../../modules/core/api/arch.hpp"

#include <initializer_list>

namespace gemm::detail {

constexpr int newest_of(std::initializer_list<int> targets) {
  int newest = 0;
  for (const int target : targets) newest = max(newest, target);
  return newest;
}

// Whether nvcc is now compiling for a GPU that lacks the kernel's instructions. The kernel must exist there all the
// same, but is never launched. The unit's newest GPU leaves nothing out, so a kernel that fits none fails the build.
#if defined(__CUDA_ARCH__) && defined(__CUDA_ARCH_LIST__)
template <class P>
inline constexpr bool is_left_out =
    __CUDA_ARCH__ < detail::min(10 * static_cast<int>(oldest_gpu(P::plan)), newest_of({__CUDA_ARCH_LIST__}));
#else
template <class P> inline constexpr bool is_left_out = false;
#endif

} // namespace gemm::detail
