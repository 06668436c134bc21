// For a kernel unit: a .cu file that compiles Configs. gemm_add_kernels writes such units.
#pragma once

#include "../../kernels/instantiate.cuh"
#include "config.hpp"

// GEMM_KERNEL(config); or GEMM_KERNEL(config, Epilogue); at global scope, once in a program.
#define GEMM_KERNEL(...) template struct gemm::detail::Compile_this_Config_with_gemm_add_kernels_in_CMake<__VA_ARGS__>
