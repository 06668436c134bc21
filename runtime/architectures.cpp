#include "architectures.hpp"

#include <cstdlib>

namespace gemm::detail {
namespace {

// Empty if it is not set.
const std::string& max_arch_setting() {
  static const std::string setting = [] {
    const char* value = std::getenv("GEMM_MAX_ARCH");
    return std::string(value == nullptr ? "" : value);
  }();
  return setting;
}

std::string this_gpu_is(const Gpu& gpu) {
  const std::string number = text(static_cast<int>(gpu.arch));
  return text("this GPU is sm", number, number == max_arch_setting() ? " under GEMM_MAX_ARCH" : "");
}

} // namespace

Status require_architecture(const Gpu& gpu) {
  if (kernels_for(gpu.arch)) return {};
  return Status(Code::wrong_architecture, "gemm was built for the architecture sm", GEMM_OLDEST_ARCH,
                holds(Arch::sm75) ? " and later" : "", ", but ", this_gpu_is(gpu));
}

Status require_architecture(const Plan& plan, const Gpu& gpu) {
  if (runs_on(oldest_gpu(plan), gpu.arch)) return {};
  return Status(Code::wrong_architecture, "the Config's arch is ", plan.arch, ", but ", this_gpu_is(gpu));
}

Status cap_architecture(Gpu& gpu) {
  const std::string& setting = max_arch_setting();
  if (setting.empty()) return {};
  for (const Arch cap : {Arch::sm75, Arch::sm80, Arch::sm86, Arch::sm89}) {
    if (setting != text(static_cast<int>(cap))) continue;
    if (gpu.arch > cap) {
      gpu.arch = cap;
      gpu.shared_bytes = min(gpu.shared_bytes, limits(cap).shared_bytes);
    }
    return {};
  }
  return invalid("the environment variable GEMM_MAX_ARCH is \"", setting, "\": it must be 75, 80, 86 or 89");
}

} // namespace gemm::detail
