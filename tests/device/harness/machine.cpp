module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>
module harness;

namespace harness {
namespace {

using Clock = std::chrono::steady_clock;

[[noreturn]] void abandon(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
  std::_Exit(EXIT_FAILURE); // the exit handlers would wait for the GPU
}

// Knows whose Turn it is, and since when.
class Watchdog {
public:
  void watch(const std::string& line) {
    const std::scoped_lock lock(mutex_);
    line_ = line;
    deadline_ = Clock::now() + patience_;
  }
  void rest() {
    const std::scoped_lock lock(mutex_);
    deadline_ = Clock::time_point::max();
  }
  [[noreturn]] void blame(const std::string& fault) {
    const std::scoped_lock lock(mutex_);
    abandon(line_ + ": " + fault + (deadline_ == Clock::time_point::max() ? ", after this case" : ""));
  }

private:
  // The first launch of a kernel for an older GPU waits for the driver to compile its PTX.
  std::chrono::seconds patience_{setting("GEMM_TEST_PATIENCE_S", can_run(Arch::sm90) ? 10 : 120)};
  std::mutex mutex_;
  std::string line_ = "before any case";
  Clock::time_point deadline_ = Clock::time_point::max();
  std::jthread thread_{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      const std::scoped_lock lock(mutex_);
      if (Clock::now() > deadline_) abandon(line_ + ": HANGS for over " + std::to_string(patience_.count()) + " s");
    }
  }};
};

Watchdog& watchdog() {
  static Watchdog dog;
  return dog;
}

std::mutex turn_mutex;
std::mutex pool_mutex;
std::map<std::pair<int, std::size_t>, std::vector<void*>> pool; // by device and size

} // namespace

Index setting(const char* variable, Index otherwise) {
  const char* found = std::getenv(variable);
  if (found == nullptr || *found == '\0') return otherwise;
  const std::string text = found;
  Index value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || value < 0)
    abandon(std::string(variable) + " is \"" + text + "\": it must be a whole number, 0 or more");
  return value;
}

void in_parallel(Index count, const std::function<void(Index)>& task) {
  // A container often sees more cores than it may use.
  static const Index cores = setting("GEMM_TEST_THREADS", std::min(std::thread::hardware_concurrency(), 16U));
  std::atomic<Index> next = 0;
  const auto work = [&] {
    for (Index index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::jthread> others;
  for (Index started = 1; started < std::min(count, cores); ++started) others.emplace_back(work);
  work();
}

void in_threads(Index count, const std::function<void(Index)>& task) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (Index index = 0; index < count; ++index) threads.emplace_back(task, index);
}

const Gpu& gpu() {
  static const Gpu found = [] {
    Gpu current;
    if (const Status status = current_gpu(current); !status) abandon(status.message());
    return current;
  }();
  return found;
}

bool can_run(Arch arch) {
  static const auto found = [] {
    int major = 0;
    int minor = 0;
    if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess) return build_arch;
    must(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0));
    const Index real = 10 * major + minor;
    return static_cast<Arch>(std::min(real, setting("GEMM_MAX_ARCH", real)));
  }();
  return can_build(arch) && (arch == Arch::sm90 ? found == arch : found >= arch);
}

cudaStream_t stream() {
  thread_local const Stream own;
  return own.handle();
}

Stream::Stream() { must(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
Stream::~Stream() { cudaStreamDestroy(handle_); }

void must(cudaError_t error) {
  if (error != cudaSuccess) watchdog().blame(std::string("CUDA ERROR ") + cudaGetErrorName(error));
}

Turn::Turn(const std::string& line) : lock_(turn_mutex) { watchdog().watch(line); }
Turn::~Turn() { watchdog().rest(); }

Buffer::Buffer(std::size_t bytes, bool exact) : bytes_(exact ? bytes : std::bit_ceil(bytes)), exact_(exact) {
  must(cudaGetDevice(&device_));
  if (!exact) {
    const std::scoped_lock lock(pool_mutex);
    if (std::vector<void*>& spare = pool[{device_, bytes_}]; !spare.empty()) {
      data_ = spare.back();
      spare.pop_back();
      return;
    }
  }
  must(cudaMalloc(&data_, bytes_));
}

Buffer::~Buffer() {
  const std::scoped_lock lock(pool_mutex);
  if (exact_) must(cudaFree(data_));
  else pool[{device_, bytes_}].push_back(data_);
}

} // namespace harness
