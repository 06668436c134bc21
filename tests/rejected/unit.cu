// A kernel unit that compiles as it stands, and not with -DSTAGES=9.
#include <gemm/kernel.cuh>

#ifndef STAGES
#define STAGES 2
#endif

constexpr gemm::Operand operand{gemm::Type::f16};
constexpr gemm::Config config{.arch = gemm::Arch::sm75, .a = operand, .b = operand, .d = operand, .stages = STAGES};
GEMM_KERNEL(config);
