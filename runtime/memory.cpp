// Device memory for DeviceMatrix, so that a program needs no CUDA header.
#include "../modules/core/api/library.hpp"
#include "context.hpp"

namespace gemm::detail {

Status device_allocate(void*& pointer, std::size_t bytes) {
  return status_of(cudaMalloc(&pointer, bytes), text("allocating ", bytes, " bytes"));
}

void device_free(void* pointer) { cudaFree(pointer); }

Status device_copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream) {
  GEMM_TRY(status_of(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying a matrix"));
  return synchronize(stream);
}

Status synchronize(CUstream_st* stream) { return status_of(cudaStreamSynchronize(stream), "waiting for the GPU"); }

} // namespace gemm::detail
