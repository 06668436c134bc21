// All that the extension asks of CUDA itself. The tests have a second implementation, for host memory.
#pragma once

#include "dlpack.hpp"

#include <cstddef>
#include <functional>

struct CUstream_st;

namespace gemm::python::device {

// Where the library's operands must be, in DLPack's terms and in PyTorch's.
extern const dlpack::DeviceType type;
extern const char* const name;

// These raise a Python exception if they fail.
int current();
void wait_for_default_stream();
void* allocate(std::size_t bytes);
void copy(void* to, const void* from, std::size_t bytes);
int enter(int id); // makes a device current, and returns the one that was
int count_sms(int id);
// The time that the GPU takes for what `queue` puts into a stream, when that is repeated. It waits for the device.
double microseconds(const std::function<void(CUstream_st*)>& queue);

void leave(int id, int previous) noexcept;
void release(void* memory) noexcept;

// The library runs on the current device, which need not be the arrays' own.
class Guard {
public:
  explicit Guard(int id) : id_(id), previous_(enter(id)) {}
  Guard(const Guard&) = delete;
  ~Guard() { leave(id_, previous_); }

private:
  int id_;
  int previous_;
};

} // namespace gemm::python::device
