// The calling thread's CUDA context, and what the library keeps for each.
#pragma once

#include "../modules/core/api/arch.hpp"
#include "../modules/core/api/choice.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace gemm::detail {

struct Context {
  unsigned long long id = 0; // never reused, unlike a device number after cudaDeviceReset
  Gpu gpu;
  cudaMemPool_t pool = nullptr;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map = nullptr;
};

Status current_context(const Context*& context);

// The part of `gpu` that a call may use if it must leave all but `max_sms` SMs free. 0 leaves none free.
constexpr Gpu limited_to(Gpu gpu, int max_sms) {
  if (max_sms <= 0 || max_sms >= gpu.sms) return gpu;
  gpu.sms = max_sms;
  for (int blocks = 2; blocks <= max_cluster_blocks; ++blocks) {
    int& filled = gpu.sms_in_clusters[blocks];
    filled = blocks > max_sms ? -1 : min(filled, max_sms / blocks * blocks);
  }
  return gpu;
}

// The GPU to plan a call for: the SMs of its stream's context, which may be a green one, within Options::max_sms.
Status available_gpu(const Context& context, const Options& options, Gpu& gpu);

// sm90a code runs only on Hopper. The other builds run on newer GPUs through their PTX.
inline Status require_architecture(const Gpu& gpu) {
  if (gpu.arch == build_arch || (gpu.arch > build_arch && build_arch != Arch::sm90)) return {};
  return Status(Code::wrong_architecture, "gemm was built for the architecture ", build_arch, ", but this GPU is sm",
                static_cast<int>(gpu.arch));
}

// `doing` completes "... failed".
Status status_of(cudaError_t error, std::string_view doing);

struct LaunchShape {
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  int blocks_in_cluster = 1;
};

Status launch_kernel(const Context& context, const void* kernel, LaunchShape shape, const Options& options,
                     const void* first_argument, const void* second_argument = nullptr);

} // namespace gemm::detail
