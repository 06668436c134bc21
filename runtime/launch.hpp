// The launch path that run and matmul share: from a problem and a Tiling to the parts' Arguments, and onto the GPU.
#pragma once

#include "context.hpp"
#include "kernel_set.hpp"
#include "tiling.hpp"

namespace gemm::detail {

// The error for a Tiling that met an obstacle.
Status explain(Obstacle obstacle, const Tiling& tiling, const Plan& plan, const Shape& shape);

// For a valid problem whose operands suit the kernels. `scratch` holds the Tiling's workspace. A panel starts at
// `first_row` of the whole product.
Status launch(const Context& context, const KernelSet& set, const void* functor, const Problem& problem,
              const Shape& shape, const Tiling& tiling, char* scratch, Index first_row = 0);

// For a valid problem with an empty D: the sums of nothing, and its largest magnitude, are 0.
Status tally_nothing(const Problem& problem);

} // namespace gemm::detail
