// From a kernel's source to its machine code: from the disk cache, or else by NVRTC, which is loaded on first use.
#pragma once

#include "../../modules/core/api/status.hpp"

namespace gemm::detail {

struct KernelSource {
  std::string text;   // it may include the embedded headers
  std::string kernel; // the template's instance, as C++
  std::string name;   // for people
  bool has_users_code = false;
};

struct MachineCode {
  std::string symbol;
  std::string cubin;
  int spilled_bytes = 0;
  bool from_cache = false;
};

// `capability` is the GPU's, such as 90.
Status machine_code_of(const KernelSource& source, int capability, MachineCode& code);

} // namespace gemm::detail
