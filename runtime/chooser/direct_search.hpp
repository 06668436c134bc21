// The search among the direct kernels.
#pragma once

#include "search.hpp"

namespace gemm::detail {

// Replaces `best` with a direct kernel's decision, if one has a lower estimate.
void improve_with_direct(const Problem& problem, const Request& request, const Gpu& gpu, Decision& best);

// Appends the direct kernels' decisions.
void list_direct(const Problem& problem, const Request& request, const Gpu& gpu, std::vector<Decision>& all);

} // namespace gemm::detail
