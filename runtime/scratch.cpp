#include "scratch.hpp"

#include "../modules/core/api/addresses.hpp"

namespace gemm::detail {

Status Scratch::acquire(const Context& context, const Problem& problem, std::size_t bytes) {
  const Workspace& given = problem.options.workspace;
  if (bytes == 0) return {};
  if (given.data == nullptr && given.bytes == 0) {
    stream_ = problem.options.stream;
    const cudaError_t error = cudaMallocFromPoolAsync(&data_, bytes, context.pool, stream_);
    pooled_ = error == cudaSuccess;
    return pooled_ ? Status{} : status_of(error, text("allocating ", bytes, " bytes of scratch memory"));
  }
  if (given.data == nullptr) return invalid("the workspace is a null pointer");
  if (given.bytes < bytes)
    return Status(Code::workspace_too_small, "the workspace has ", given.bytes, " bytes, but this call needs ", bytes);
  if (reinterpret_cast<std::uintptr_t>(given.data) % 16 != 0)
    return invalid("the workspace is not aligned to 16 bytes");
  data_ = given.data;
  const AnyView used(Type::u8, data_, 1, static_cast<Index>(bytes));
  const auto apart = [&](std::string_view label, const AnyView& view) {
    return may_overlap(used, view) ? invalid("the workspace overlaps ", label) : Status{};
  };
  GEMM_TRY(apart("D", problem.d));
  return for_each_input(problem, apart);
}

Scratch::~Scratch() {
  if (pooled_) cudaFreeAsync(data_, stream_);
}

} // namespace gemm::detail
