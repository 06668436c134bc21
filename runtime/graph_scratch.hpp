// The scratch memory of calls that are captured into a CUDA graph.
#pragma once

#include "scratch_pool.hpp"

#include <map>
#include <memory>
#include <span>

namespace gemm::detail {

// What CUDA says about a stream's capture. The rest is valid only if the status is "active".
struct Capture {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  std::span<const cudaGraphNode_t> last_nodes; // which the next node will follow; valid until the stream is next used
};

Status capture_of(cudaStream_t stream, Capture& capture);

// The buffers of one capture. The graph owns them through a CUDA user object, which its clones and instances inherit,
// and they go back to the pool when the last of those is gone. A call reuses the buffer of one that it is sure to
// follow, so a graph holds a few buffers for each branch, however many products it has.
class GraphScratch {
public:
  explicit GraphScratch(ScratchPool& pool) : pool_(pool) {}
  GraphScratch(const GraphScratch&) = delete;
  GraphScratch& operator=(const GraphScratch&) = delete;
  ~GraphScratch() { pool_.put_back(buffers_); }

  static Status of(const Capture& capture, ScratchPool& pool, std::shared_ptr<GraphScratch>& scratch);

  // A buffer for the next call in the capture, to be given back after the call's last launch.
  Status borrow(const Capture& capture, std::size_t bytes, ScratchBuffer*& buffer);
  void give_back(ScratchBuffer& buffer, cudaStream_t stream);

private:
  ScratchPool& pool_;
  std::mutex mutex_; // several threads may capture branches of one graph
  ScratchBuffers buffers_;
  std::map<cudaGraphNode_t, ScratchBuffer*> free_after_; // the node that ends the last call that used each buffer
};

} // namespace gemm::detail
