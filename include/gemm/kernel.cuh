// For a kernel unit: a .cu file that compiles Configs. gemm_add_kernels writes such units.
#pragma once

#include "../../kernels/functor_check.cuh"
#include "../../kernels/instantiate.cuh"
#include "config.hpp"

// GEMM_KERNEL(config); or GEMM_KERNEL(config, Epilogue); at global scope, once in a program.
#ifdef GEMM_PROBE_EPILOGUES
#define GEMM_KERNEL(...) template struct gemm::detail::FunctorCheck<__VA_ARGS__>
#else
#define GEMM_KERNEL(...)                                                                                               \
  template struct gemm::detail::FunctorCheck<__VA_ARGS__>;                                                             \
  template struct gemm::detail::Compile_this_Config_with_gemm_add_kernels_in_CMake<__VA_ARGS__>
#endif
