// Quantised weights as a checkpoint stores them.
#pragma once

#include "any_view.hpp"

namespace gemm {

// How the tensors are arranged. There are N outputs, K inputs and G groups along K, and a word holds W codes: 8 of
// int4, or 4 of int8.
enum class WeightFormat {
  plain = 0,                  // codes N x K, or u8 N x K/2 with the first in the low bits; the rest N x G
  gptq = 1,                   // s32 codes K/W x N, scales G x N, and s32 zero points G x N/W that are stored less 1
  gptq_v2 = 2,                // the same, with the zero points as they are
  awq = 3,                    // s32 codes K x N/W, scales G x N and s32 zero points G x N/W, in AWQ's order of columns
  compressed_tensors = 4,     // s32 codes N x K/W, scales N x G and s32 zero points N/W x G
  dense = 5,                  // `codes` are f16, bf16 or f32 weights of N x K, which are rounded to the nearest
  dense_with_zero_points = 6, // the same, with a zero point for each group
};

// weight = global_scale * scale * (code - zero point). A batch of matrices, such as the experts of a layer, is packed
// as one.
struct StoredWeights {
  WeightType type = WeightType::int4;
  WeightFormat format = WeightFormat::plain;
  AnyView codes{};
  AnyView scales{};
  AnyView zero_points{};  // for int4 and int8; without them, the middle of the codes' range
  int group_size = 0;     // 32, 64, a multiple of 128, or -1 for all of K; 0 leaves it to the scales' extents
  AnyView group_index{};  // for act-order: a vector of s32 with the group of each k
  AnyView global_scale{}; // f32: 1 x 1, or N x 1
  bool global_scale_divides = false;
  std::int64_t k = 0; // if the last word of a row's codes is not full
};

} // namespace gemm
