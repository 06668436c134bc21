// The device memory in which a call keeps partial sums and repacked operands.
#pragma once

#include "context.hpp"

#include <memory>

namespace gemm::detail {

class GraphScratch;
struct ScratchBuffer;

// A call's scratch memory: the caller's workspace, or else the library's. It must outlive the call's last launch, and
// the memory then stays the call's until the stream has passed it.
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
  cudaStream_t stream_ = nullptr;
  ScratchBuffer* borrowed_ = nullptr; // from graph_ if there is one, and otherwise from pool_
  ScratchPool* pool_ = nullptr;
  std::shared_ptr<GraphScratch> graph_;
  bool stream_ordered_ = false; // data_ is from cudaMallocAsync

  Status borrow(const Context& context, std::size_t bytes);
};

} // namespace gemm::detail
