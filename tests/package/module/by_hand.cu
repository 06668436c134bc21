#include "kernels.hpp"
#include <gemm/kernel.cuh>
GEMM_KERNEL(small, Negate);
