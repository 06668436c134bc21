// Configs, views and epilogues as a plain header, for the files that both Clang and nvcc read.
// The names are the very ones that `import gemm;` exports.
#pragma once

#include "../../modules/core/api/valid.hpp"
#include "../../modules/core/contract/kernel.hpp"
