// What nvcc says about a failed concept. As in cases.cpp, -DBREAK=case changes one value.
#include <gemm/config.hpp>

#ifndef BREAK
#define BREAK none
#endif

enum class Case { none, valid, valid_part };

constexpr gemm::Config with_stages(int stages) {
  const gemm::Operand operand{gemm::Type::f16};
  return {.arch = gemm::Arch::sm90, .a = operand, .b = operand, .d = operand, .stages = stages};
}

// output for valid: shared_memory: 9 stages need 4\d{5} bytes .* limit on sm90 is 232448
static_assert(gemm::Valid<with_stages(Case::BREAK == Case::valid ? 9 : 4)>);

// output for valid_part: stage_range: stages is 1, but it must be from 2 to 32
static_assert(gemm::ValidStages<with_stages(Case::BREAK == Case::valid_part ? 1 : 4)>);
