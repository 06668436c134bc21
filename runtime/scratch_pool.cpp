#include "scratch_pool.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace gemm::detail {
namespace {

// Streams that are made for a few calls and then destroyed should not tie buffers up.
constexpr std::uint64_t uses_before_reserving = 8;
// A reserved buffer that was passed over for this many loans probably belongs to a stream that is gone.
constexpr std::uint64_t loans_until_stale = 1024;

// Powers of two let a stream whose calls grow outgrow its buffer only a few times.
std::size_t rounded_up(std::size_t bytes) {
  constexpr std::size_t least_bytes = 1 << 20;
  return bytes > ScratchPool::reserved_limit_bytes ? bytes : std::bit_ceil(std::max(bytes, least_bytes));
}

bool is_shared(const ScratchBuffer& buffer) { return !buffer.reserved && !buffer.lent; }

bool record_use(const ScratchBuffer& buffer, cudaStream_t stream) {
  return status_of(cudaEventRecord(buffer.finished, stream), "recording an event").ok();
}

} // namespace

// cudaFree waits for the GPU, which makes it safe for a buffer that is still in use. That is the only way to get a
// reserved buffer back, because its stream may no longer exist to be asked.
Status ScratchPool::free(const ScratchBuffers& buffers) const {
  if (buffers.empty()) return {};
  const RelaxedCapture relaxed;
  const PushedContext pushed(driver_, owner_);
  GEMM_TRY(pushed.status());
  for (const ScratchBuffer& buffer : buffers) {
    GEMM_TRY(status_of(cudaFree(buffer.data), "freeing scratch memory"));
    GEMM_TRY(status_of(cudaEventDestroy(buffer.finished), "freeing scratch memory"));
  }
  return {};
}

// Frees the buffers that are not lent and for which `unwanted`, which is called with the lock held, is true.
Status ScratchPool::free_if(auto unwanted) {
  ScratchBuffers removed;
  {
    const std::scoped_lock lock(mutex_);
    for (auto next = buffers_.begin(); next != buffers_.end();)
      if (const auto buffer = next++; !buffer->lent && unwanted(*buffer))
        removed.splice(removed.end(), buffers_, buffer);
  }
  return free(removed);
}

Status ScratchPool::allocate(std::size_t bytes, ScratchBuffers& into) {
  ScratchBuffers made(1);
  ScratchBuffer& buffer = made.front();
  const PushedContext pushed(driver_, owner_); // a green context may be destroyed while the buffer lives
  GEMM_TRY(pushed.status());
  const auto allocate_bytes = [&](std::size_t count) {
    buffer.bytes = count;
    return status_of(cudaMalloc(&buffer.data, count), text("allocating ", count, " bytes of scratch memory"));
  };
  Status status = allocate_bytes(rounded_up(bytes));
  if (status.code() == Code::out_of_memory) {
    GEMM_TRY(release());
    status = allocate_bytes(bytes);
  }
  GEMM_TRY(status);
  status = status_of(cudaEventCreateWithFlags(&buffer.finished, cudaEventDisableTiming), "creating an event");
  if (status.ok()) into.splice(into.end(), made);
  else cudaFree(buffer.data);
  return status;
}

std::size_t ScratchPool::held_bytes(bool only_reserved) const {
  std::size_t bytes = 0;
  for (const ScratchBuffer& buffer : buffers_) bytes += buffer.reserved || !only_reserved ? buffer.bytes : 0;
  return bytes;
}

bool ScratchPool::is_idle(const ScratchBuffer& buffer) const {
  return is_shared(buffer) && driver_.query_event(buffer.finished) == CUDA_SUCCESS;
}

ScratchBuffer* ScratchPool::lend(ScratchBuffers::iterator buffer, StreamId user) {
  buffer->uses = buffer->user == user ? buffer->uses + 1 : 1;
  buffer->user = user;
  buffer->lent = true;
  buffer->last_loan = ++loans_;
  buffers_.splice(buffers_.begin(), buffers_, buffer);
  return &*buffer;
}

// A stream that needs a larger buffer will use that one for its small calls too.
void ScratchPool::share_outgrown(StreamId user, cudaStream_t stream) {
  for (ScratchBuffer& buffer : buffers_) {
    if (buffer.lent || buffer.user != user || (buffer.reserved && !record_use(buffer, stream))) continue;
    buffer.reserved = false;
    buffer.user.reset();
  }
}

