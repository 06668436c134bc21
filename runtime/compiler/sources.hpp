// The C++ that NVRTC is given: what kernels/instantiate.cuh does for nvcc, one kernel at a time.
#pragma once

#include "../../modules/core/api/options.hpp"
#include "nvrtc.hpp"

namespace gemm::detail {

// Defines a functor for a valid epilogue that computes in `value`. If `swapped`, the kernel computes D's transpose.
std::string functor_source(const TextEpilogue& epilogue, Type value, bool swapped);

// That functor's members, for a launch on all of D.
TextFunctor<> functor_of(const TextEpilogue& epilogue);

// A kernel of a valid Config, by its number in a KernelSet. `functor` is from functor_source(), or empty.
KernelSource kernel_source(const Config& config, std::string_view functor, int number);

} // namespace gemm::detail
