#include "device.hpp"

#include "python.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>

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

template <class Handle> using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

template <class Handle> Owner<Handle> make(cudaError_t (*destroy)(Handle), auto create) {
  Handle handle = nullptr;
  require(create(&handle), "timing");
  return {handle, destroy};
}

// A graph leaves the host's share out. It runs twice, and the second run is timed.
double time_in_graph(const std::function<void(CUstream_st*)>& queue, cudaStream_t stream, int calls) {
  const auto graph = make(cudaGraphDestroy, [&](cudaGraph_t* captured) {
    require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "timing");
    try {
      for (int call = 0; call < calls; ++call) queue(stream);
    } catch (...) {
      if (cudaStreamEndCapture(stream, captured) == cudaSuccess) cudaGraphDestroy(*captured);
      throw;
    }
    return cudaStreamEndCapture(stream, captured);
  });
  const auto runnable =
      make(cudaGraphExecDestroy, [&](cudaGraphExec_t* made) { return cudaGraphInstantiate(made, graph.get()); });
  const Owner<cudaEvent_t> events[] = {make(cudaEventDestroy, cudaEventCreate),
                                       make(cudaEventDestroy, cudaEventCreate)};
  for (const Owner<cudaEvent_t>& event : events) {
    require(cudaGraphLaunch(runnable.get(), stream), "timing");
    require(cudaEventRecord(event.get(), stream), "timing");
  }
  require(without_gil([&] { return cudaStreamSynchronize(stream); }), "timing");
  float milliseconds = 0;
  require(cudaEventElapsedTime(&milliseconds, events[0].get(), events[1].get()), "timing");
  return 1000.0 * milliseconds / calls;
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

int count_sms(int id) {
  int sms = 0;
  require(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, id), "describing the GPU");
  return sms;
}

double microseconds(const std::function<void(CUstream_st*)>& queue) {
  constexpr double sample_us = 5000;
  require(without_gil(cudaDeviceSynchronize), "waiting for the GPU");
  const auto stream = make(cudaStreamDestroy,
                           [](cudaStream_t* made) { return cudaStreamCreateWithFlags(made, cudaStreamNonBlocking); });
  const double once_us = time_in_graph(queue, stream.get(), 1);
  return time_in_graph(queue, stream.get(),
                       static_cast<int>(std::clamp(sample_us / std::max(once_us, 1.0), 1.0, 100.0)));
}

void leave(int id, int previous) noexcept {
  if (previous != id) cudaSetDevice(previous);
}

void release(void* memory) noexcept { cudaFree(memory); }

} // namespace gemm::python::device
