// The device memory in which a call keeps partial sums and repacked operands.
#pragma once

#include "context.hpp"

namespace gemm::detail {

// A call's scratch memory: the caller's workspace, or else the pool's until the stream has passed the call.
class Scratch {
public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  Status acquire(const Context& context, const Problem& problem, std::size_t bytes);
  [[nodiscard]] char* data() const { return static_cast<char*>(data_); }

private:
  void* data_ = nullptr;
  bool pooled_ = false;
  cudaStream_t stream_ = nullptr;
};

} // namespace gemm::detail
