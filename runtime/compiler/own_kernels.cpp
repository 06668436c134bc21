#include "own_kernels.hpp"

#include "../../modules/core/api/check.hpp"
#include "../../modules/core/api/library.hpp"
#include "../architectures.hpp"
#include "../driver.hpp"
#include "sources.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace gemm::detail {
namespace {

Status current_capability(int& capability) {
  int device = 0;
  int major = 0;
  int minor = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess) error = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (error == cudaSuccess) error = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  capability = 10 * major + minor;
  return status_of(error, "describing the GPU");
}

// A library serves every context, and is never unloaded, since a graph may hold its kernel.
Status load(const MachineCode& code, const void*& kernel) {
  const RelaxedCapture relaxed;
  cudaLibrary_t library = nullptr;
  cudaKernel_t handle = nullptr;
  cudaError_t error = cudaLibraryLoadData(&library, code.cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (error == cudaSuccess) error = cudaLibraryGetKernel(&handle, library, code.symbol.c_str());
  if (error == cudaSuccess) kernel = handle;
  return status_of(error, "loading a compiled kernel");
}

class OwnKernels final : public KernelCompiler {
public:
  OwnKernels(const Config& config, std::string functor)
      : config_(config), functor_(std::move(functor)), set_{{make_plan(config), false, !functor_.empty()}, {}} {
    set_.compiler = this;
  }

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const KernelSet& set() const { return set_; }

  // Threads that need the same kernel wait for the first, and others compile side by side.
  Status find(int number, KernelAddress& kernel) override {
    int capability = 0;
    GEMM_TRY(current_capability(capability));
    Slot& slot = slots_[number];
    const std::scoped_lock lock(slot.mutex);
    const void*& loaded = slot.by_capability[capability];
    if (loaded == nullptr) {
      MachineCode code;
      GEMM_TRY(machine_code_of(kernel_source(config_, functor_, number), capability, code));
      GEMM_TRY(load(code, loaded));
    }
    kernel = {loaded, true};
    return {};
  }

private:
  struct Slot {
    std::mutex mutex;
    std::map<int, const void*> by_capability;
  };
  Config config_;
  std::string functor_;
  KernelSet set_;
  Slot slots_[KernelSet::reduce_for_training + 1];
};

std::string functor_for(const Config& config, const TextEpilogue* epilogue, bool swapped) {
  return epilogue == nullptr ? "" : functor_source(*epilogue, value_type(config.d.type), swapped);
}

Status require_buildable(const Config& config) {
  GEMM_TRY(require_valid(config));
  if (is_built(config.arch)) return {};
  return Status(Code::wrong_architecture, "the Config's arch is ", config.arch, ", but gemm was built for ",
                build_arch);
}

} // namespace

Status require_valid(const Config& config) {
  const Check verdict = check(config);
  return verdict.ok() ? Status{} : invalid("invalid gemm::Config: ", verdict.message());
}

Status own_kernels(const Config& config, const TextEpilogue* epilogue, bool swapped, const KernelSet*& set) {
  GEMM_TRY(require_buildable(config));
  static std::mutex mutex;
  static auto* const all = new std::map<std::string, std::vector<std::unique_ptr<OwnKernels>>>; // outlives main
  const std::string functor = functor_for(config, epilogue, swapped);
  const std::scoped_lock lock(mutex);
  auto& with_functor = (*all)[functor];
  for (const auto& known : with_functor)
    if (known->config() == config) return set = &known->set(), Status{};
  set = &with_functor.emplace_back(std::make_unique<OwnKernels>(config, functor))->set();
  return {};
}

Compiled compile(const Config& config, const TextEpilogue* epilogue, Arch gpu) {
  Compiled compiled;
  const auto add = [&](int number) {
    const KernelSource source = kernel_source(config, functor_for(config, epilogue, false), number);
    MachineCode code;
    GEMM_TRY(machine_code_of(source, static_cast<int>(gpu), code));
    compiled.kernels.push_back({source.name, code.spilled_bytes, code.from_cache});
    return Status{};
  };
  compiled.status = [&] {
    GEMM_TRY(require_buildable(config));
    if (epilogue != nullptr) GEMM_TRY(validate_text(*epilogue));
    const Plan plan = make_plan(config);
    if (!runs_on(oldest_gpu(plan), gpu))
      return Status(Code::wrong_architecture, "the Config's arch is ", plan.arch, ", but the GPU's is sm",
                    static_cast<int>(gpu));
    const Kernels kernels({plan, false, epilogue != nullptr});
    for (int number = 0; number < kernels.count; ++number) GEMM_TRY(add(number));
    GEMM_TRY(add(KernelSet::reduce));
    return training_type({plan}) != Type::automatic ? add(KernelSet::reduce_for_training) : Status{};
  }();
  return compiled;
}

} // namespace gemm::detail
