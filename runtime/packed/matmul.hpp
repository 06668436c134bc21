// matmul for a B of packed weights. Each function takes a valid problem with something to write.
#pragma once

#include "../context.hpp"

#include <vector>

namespace gemm::detail {

Status packed_matmul(const Context& context, const Gpu& gpu, const Problem& problem, const Choice* forced);

// What it would do, and then every other way if `all`.
Status packed_choices(const Problem& problem, const Gpu& gpu, bool all, std::vector<Choice>& choices);

} // namespace gemm::detail
