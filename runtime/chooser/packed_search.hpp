// The search for a product with packed weights.
#pragma once

#include "search.hpp"

namespace gemm::detail {

// As search_best and search_all. The weights are expanded only where no kernel can widen them as it multiplies.
Status search_best_packed(const Request& request, const Gpu& gpu, Decision& best);
Status search_all_packed(const Request& request, const Gpu& gpu, std::vector<Decision>& all);

} // namespace gemm::detail
