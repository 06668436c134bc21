#include "context.hpp"

#include "../modules/core/api/library.hpp"
#include "../modules/core/contract/repack.hpp"
#include "architectures.hpp"
#include "scratch_pool.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace gemm::detail {
namespace {

// GPCs differ from card to card, so ask how many clusters fit, of blocks that each fill an SM.
Status measure_clusters(Context& context, cudaStream_t stream) {
  Gpu& gpu = context.gpu;
  for (int blocks = 2; blocks <= max_cluster_blocks; ++blocks) {
    int clusters = 0;
    GEMM_TRY(count_clusters(context, repack_kernel_address(), {blocks, repack_threads, gpu.shared_bytes, blocks},
                            stream, clusters));
    clusters = min(clusters, gpu.sms / blocks);
    gpu.sms_in_clusters[blocks] = clusters > 0 ? clusters * blocks : -1;
  }
  return {};
}

Status describe_device(int device, Gpu& gpu) {
  cudaError_t error = cudaSuccess;
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    if (error == cudaSuccess) error = cudaDeviceGetAttribute(&value, which, device);
    return value;
  };
  gpu.arch = static_cast<Arch>(10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                               attribute(cudaDevAttrComputeCapabilityMinor));
  gpu.sms = attribute(cudaDevAttrMultiProcessorCount);
  gpu.shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  gpu.memory_gb_per_s = 2e-6 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  GEMM_TRY(status_of(error, "describing the GPU"));
  GEMM_TRY(cap_architecture(gpu));
  return require_architecture(gpu);
}

// A green context has some of its device's SMs, and the memory of the device's primary context.
Status describe_green(Context& context, CUgreenCtx green, int device, CUcontext& primary) {
  constexpr std::string_view doing = "describing a green context";
  CUdevResource resource{};
  GEMM_TRY(status_of(context.get_green_resource(green, &resource, CU_DEV_RESOURCE_TYPE_SM), doing));
  context.gpu.sms = static_cast<int>(resource.sm.smCount);
  GEMM_TRY(status_of(context.retain_primary_context(&primary, device), doing));
  return status_of(context.release_primary_context(device), doing); // the green context keeps it alive
}

// Every context that the library has met.
class Contexts {
public:
  // Never destroyed, since CUDA may give a graph's scratch memory back to its pool while the program exits.
  static Contexts& all() {
    static auto* const contexts = new Contexts;
    return *contexts;
  }

  Status find(const Driver& driver, CUcontext handle, unsigned long long id, const Context*& context) {
    const std::scoped_lock lock(mutex_);
    auto known = contexts_.find({handle, id});
    if (known == contexts_.end()) {
      Context created{driver, handle, id};
      GEMM_TRY(fill_in(created));
      known = contexts_.emplace(std::pair(handle, id), created).first;
    }
    context = &known->second;
    return {};
  }

private:
  std::mutex mutex_;
  std::map<std::pair<CUcontext, unsigned long long>, Context> contexts_;
  std::map<unsigned long long, ScratchPool> pools_; // by the id of the context that owns the memory

  Status fill_in(Context& context) {
    const RelaxedCapture relaxed;
    const PushedContext pushed(context, context.handle);
    GEMM_TRY(pushed.status());
    int device = 0;
    GEMM_TRY(status_of(cudaGetDevice(&device), "describing the GPU"));
    GEMM_TRY(describe_device(device, context.gpu));

    // CUDA answers the other questions about a stream. Asking about one of the caller's could disturb a capture.
    cudaStream_t stream = nullptr;
    GEMM_TRY(status_of(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "opening the GPU"));
    const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> destroyer(stream, cudaStreamDestroy);
    CUgreenCtx green = nullptr;
    CUcontext owner = context.handle;
    unsigned long long owner_id = 0;
    GEMM_TRY(status_of(context.get_green_context(stream, &green), "identifying the context"));
    if (green != nullptr) GEMM_TRY(describe_green(context, green, device, owner));
    GEMM_TRY(status_of(context.get_context_id(owner, &owner_id), "identifying the context"));
    context.pool = &pools_.try_emplace(owner_id, context, owner).first->second;
    return kernels_for(context.gpu.arch) == Arch::sm90 ? measure_clusters(context, stream) : Status{};
  }
};

Status identify_current(const Driver& driver, CUcontext& handle, unsigned long long& id) {
  // Asking for the id of no context would be an error in compute-sanitizer's report.
  if (driver.get_current_context(&handle) == CUDA_SUCCESS && handle != nullptr &&
      driver.get_context_id(handle, &id) == CUDA_SUCCESS)
    return {};
  int device = 0; // a thread has no context until the runtime binds one, and has a dead one after cudaDeviceReset
  GEMM_TRY(status_of(cudaGetDevice(&device), "looking for a GPU"));
  GEMM_TRY(status_of(cudaSetDevice(device), "opening the GPU"));
  GEMM_TRY(status_of(driver.get_current_context(&handle), "opening the GPU"));
  return status_of(driver.get_context_id(handle, &id), "opening the GPU");
}

// The context in which work in `stream` runs. It differs from the current one if only one of them is green.
Status context_of_stream(const Context& current, cudaStream_t stream, const Context*& context) {
  context = &current;
  if (is_default_stream(stream)) return {};
  CUcontext handle = nullptr;
  // If the stream is no good, the launch will say so.
  if (current.get_stream_context(stream, &handle) != CUDA_SUCCESS || handle == current.handle) return {};
  unsigned long long id = 0;
  GEMM_TRY(status_of(current.get_context_id(handle, &id), "identifying the stream's context"));
  GEMM_TRY(Contexts::all().find(current, handle, id, context));
  if (context->pool == current.pool) return {};
  return invalid("the stream belongs to another GPU or CUDA context than the current one");
}

} // namespace

Status current_context(const Context*& context) {
  thread_local const Context* last = nullptr;
  thread_local Driver driver;
  if (last == nullptr) GEMM_TRY(find_driver(driver));
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  GEMM_TRY(identify_current(driver, handle, id));
  if (last == nullptr || last->id != id || last->handle != handle)
    GEMM_TRY(Contexts::all().find(driver, handle, id, last));
  context = last;
  return {};
}

Status available_gpu(const Context& context, const Options& options, Gpu& gpu) {
  const Context* running = nullptr;
  GEMM_TRY(context_of_stream(context, options.stream, running));
  gpu = limited_to(running->gpu, options.max_sms);
  return {};
}

Status current_gpu(Gpu& gpu) {
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  gpu = context->gpu;
  return {};
}

} // namespace gemm::detail
