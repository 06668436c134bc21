#include "context.hpp"

#include "../modules/core/api/library.hpp"
#include "../modules/core/contract/repack.hpp"

#include <map>
#include <mutex>

namespace gemm::detail {
namespace {

// Through the runtime, so that programs start on a machine with no driver.
template <class Function> Status driver_function(const char* symbol, Function& function) {
  return status_of(
      cudaGetDriverEntryPointByVersion(symbol, reinterpret_cast<void**>(&function), 12000, cudaEnableDefault),
      "finding the CUDA driver");
}

cudaLaunchAttribute cluster_attribute(int blocks) {
  return {.id = cudaLaunchAttributeClusterDimension,
          .pad = {},
          .val = {.clusterDim = {static_cast<unsigned>(blocks), 1, 1}}};
}

// GPCs differ from card to card, so ask how many clusters fit, of blocks that each fill an SM.
Status measure_clusters(Gpu& gpu) {
  const void* kernel = repack_kernel_address();
  GEMM_TRY(status_of(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.shared_bytes),
                     "loading a kernel"));
  for (int blocks = 2; blocks <= max_cluster_blocks; ++blocks) {
    cudaLaunchAttribute attribute = cluster_attribute(blocks);
    const cudaLaunchConfig_t config{dim3(blocks), dim3(repack_threads), static_cast<std::size_t>(gpu.shared_bytes),
                                    nullptr,      &attribute,           1};
    int clusters = 0;
    GEMM_TRY(status_of(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "counting clusters"));
    gpu.sms_in_clusters[blocks] = clusters * blocks;
  }
  return {};
}

Status create(Context& context) {
  int device = 0;
  cudaError_t error = cudaGetDevice(&device);
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    if (error == cudaSuccess) error = cudaDeviceGetAttribute(&value, which, device);
    return value;
  };
  Gpu& gpu = context.gpu;
  gpu.arch = static_cast<Arch>(10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                               attribute(cudaDevAttrComputeCapabilityMinor));
  gpu.sms = attribute(cudaDevAttrMultiProcessorCount);
  gpu.shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  gpu.memory_gb_per_s = 2e-6 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  GEMM_TRY(status_of(error, "describing the GPU"));
  GEMM_TRY(require_architecture(gpu));
  if (build_arch == Arch::sm90) GEMM_TRY(measure_clusters(gpu));
  GEMM_TRY(driver_function("cuTensorMapEncodeTiled", context.encode_tensor_map));

  // The default pool gives its memory back at every synchronisation, and the next call would pay to get it again.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  std::uint64_t kept_bytes = 256 << 20;
  GEMM_TRY(status_of(cudaMemPoolCreate(&context.pool, &properties), "creating a memory pool"));
  return status_of(cudaMemPoolSetAttribute(context.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
                   "creating a memory pool");
}

Status current_context_id(unsigned long long& id) {
  thread_local decltype(&cuCtxGetId) get_id = nullptr;
  thread_local decltype(&cuCtxGetCurrent) get_current = nullptr;
  if (get_id == nullptr) {
    int devices = 0;
    GEMM_TRY(status_of(cudaGetDeviceCount(&devices), "looking for a GPU"));
    GEMM_TRY(driver_function("cuCtxGetCurrent", get_current));
    GEMM_TRY(driver_function("cuCtxGetId", get_id));
  }
  CUcontext current = nullptr; // asking for the id of none would be an error in compute-sanitizer's report
  if (get_current(&current) == CUDA_SUCCESS && current != nullptr && get_id(current, &id) == CUDA_SUCCESS) return {};
  int device = 0; // the thread has no context until the runtime binds one
  GEMM_TRY(status_of(cudaGetDevice(&device), "looking for a GPU"));
  GEMM_TRY(status_of(cudaSetDevice(device), "opening the GPU"));
  return status_of(static_cast<cudaError_t>(get_id(nullptr, &id)), "opening the GPU");
}

} // namespace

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

Status current_context(const Context*& context) {
  thread_local const Context* last = nullptr;
  unsigned long long id = 0;
  GEMM_TRY(current_context_id(id));
  if (last == nullptr || last->id != id) {
    static std::mutex mutex;
    static std::map<unsigned long long, Context> contexts;
    const std::scoped_lock lock(mutex);
    if (!contexts.contains(id)) {
      // The first call may come during a graph capture, which would forbid creating a pool.
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      cudaThreadExchangeStreamCaptureMode(&mode);
      Context created{.id = id, .gpu = {}};
      const Status status = create(created);
      cudaThreadExchangeStreamCaptureMode(&mode);
      GEMM_TRY(status);
      contexts.emplace(id, created);
    }
    last = &contexts.at(id);
  }
  context = last;
  return {};
}

Status launch_kernel(const Context& context, const void* kernel, LaunchShape shape, const Options& options,
                     const void* first_argument, const void* second_argument) {
  thread_local std::map<std::pair<const void*, unsigned long long>, bool> waits_for_previous;
  auto known = waits_for_previous.find({kernel, context.id});
  if (known == waits_for_previous.end()) {
    cudaFuncAttributes attributes{};
    GEMM_TRY(status_of(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel"));
    if (shape.shared_bytes > 0)
      GEMM_TRY(status_of(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
                         "reserving shared memory"));
    known = waits_for_previous.emplace(std::pair(kernel, context.id), attributes.ptxVersion >= 90).first;
  }
  // Blocks that start early would sit on the SMs that max_sms keeps free.
  const bool starts_early = known->second && options.max_sms == 0;
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (shape.blocks_in_cluster > 1) attributes[count++] = cluster_attribute(shape.blocks_in_cluster);
  if (starts_early)
    attributes[count++] = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                           .pad = {},
                           .val = {.programmaticStreamSerializationAllowed = 1}};
  const cudaLaunchConfig_t config{dim3(shape.blocks), dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes),
                                  options.stream,     attributes,          count};
  const void* arguments[] = {first_argument, second_argument};
  return status_of(cudaLaunchKernelExC(&config, kernel, const_cast<void**>(arguments)), "launching a kernel");
}

Status available_gpu(const Context& context, const Options& options, Gpu& gpu) {
  gpu = limited_to(context.gpu, options.max_sms);
  return {};
}

Status current_gpu(Gpu& gpu) {
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  gpu = context->gpu;
  return {};
}

} // namespace gemm::detail
