// Launching the kernels that prepare operands.
#pragma once

#include "../../modules/core/contract/weights/passes.hpp"
#include "../context.hpp"

namespace gemm::detail {

// With a thread for each of `items`, as far as that fills the GPU.
inline Status launch_pass(const Context& context, const Options& options, WeightPass pass, Index items,
                          std::initializer_list<const void*> arguments) {
  const int blocks = striding_blocks(context, options, ceil_div(items, weight_pass_threads), 256);
  return launch_kernel(context, weight_pass_address(pass), {blocks, weight_pass_threads}, options, arguments);
}

} // namespace gemm::detail
