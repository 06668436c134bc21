// Where no kernel can widen packed weights as it multiplies, panels of them are expanded into scratch memory for the
// 16-bit kernels. Each function takes a valid problem with something to write.
#pragma once

#include "../context.hpp"

namespace gemm::detail {

Choice describe_expansion(const Problem& problem, const Gpu& gpu);

Status multiply_expanded(const Context& context, const Gpu& gpu, const Problem& problem, const Choice* forced);

} // namespace gemm::detail
