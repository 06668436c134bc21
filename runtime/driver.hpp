// Calling CUDA: the driver's functions, its errors, and the thread state that some calls need.
#pragma once

#include "../modules/core/api/status.hpp"

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

namespace gemm::detail {

// They are looked up through the runtime, not linked, so that programs start on a machine with no driver.
struct Driver {
  PFN_cuCtxGetCurrent_v4000 get_current_context = nullptr;
  PFN_cuCtxPushCurrent_v4000 push_context = nullptr;
  PFN_cuCtxPopCurrent_v4000 pop_context = nullptr;
  PFN_cuCtxGetId_v12000 get_context_id = nullptr;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain_primary_context = nullptr;
  PFN_cuDevicePrimaryCtxRelease_v11000 release_primary_context = nullptr;
  PFN_cuStreamGetCtx_v9020 get_stream_context = nullptr;
  PFN_cuStreamGetGreenCtx_v12040 get_green_context = nullptr;
  PFN_cuGreenCtxGetDevResource_v12040 get_green_resource = nullptr;
  PFN_cuEventQuery_v2000 query_event = nullptr; // the runtime's would replace the caller's last error by "not ready"
  PFN_cuModuleGetLoadingMode_v11070 get_loading_mode = nullptr;
  PFN_cuLaunchKernelEx_v11060 launch_kernel = nullptr;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map = nullptr;
};

Status find_driver(Driver& driver);

// `doing` completes "... failed".
Status status_of(cudaError_t error, std::string_view doing);

// The driver and the runtime give their errors the same numbers.
inline Status status_of(CUresult result, std::string_view doing) {
  return result == CUDA_SUCCESS ? Status{} : status_of(static_cast<cudaError_t>(result), doing);
}

// These stand for a stream of whichever context is current.
inline bool is_default_stream(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

// While any thread captures a graph, CUDA by default forbids calls such as cudaMalloc in all threads, and ruins the
// capture if one is made. This lifts the ban for the calling thread, for work that no graph needs to replay.
class RelaxedCapture {
public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_); }

private:
  cudaStreamCaptureMode other_ = cudaStreamCaptureModeRelaxed;
};

// Makes a context the calling thread's current one, until the end of the scope.
class PushedContext {
public:
  PushedContext(const Driver& driver, CUcontext context) : driver_(driver), result_(driver.push_context(context)) {}
  PushedContext(const PushedContext&) = delete;
  PushedContext& operator=(const PushedContext&) = delete;
  ~PushedContext() {
    CUcontext popped = nullptr;
    if (result_ == CUDA_SUCCESS) driver_.pop_context(&popped);
  }

  Status status() const { return status_of(result_, "opening the GPU"); }

private:
  const Driver& driver_;
  CUresult result_;
};

} // namespace gemm::detail