// The smallest idle buffer that is large enough. If there is none and the pool may not grow, the stream is made to wait
// for the buffer that was lent longest ago. The host does not wait.
ScratchBuffers::iterator ScratchPool::find_shared(cudaStream_t stream, std::size_t bytes) {
  const auto none = buffers_.end();
  auto smallest_idle = none;
  auto oldest = none;
  for (auto buffer = buffers_.begin(); buffer != none; ++buffer) {
    if (!is_shared(*buffer) || buffer->bytes < bytes) continue;
    oldest = buffer;
    if ((smallest_idle == none || buffer->bytes < smallest_idle->bytes) && is_idle(*buffer)) smallest_idle = buffer;
  }
  if (smallest_idle != none) return smallest_idle;
  if (oldest == none || held_bytes() + rounded_up(bytes) <= limit_bytes) return none;
  return status_of(cudaStreamWaitEvent(stream, oldest->finished), "waiting for an event").ok() ? oldest : none;
}

Status ScratchPool::borrow(StreamId user, cudaStream_t stream, std::size_t bytes, ScratchBuffer*& buffer) {
  GEMM_TRY(adopt_returned());
  std::unique_lock lock(mutex_);
  // If another thread is in the middle of a call in this stream, its buffer is lent: their kernels may interleave.
  auto found = std::ranges::find_if(
      buffers_, [&](const ScratchBuffer& each) { return each.user == user && !each.lent && each.bytes >= bytes; });
  if (found == buffers_.end()) {
    const RelaxedCapture relaxed;
    share_outgrown(user, stream);
    found = find_shared(stream, bytes);
    if (found == buffers_.end()) {
      lock.unlock();
      GEMM_TRY(free_if([&](const ScratchBuffer& each) {
        return !each.reserved && each.bytes < bytes && held_bytes() + rounded_up(bytes) > limit_bytes;
      }));
      ScratchBuffers made;
      GEMM_TRY(allocate(bytes, made));
      lock.lock();
      buffers_.splice(buffers_.begin(), made);
      found = buffers_.begin();
    }
  }
  buffer = lend(found, user);
  return {};
}

void ScratchPool::give_back(ScratchBuffer& buffer, cudaStream_t stream) {
  std::unique_lock lock(mutex_);
  if (!buffer.reserved && buffer.uses >= uses_before_reserving)
    buffer.reserved = held_bytes(true) + buffer.bytes <= reserved_limit_bytes;
  if (!buffer.reserved) {
    lock.unlock(); // recording blocks while the stream's queue is full
    // This stream has long deserved a reservation, so make room for its next call to get one. If that fails, the
    // context is broken, which the next call will report.
    if (buffer.uses % loans_until_stale == 0 && buffer.bytes <= reserved_limit_bytes)
      std::ignore = free_if(
          [&](const ScratchBuffer& each) { return each.reserved && loans_ - each.last_loan >= loans_until_stale; });
    const bool recorded = record_use(buffer, stream);
    lock.lock();
    buffer.reserved = !recorded; // without the event, no other stream can know when it is safe
  }
  buffer.lent = false;
}

Status ScratchPool::take(std::size_t bytes, ScratchBuffers& owned) {
  const RelaxedCapture relaxed;
  GEMM_TRY(adopt_returned());
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        buffers_, [&](const ScratchBuffer& each) { return each.bytes == rounded_up(bytes) && is_idle(each); });
    if (found != buffers_.end()) {
      found->user.reset();
      owned.splice(owned.end(), buffers_, found);
      return {};
    }
  }
  return allocate(bytes, owned);
}

void ScratchPool::put_back(ScratchBuffers& owned) {
  const std::scoped_lock lock(returned_mutex_);
  returned_.splice(returned_.end(), owned);
  any_returned_ = true;
}

// Keeps as many of the buffers that graphs have put back as the limit allows, and frees the others.
Status ScratchPool::adopt_returned() {
  if (!any_returned_) return {};
  ScratchBuffers returned;
  {
    const std::scoped_lock lock(returned_mutex_);
    returned.swap(returned_);
    any_returned_ = false;
  }
  {
    const std::scoped_lock lock(mutex_);
    for (auto next = returned.begin(); next != returned.end();)
      if (const auto buffer = next++; held_bytes() + buffer->bytes <= limit_bytes)
        buffers_.splice(buffers_.end(), returned, buffer);
  }
  return free(returned);
}

Status ScratchPool::release() {
  GEMM_TRY(adopt_returned());
  return free_if([](const ScratchBuffer&) { return true; });
}

} // namespace gemm::detail
