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

// A call's scratch memory: the caller's workspace, or else the pool's until the stream has passed the call.
class Scratch {
public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  Status acquire(const Context& context, const Problem& problem, std::size_t bytes);
  [[nodiscard]] char* data() const { return static_cast<char*>(data_); }

private:
  void* data_ = nullptr;
  bool pooled_ = false;
  cudaStream_t stream_ = nullptr;
};

} // namespace gemm::detail
