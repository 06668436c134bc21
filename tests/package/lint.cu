// Not built. clang-tidy reads the headers of kernels/ through this unit, which has one kernel of each policy.
#include <gemm/kernel.cuh>

constexpr gemm::Config with(gemm::Math math, int alignment = 0) {
  const gemm::Operand operand{gemm::Type::f16, gemm::Order::row_major, alignment};
  return {.a = operand, .b = operand, .d = operand, .math = math};
}

GEMM_KERNEL(with(gemm::Math::wgmma));
GEMM_KERNEL(with(gemm::Math::wgmma, 2));
GEMM_KERNEL(with(gemm::Math::mma));
GEMM_KERNEL(with(gemm::Math::wmma));
GEMM_KERNEL(with(gemm::Math::simt));
