// The kernels of one Config, as the host knows them.
#pragma once

#include "../modules/core/api/status.hpp"
#include "../modules/core/contract/parts.hpp"
#include "kernel_address.hpp"

namespace gemm::detail {

// Supplies kernels that nvcc has not compiled.
class KernelCompiler {
public:
  virtual Status find(int number, KernelAddress& kernel) = 0;

protected:
  ~KernelCompiler() = default;
};

struct KernelSet {
  // The kernels that multiply are numbered as in `kernels`, and these follow.
  static constexpr int reduce = max_kernels;
  static constexpr int reduce_for_training = max_kernels + 1;

  Build build;
  KernelCode code;
  Kernels kernels{build};
  Variants variants{build.plan, build.flexible};
  KernelCompiler* compiler = nullptr; // in place of `code`

  Status find(int number, KernelAddress& kernel) const {
    if (compiler != nullptr) return compiler->find(number, kernel);
    kernel = number < reduce ? code.multiply[number] : number == reduce ? code.reduce : code.reduce_for_training;
    return {};
  }
};

} // namespace gemm::detail
