// The machine that tests run on: its settings, its threads, and the GPU's streams, memory and watchdog.
module;
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
export module harness:machine;
import :cases;

export namespace harness {

// The number in an environment variable.
Index setting(const char* variable, Index otherwise);

// Calls `task` with 0 .. count - 1, from as many threads as there are cores.
void in_parallel(Index count, const std::function<void(Index)>& task);

// The same, with a new thread for each call.
void in_threads(Index count, const std::function<void(Index)>& task);

const Gpu& gpu();

// Whether this build has an architecture's instructions, and the GPU under GEMM_MAX_ARCH has them too. Unlike gpu(), it
// creates no CUDA context, so a test of a process's first call can ask.
bool can_run(Arch arch);

// The calling thread's own.
cudaStream_t stream();

// A new stream of the current context, which does not wait for the default stream.
class Stream {
public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  [[nodiscard]] cudaStream_t handle() const { return handle_; }

private:
  cudaStream_t handle_ = nullptr;
};

// A CUDA error spoils every later call, so this ends the program and names the case that has the Turn.
void must(cudaError_t error);

// One case at a time has kernels on the GPU, so that a fault or a hang has one culprit. A Turn that lasts longer
// than GEMM_TEST_PATIENCE_S ends the program.
class Turn {
public:
  explicit Turn(const std::string& line);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

private:
  std::scoped_lock<std::mutex> lock_;
};

// Device memory, which goes back to a pool unless it must have its exact size.
class Buffer {
public:
  explicit Buffer(std::size_t bytes, bool exact = false);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

private:
  void* data_ = nullptr;
  std::size_t bytes_;
  bool exact_;
  int device_ = 0;
};

} // namespace harness
