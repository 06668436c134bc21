// The calling thread's CUDA context, and what the library keeps for each.
#pragma once

#include "../modules/core/api/arch.hpp"
#include "../modules/core/api/choice.hpp"
#include "driver.hpp"
#include "kernel_address.hpp"

namespace gemm::detail {

class ScratchPool;

// It is made on first use and never destroyed, so pointers to it stay valid.
struct Context : Driver {
  CUcontext handle = nullptr;
  unsigned long long id = 0;   // never reused, unlike the handle or a device number after cudaDeviceReset
  Gpu gpu{};                   // a green context has only its own SMs
  ScratchPool* pool = nullptr; // green contexts share their primary context's, as they share its memory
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

struct LaunchShape {
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  int blocks_in_cluster = 1;
};

// The blocks of a kernel that strides over its work: those `wanted`, up to `per_sm` for each SM, or up to max_sms.
inline int striding_blocks(const Context& context, const Options& options, Index wanted, int per_sm) {
  return static_cast<int>(min(wanted, options.max_sms > 0 ? options.max_sms : per_sm * context.gpu.sms));
}

Status launch_kernel(const Context& context, KernelAddress kernel, LaunchShape shape, const Options& options,
                     std::initializer_list<const void*> arguments);

// Whether the stream is being captured, and its next node will follow one of this library's kernels directly.
bool follows_own_kernel(cudaStream_t stream);

// How many clusters of this shape can run at once in `stream`, which belongs to the current context.
Status count_clusters(const Context& context, const void* kernel, LaunchShape shape, cudaStream_t stream,
                      int& clusters);

} // namespace gemm::detail
