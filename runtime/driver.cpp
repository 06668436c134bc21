#include "driver.hpp"

namespace gemm::detail {

Status find_driver(Driver& driver) {
  int devices = 0;
  GEMM_TRY(status_of(cudaGetDeviceCount(&devices), "looking for a GPU"));
  cudaError_t error = cudaSuccess;
  constexpr unsigned version = 12040; // in which each function has the signature that Driver states
  const auto find = [&](auto& function, const char* symbol) {
    if (error == cudaSuccess)
      error = cudaGetDriverEntryPointByVersion(symbol, reinterpret_cast<void**>(&function), version, cudaEnableDefault);
  };
  find(driver.get_current_context, "cuCtxGetCurrent");
  find(driver.push_context, "cuCtxPushCurrent");
  find(driver.pop_context, "cuCtxPopCurrent");
  find(driver.get_context_id, "cuCtxGetId");
  find(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  find(driver.release_primary_context, "cuDevicePrimaryCtxRelease");
  find(driver.get_stream_context, "cuStreamGetCtx");
  find(driver.get_green_context, "cuStreamGetGreenCtx");
  find(driver.get_green_resource, "cuGreenCtxGetDevResource");
  find(driver.query_event, "cuEventQuery");
  find(driver.get_loading_mode, "cuModuleGetLoadingMode");
  find(driver.launch_kernel, "cuLaunchKernelEx");
  find(driver.encode_tensor_map, "cuTensorMapEncodeTiled");
  return status_of(error, "finding the CUDA driver");
}

Status status_of(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return {};
  cudaGetLastError(); // reported here, so the caller's next check must not find it again
  const std::string detail = text(doing, " failed: ", cudaGetErrorString(error));
  switch (error) {
  case cudaErrorNoDevice: return Status(Code::no_gpu, "no GPU: ", detail);
  case cudaErrorInsufficientDriver:
  case cudaErrorStubLibrary: return Status(Code::no_gpu, "no GPU, or no driver for CUDA 13: ", detail);
  case cudaErrorNoKernelImageForDevice:
  case cudaErrorInvalidDeviceFunction:
    return Status(Code::wrong_architecture, "the kernel was not built for this GPU's architecture: ", detail);
  case cudaErrorMemoryAllocation: return Status(Code::out_of_memory, detail);
  default: return Status(Code::cuda_error, detail);
  }
}

} // namespace gemm::detail
