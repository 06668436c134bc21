// What names a kernel to CUDA.
#pragma once

namespace gemm::detail {

struct KernelAddress {
  const void* address;
  bool is_handle; // a cudaKernel_t of code that was loaded at run time, and not a __global__ function's host address

  KernelAddress(const void* pointer = nullptr, bool handle = false) : address(pointer), is_handle(handle) {}
};

} // namespace gemm::detail
