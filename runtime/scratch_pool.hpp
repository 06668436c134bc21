// The device memory that the library keeps for calls that have no workspace.
//
// CUDA's stream-ordered allocator would put memory nodes into graphs, and some GPUs lack it. So the pool holds plain
// allocations, and must itself know when the GPU has finished with one. An event behind each call tells it, but costs
// host time and keeps the next kernel from starting early. A stream that keeps coming back therefore has a buffer
// reserved for it, which needs no event because the stream's calls run in order.
#pragma once

#include "driver.hpp"

#include <atomic>
#include <list>
#include <mutex>
#include <optional>

namespace gemm::detail {

// A stream's handle is reused once the stream is destroyed, though its work may still be running. These ids are not.
struct StreamId {
  unsigned long long context = 0;
  unsigned long long stream = 0;
  bool operator==(const StreamId&) const = default;
};

struct ScratchBuffer {
  void* data = nullptr;
  std::size_t bytes = 0;
  cudaEvent_t finished = nullptr; // recorded behind the last call, unless the buffer is reserved
  std::optional<StreamId> user{}; // the stream that can use it without waiting
  bool reserved = false;          // for `user` alone
  bool lent = false;              // a thread is launching a call's kernels with it
  std::uint64_t uses = 0;         // by `user`, since it took the buffer over
  std::uint64_t last_loan = 0;    // the pool's count of loans when it was last lent
};

// Buffers change hands by splicing, which keeps their addresses and cannot fail.
using ScratchBuffers = std::list<ScratchBuffer>;

class ScratchPool {
public:
  // The pool frees buffers rather than hold more than this. Those that graphs own do not count.
  static constexpr std::size_t limit_bytes = 256 << 20;
  // The rest stays shared, so that any number of streams can be served.
  static constexpr std::size_t reserved_limit_bytes = limit_bytes / 2;

  ScratchPool(const Driver& driver, CUcontext owner) : driver_(driver), owner_(owner) {}

  // A buffer for one call in a stream that is not being captured, to be given back after the call's last launch.
  Status borrow(StreamId user, cudaStream_t stream, std::size_t bytes, ScratchBuffer*& buffer);
  void give_back(ScratchBuffer& buffer, cudaStream_t stream);

  // Moves a buffer that nothing on the GPU uses to the end of `owned`, for a graph.
  Status take(std::size_t bytes, ScratchBuffers& owned);
  // Takes back the buffers of a graph that can no longer run. It makes no CUDA call and waits for none.
  void put_back(ScratchBuffers& owned);

  // Frees every buffer that neither a graph nor another thread's call has.
  Status release();

private:
  Driver driver_;
  CUcontext owner_;        // of the memory: never a green context
  std::mutex mutex_;       // never held while waiting for the GPU
  ScratchBuffers buffers_; // the most recently lent comes first
  std::uint64_t loans_ = 0;
  std::mutex returned_mutex_; // never held during a CUDA call
  ScratchBuffers returned_;   // by put_back, and not yet in buffers_
  std::atomic<bool> any_returned_ = false;

  // These need mutex_ held.
  ScratchBuffer* lend(ScratchBuffers::iterator buffer, StreamId user);
  ScratchBuffers::iterator find_shared(cudaStream_t stream, std::size_t bytes);
  void share_outgrown(StreamId user, cudaStream_t stream);
  [[nodiscard]] bool is_idle(const ScratchBuffer& buffer) const;
  [[nodiscard]] std::size_t held_bytes(bool only_reserved = false) const;

  Status adopt_returned();
  Status allocate(std::size_t bytes, ScratchBuffers& into);
  Status free_if(auto unwanted);
  Status free(const ScratchBuffers& buffers) const;
};

} // namespace gemm::detail
