// Configs, views and epilogues as a plain header, for the files that both Clang and nvcc read.
// The names are the very ones that `import gemm;` exports.
#pragma once

#include "../../modules/core/api/options.hpp"
#include "../../modules/core/api/valid.hpp"
#include "../../modules/core/contract/kernel.hpp"

// Lets an epilogue call a function that is not constexpr, such as one that uses device intrinsics.
#ifdef __CUDACC__
#define GEMM_HOST_DEVICE __host__ __device__
#else
#define GEMM_HOST_DEVICE
#endif
