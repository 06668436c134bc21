// The entry points of the shared library, which the module's functions call.
#pragma once

#include "../contract/kernel.hpp"
#include "choice.hpp"

#include <vector>

#pragma GCC visibility push(default)
namespace gemm::detail {

// `forced` replaces the chooser's pick, and `gpu` the current GPU; either may be null.
Status matmul(const Problem& problem, const Choice* forced);
Choice choose(const Problem& problem, const Gpu* gpu);
std::vector<Choice> candidates(const Problem& problem, const Gpu* gpu);
std::vector<BuiltIn> built_in_kernels();

Status run(const Plan& plan, const KernelCode& code, const Problem& problem, const void* functor);
std::size_t workspace_bytes(const Plan& plan, const Problem& problem);

Status current_gpu(Gpu& gpu);
Status release_memory();
Status device_allocate(void*& pointer, std::size_t bytes);
void device_free(void* pointer);
Status device_copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream);
Status synchronize(CUstream_st* stream);

} // namespace gemm::detail
#pragma GCC visibility pop
