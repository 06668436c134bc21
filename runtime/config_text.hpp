// A Config in the words of the C API, such as "tile=128x256x64 cluster=2x1 a.type=bf16".
#pragma once

#include "../modules/core/api/choice.hpp"

namespace gemm::detail {

// What `words` leave open of the operands is as in an f16 linear layer.
Status read_config(std::string_view words, Config& config);

// The same for a call. The types, orders, alignments and groups default to the problem's, and the architecture to the
// GPU's. A vector that lies in both orders is given the Config's.
Status read_config_for(std::string_view words, Problem& problem, Config& config);

// Every field, one to a line.
std::string words_of(const Config& config);
std::string words_of(const Plan& plan);

} // namespace gemm::detail
