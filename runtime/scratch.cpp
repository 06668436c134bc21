#include "scratch.hpp"

#include "../modules/core/api/addresses.hpp"
#include "../modules/core/api/library.hpp"
#include "graph_scratch.hpp"

namespace gemm::detail {
namespace {

Status require_workspace(const Problem& problem, std::size_t bytes) {
  const Workspace& given = problem.options.workspace;
  if (given.data == nullptr) return invalid("the workspace is a null pointer");
  if (given.bytes < bytes)
    return Status(Code::workspace_too_small, "the workspace has ", given.bytes, " bytes, but this call needs ", bytes);
  if (reinterpret_cast<std::uintptr_t>(given.data) % 16 != 0)
    return invalid("the workspace is not aligned to 16 bytes");
  const AnyView used(Type::u8, given.data, 1, static_cast<Index>(bytes));
  const auto apart = [&](std::string_view label, const AnyView& view) {
    return may_overlap(used, view) ? invalid("the workspace overlaps ", label) : Status{};
  };
  GEMM_TRY(apart("D", problem.d));
  GEMM_TRY(for_each_extra_output(problem, apart));
  return for_each_input(problem, apart);
}

} // namespace

Status Scratch::acquire(const Context& context, const Problem& problem, std::size_t bytes) {
  if (bytes == 0) return {};
  const Workspace& given = problem.options.workspace;
  stream_ = problem.options.stream;
  if (given.data == nullptr && given.bytes == 0) return borrow(context, bytes);
  data_ = given.data;
  return require_workspace(problem, bytes);
}

Status Scratch::borrow(const Context& context, std::size_t bytes) {
  pool_ = context.pool;
  Capture capture;
  GEMM_TRY(capture_of(stream_, capture));
  if (capture.status == cudaStreamCaptureStatusInvalidated)
    return status_of(cudaErrorStreamCaptureInvalidated, "launching a kernel");
  if (capture.status == cudaStreamCaptureStatusActive) {
    GEMM_TRY(GraphScratch::of(capture, *pool_, graph_));
    GEMM_TRY(graph_->borrow(capture, bytes, borrowed_));
    data_ = borrowed_->data;
    return {};
  }
  const RelaxedCapture relaxed; // another thread may be capturing
  // This is too much to keep. CUDA's allocator, where the GPU has it, frees it behind the call without anyone waiting.
  if (bytes > ScratchPool::reserved_limit_bytes) {
    stream_ordered_ = status_of(cudaMallocAsync(&data_, bytes, stream_), "allocating scratch memory").ok();
    if (stream_ordered_) return {};
  }
  StreamId user{.context = context.id};
  // This must come after the test for a capture: asking a stream that is being captured for its id ruins the capture.
  GEMM_TRY(status_of(cudaStreamGetId(stream_, &user.stream), "identifying the stream"));
  GEMM_TRY(pool_->borrow(user, stream_, bytes, borrowed_));
  data_ = borrowed_->data;
  return {};
}

Scratch::~Scratch() {
  if (stream_ordered_) {
    const RelaxedCapture relaxed;
    cudaFreeAsync(data_, stream_);
  } else if (borrowed_ != nullptr) {
    if (graph_ != nullptr) graph_->give_back(*borrowed_, stream_);
    else pool_->give_back(*borrowed_, stream_);
  }
}

Status release_memory() {
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  return context->pool->release();
}

} // namespace gemm::detail
