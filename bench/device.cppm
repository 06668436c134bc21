// The GPU: its stream, and the one allocation that every row reuses.
module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <memory>
#include <string>
export module bench.device;

import bench.csv;
import gemm;

export namespace bench {

inline constexpr std::size_t workspace_bytes = 64 << 20; // for each contender

void require(cudaError_t error) {
  if (error != cudaSuccess) fail("CUDA: {}", cudaGetErrorString(error));
}

void require(const gemm::Status& status) {
  if (!status.ok()) fail("{}", status.message());
}

// Owns a CUDA or cuBLAS handle, which `create(&handle, arguments...)` makes.
template <class Handle> class Owned {
public:
  Owned(auto create, auto destroy, auto... arguments) {
    Handle handle{};
    if (const auto error = create(&handle, arguments...)) fail("CUDA or cuBLAS failed with error {}", int{error});
    handle_.reset(handle, destroy);
  }

  operator Handle() const { return handle_.get(); }

private:
  std::shared_ptr<std::remove_pointer_t<Handle>> handle_;
};

// Hands out consecutive pieces of memory. Without any, it only counts what would be needed.
class Arena {
public:
  Arena() = default;
  explicit Arena(void* memory) : memory_(static_cast<std::byte*>(memory)) {}

  void* take(std::size_t bytes) {
    constexpr std::size_t alignment_bytes = 1024;
    const std::size_t offset = used_bytes_;
    used_bytes_ += (bytes + alignment_bytes - 1) / alignment_bytes * alignment_bytes;
    return memory_ == nullptr ? nullptr : memory_ + offset;
  }

  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

private:
  std::byte* memory_ = nullptr;
  std::size_t used_bytes_ = 0;
};

cudaDeviceProp current_properties() {
  gemm::Gpu gpu;
  require(gemm::current_gpu(gpu));
  cudaDeviceProp properties{};
  require(cudaGetDeviceProperties(&properties, 0));
  return properties;
}

struct Device {
  cudaDeviceProp properties = current_properties();
  Owned<cudaStream_t> stream{cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking};
  Owned<cudaEvent_t> start{cudaEventCreate, cudaEventDestroy};
  Owned<cudaEvent_t> stop{cudaEventCreate, cudaEventDestroy};

  // An arena over the same memory on every call, which is allocated again only to grow.
  Arena arena(std::size_t bytes) {
    if (bytes > memory_bytes_) {
      memory_.reset();
      memory_bytes_ = 0;
      void* memory = nullptr;
      if (const cudaError_t error = cudaMalloc(&memory, bytes); error != cudaSuccess)
        fail("cannot allocate {} MiB: {}", bytes >> 20, cudaGetErrorString(error));
      memory_.reset(memory, cudaFree);
      memory_bytes_ = bytes;
    }
    return Arena(memory_.get());
  }

  void finish() const {
    require(cudaGetLastError());
    require(cudaStreamSynchronize(stream));
  }

  // After a failure: whether the GPU still works. It does not after a fault in a kernel.
  [[nodiscard]] bool recover() const {
    const cudaError_t error = cudaStreamSynchronize(stream);
    static_cast<void>(cudaGetLastError());
    return error == cudaSuccess;
  }

private:
  std::shared_ptr<void> memory_;
  std::size_t memory_bytes_ = 0;
};

} // namespace bench
