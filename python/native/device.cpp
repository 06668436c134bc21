#include "device.hpp"

#include "python.hpp"

#include <cuda_runtime_api.h>

namespace gemm::python::device {
namespace {

void require(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return;
  cudaGetLastError(); // It is reported here, so a framework's next check must not find it again.
  const bool absent =
      error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary;
  raise(error == cudaErrorMemoryAllocation ? PyExc_MemoryError : PyExc_RuntimeError,
        absent ? "there is no GPU, or no driver for CUDA 13: " : "", doing, " failed: ", cudaGetErrorString(error));
}

} // namespace

const dlpack::DeviceType type = dlpack::DeviceType::cuda;
const char* const name = "cuda";

int current() {
  int id = 0;
  require(cudaGetDevice(&id), "looking for a GPU");
  return id;
}

void wait_for_default_stream() {
  require(without_gil([] { return cudaStreamSynchronize(nullptr); }), "waiting for the GPU");
}

void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes), "allocating");
  return memory;
}

void copy(void* to, const void* from, std::size_t bytes) {
  require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying");
}

int enter(int id) {
  const int previous = current();
  if (previous != id) require(cudaSetDevice(id), "selecting the arrays' GPU");
  return previous;
}

void leave(int id, int previous) noexcept {
  if (previous != id) cudaSetDevice(previous);
}

void release(void* memory) noexcept { cudaFree(memory); }

} // namespace gemm::python::device
