// The entry points of the shared library, which the module's functions call.
#pragma once

#include "../contract/kernel.hpp"
#include "../contract/plan.hpp"
#include "choice.hpp"
#include "compiled.hpp"
#include "stored_weights.hpp"

#include <vector>

// cmake/exports.cmake gives these symbols a version. Programs of release 1.0.0 ask for them without one, which any
// version would satisfy, so the tag gives them names that those programs do not find.
#define GEMM_VERSIONED [[gnu::abi_tag("versioned")]]

#pragma GCC visibility push(default)
namespace gemm::detail {

// `forced` replaces the chooser's pick, and `given` the current GPU; either may be null.
GEMM_VERSIONED Status matmul(const Problem& problem, const Choice* forced);
GEMM_VERSIONED Status workspace_needed(const Problem& problem, std::size_t& bytes);
GEMM_VERSIONED Choice choose(const Problem& problem, const Gpu* given);
GEMM_VERSIONED std::vector<Choice> candidates(const Problem& problem, const Gpu* given);
GEMM_VERSIONED std::vector<BuiltIn> built_in_kernels();

GEMM_VERSIONED Status run(const Plan& plan, const KernelCode& code, const Problem& problem, const void* functor);
GEMM_VERSIONED std::size_t workspace_bytes(const Plan& plan, const Problem& problem);

GEMM_VERSIONED Status quantize(const AnyView& x, const AnyMutableView& values, const AnyMutableView& scales,
                               CUstream_st* stream);

GEMM_VERSIONED Status pack(const StoredWeights& stored, void* memory, std::size_t bytes, AnyView& packed,
                           CUstream_st* stream);
GEMM_VERSIONED Status dequantize(const AnyView& packed, const AnyMutableView& to, CUstream_st* stream);

// For a Config that is known only at run time.
GEMM_VERSIONED Status run(const Config& config, const Problem& problem);
GEMM_VERSIONED Status workspace_needed(const Config& config, const Problem& problem, std::size_t& bytes);
GEMM_VERSIONED Compiled compile(const Config& config, const TextEpilogue* epilogue, Arch gpu);

GEMM_VERSIONED Status current_gpu(Gpu& gpu);
GEMM_VERSIONED Status release_memory();
GEMM_VERSIONED Status device_allocate(void*& pointer, std::size_t bytes);
GEMM_VERSIONED void device_free(void* pointer);
GEMM_VERSIONED Status device_copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream);
GEMM_VERSIONED Status synchronize(CUstream_st* stream);

} // namespace gemm::detail
#pragma GCC visibility pop
