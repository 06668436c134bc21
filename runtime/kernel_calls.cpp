// Loading a kernel on its first use, and launching it.
#include "context.hpp"
#include "graph_scratch.hpp"

#include <array>
#include <map>
#include <mutex>

namespace gemm::detail {
namespace {

struct LoadedKernel {
  const void* address = nullptr;
  unsigned long long context_id = 0;
  cudaKernel_t handle = nullptr;
  int shared_bytes = 0;            // the most that a launch may ask for
  bool waits_for_previous = false; // its code waits for the kernel before it, so its blocks may start early
};

// CUDA copies a kernel to the GPU on first use. If that runs out of memory, the driver fails every later attempt too,
// so the attempt is not made while memory is short.
Status require_room_to_load(const Context& context) {
  constexpr std::size_t room_bytes = 16 << 20;
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  GEMM_TRY(status_of(context.get_loading_mode(&mode), "loading a kernel"));
  if (mode == CU_MODULE_EAGER_LOADING) return {};
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  GEMM_TRY(status_of(cudaMemGetInfo(&free_bytes, &total_bytes), "loading a kernel"));
  if (free_bytes >= room_bytes) return {};
  return Status(Code::out_of_memory, "loading a kernel on its first use needs ", room_bytes,
                " bytes of free GPU memory, but there are ", free_bytes,
                ": free some and call again, or set CUDA_MODULE_LOADING=EAGER to load kernels when the program starts");
}

// Another thread or process can still take the memory first.
Status status_of_load(cudaError_t error) {
  Status status = status_of(error, "loading a kernel");
  if (error != cudaErrorMemoryAllocation && error != cudaErrorUnknown && error != cudaErrorSharedObjectInitFailed)
    return status;
  return Status(status.code(), status.message(),
                ". CUDA loads a kernel on its first use, and once that has run out of GPU memory it can fail for good:"
                " restart the program with CUDA_MODULE_LOADING=EAGER, or leave more memory free");
}

// Loads the kernel unless some thread has, and lets it use `shared_bytes`.
Status load(const Context& context, KernelAddress named, int shared_bytes, LoadedKernel& kernel) {
  const void* address = named.address;
  static std::mutex mutex;
  static auto* const all = new std::map<std::pair<const void*, unsigned long long>, LoadedKernel>; // outlives main
  const std::scoped_lock lock(mutex);
  LoadedKernel& known = (*all)[{address, context.id}];
  if (known.handle == nullptr || known.shared_bytes < shared_bytes) {
    const RelaxedCapture relaxed;
    if (known.handle == nullptr) GEMM_TRY(require_room_to_load(context));
    cudaFuncAttributes attributes{};
    auto* handle = static_cast<cudaKernel_t>(const_cast<void*>(address));
    GEMM_TRY(status_of_load(cudaFuncGetAttributes(&attributes, address)));
    if (!named.is_handle) GEMM_TRY(status_of_load(cudaGetKernel(&handle, address)));
    // The limit only grows, since the green contexts of a GPU share their kernels.
    const int limit = max(shared_bytes, attributes.maxDynamicSharedSizeBytes);
    if (shared_bytes > 0)
      GEMM_TRY(status_of(cudaFuncSetAttribute(address, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
                         "reserving shared memory"));
    known = {address, context.id, handle, limit, attributes.ptxVersion >= 90};
  }
  kernel = known;
  return {};
}

// A thread keeps the kernels that it launched lately in a small hash table, which it can read without a lock.
LoadedKernel& recent_slot(const void* address) {
  constexpr int index_bits = 8;
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15; // its multiples spread evenly spaced addresses
  thread_local std::array<LoadedKernel, 1 << index_bits> recent;
  return recent[reinterpret_cast<std::uintptr_t>(address) * golden_ratio >> (64 - index_bits)];
}

thread_local cudaGraphNode_t last_captured = nullptr; // the node of this thread's latest launch in a capture

bool ends_in_own_kernel(const Capture& capture) {
  return capture.last_nodes.size() == 1 && capture.last_nodes[0] == last_captured;
}

} // namespace

bool follows_own_kernel(cudaStream_t stream) {
  Capture capture;
  return last_captured != nullptr && capture_of(stream, capture) && ends_in_own_kernel(capture);
}

Status launch_kernel(const Context& context, KernelAddress kernel, LaunchShape shape, const Options& options,
                     std::initializer_list<const void*> arguments) {
  LoadedKernel& loaded = recent_slot(kernel.address);
  if (loaded.address != kernel.address || loaded.context_id != context.id || loaded.shared_bytes < shape.shared_bytes)
    GEMM_TRY(load(context, kernel, shape.shared_bytes, loaded));

  // Dependent launch gains about a microsecond behind a kernel that lets the next one start early, as ours do. In a
  // graph it costs 0.3 us behind any other, and a capture shows which of the two this launch follows.
  Capture capture;
  GEMM_TRY(capture_of(options.stream, capture));
  const bool captured = capture.status == cudaStreamCaptureStatusActive;
  const bool may_gain = !captured || ends_in_own_kernel(capture);

  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (shape.blocks_in_cluster > 1)
    attributes[count++] = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                           .pad = {},
                           .value = {.clusterDim = {static_cast<unsigned>(shape.blocks_in_cluster), 1, 1}}};
  // Blocks that start early would sit on the SMs that max_sms keeps free.
  if (loaded.waits_for_previous && may_gain && options.max_sms == 0)
    attributes[count++] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                           .pad = {},
                           .value = {.programmaticStreamSerializationAllowed = 1}};
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(shape.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(shape.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(shape.shared_bytes),
                              .hStream = options.stream,
                              .attrs = attributes,
                              .numAttrs = count};
  // The driver takes a kernel's handle in place of a function's, and runs it in the stream's context. Going through
  // the runtime would look the handle up again on every launch.
  GEMM_TRY(status_of(context.launch_kernel(&config, reinterpret_cast<CUfunction>(loaded.handle),
                                           const_cast<void**>(arguments.begin()), nullptr),
                     "launching a kernel"));
  if (!captured) return {};
  GEMM_TRY(capture_of(options.stream, capture));
  last_captured = capture.last_nodes.empty() ? nullptr : capture.last_nodes[0];
  return {};
}

Status count_clusters(const Context& context, const void* kernel, LaunchShape shape, cudaStream_t stream,
                      int& clusters) {
  LoadedKernel loaded;
  GEMM_TRY(load(context, kernel, shape.shared_bytes, loaded));
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension,
                                .pad = {},
                                .val = {.clusterDim = {static_cast<unsigned>(shape.blocks_in_cluster), 1, 1}}};
  const cudaLaunchConfig_t config{
      dim3(shape.blocks), dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes), stream, &attribute, 1};
  clusters = 0;
  const cudaError_t error = cudaOccupancyMaxActiveClusters(&clusters, kernel, &config);
  const Status status = status_of(error, "counting clusters");
  return error == cudaErrorInvalidClusterSize ? Status{} : status; // the context has no room for a single one
}

} // namespace gemm::detail
