// Tensor maps: how TMA is told about a matrix.
#pragma once

#include "../modules/core/contract/launch.hpp"
#include "driver.hpp"

namespace gemm::detail {

// It keeps the first failure, so that the parts need not report any.
class DriverMapEncoder final : public MapEncoder {
public:
  explicit DriverMapEncoder(const Driver& driver) : driver_(driver) {}

  Status status() const {
    if (result_ == CUDA_SUCCESS) return {};
    return Status(Code::cuda_error, "encoding a tensor map failed with driver error ", static_cast<int>(result_));
  }

  void encode(TensorMap& map, const AnyView& view, Type type, BoxShape box) override {
    const int size = bytes(type);
    const bool batched = is_batched(view);
    const auto wide = [](Index value) { return static_cast<cuuint64_t>(value); };
    const Index batches = box.ragged ? view.lines() : batched ? view.batches : 1;
    const cuuint64_t extents[] = {wide(view.line_length()), wide(view.lines()), wide(batches)};
    // The stride of a dimension of one is never used, but must be a multiple of 16 all the same.
    const cuuint64_t pitch = round_up(wide((view.lines() > 1 ? view.pitch : view.line_length()) * size), 16);
    const cuuint64_t strides[] = {pitch, batched ? wide(view.batch_stride * size) : pitch};
    const cuuint32_t sides[] = {static_cast<cuuint32_t>(box.line_bytes / size), static_cast<cuuint32_t>(box.lines), 1};
    const cuuint32_t steps[] = {1, 1, 1};
    const CUtensorMapDataType element = type == Type::tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                        : type == Type::f32
                                            ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 // which adds subnormals too
                                        : size == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                        : size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                    : CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const CUtensorMapSwizzle swizzle = box.line_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : box.line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                       : box.line_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                              : CU_TENSOR_MAP_SWIZZLE_NONE;
    const CUresult result = driver_.encode_tensor_map(
        reinterpret_cast<CUtensorMap*>(&map), element, 3, const_cast<void*>(view.data()), extents, strides, sides,
        steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
        box.reads_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result_ == CUDA_SUCCESS) result_ = result;
  }

private:
  const Driver& driver_;
  CUresult result_ = CUDA_SUCCESS;
};

} // namespace gemm::detail
