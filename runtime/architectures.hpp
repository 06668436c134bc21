// Which GPUs this build of the library serves, and with which kernels.
#pragma once

#include "../modules/core/api/choice.hpp"
#include "../modules/core/contract/plan.hpp"

#include <optional>

namespace gemm::detail {

// Whether the library holds an architecture's kernels.
constexpr bool holds(Arch arch) { return static_cast<int>(arch) >= GEMM_OLDEST_ARCH && is_built(arch); }

// sm90a code runs only on Hopper. Older code runs on every later GPU, through its PTX if need be.
constexpr bool runs_on(Arch code, Arch gpu) { return code == Arch::sm90 ? gpu == code : gpu >= code; }

// The newest of the library's kernels that a GPU can run.
constexpr std::optional<Arch> kernels_for(Arch gpu) {
  for (const Arch arch : {Arch::sm90, Arch::sm89, Arch::sm80, Arch::sm75})
    if (holds(arch) && runs_on(arch, gpu)) return arch;
  return std::nullopt;
}

// The library must have kernels for the GPU.
Status require_architecture(const Gpu& gpu);

// The GPU must have a Config's instructions.
Status require_architecture(const Plan& plan, const Gpu& gpu);

// Describes the GPU as the older one that the environment variable GEMM_MAX_ARCH names, if it names one.
Status cap_architecture(Gpu& gpu);

} // namespace gemm::detail
