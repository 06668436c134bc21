// Packing weights on the GPU, and writing them out again.
#include "../../modules/core/api/library.hpp"
#include "../../modules/core/api/validate_weights.hpp"
#include "../call.hpp"
#include "passes.hpp"

namespace gemm::detail {
namespace {

// The host sorts K, once, so that it can name an entry that is wrong.
Status read_order(const StoredShape& shape, const AnyView& group_index, cudaStream_t stream,
                  std::vector<std::int32_t>& order) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  GEMM_TRY(status_of(cudaStreamIsCapturing(stream, &capture), "reading group_index"));
  if (capture != cudaStreamCaptureStatusNone)
    return unsupported("packing with a group_index waits for the GPU, so it cannot be captured");
  std::vector<std::int32_t> groups(static_cast<std::size_t>(shape.k));
  GEMM_TRY(device_copy(groups.data(), group_index.data(), 4 * groups.size(), stream));
  return sort_by_group(shape, groups.data(), order);
}

} // namespace

Status pack(const StoredWeights& stored, void* memory, std::size_t bytes, AnyView& packed, CUstream_st* stream) {
  const NvtxRange range("gemm::pack");
  auto* const to = static_cast<std::uint8_t*>(memory);
  StoredShape shape(stored);
  GEMM_TRY(shape.read());
  const Context* context = nullptr;
  GEMM_TRY(begin_call(to == nullptr, [&] { return validate_pack(stored, to, bytes, Memory::device); }, context));
  std::vector<std::int32_t> order;
  if (stored.group_index.given()) GEMM_TRY(read_order(shape, stored.group_index, stream, order));
  const Packing packing = shape.packing(!order.empty());

  const Packer packer(shape.reader(), packing, to);
  const PackedLayout& layout = packer.layout();
  const auto batches = static_cast<int>(stored.codes.batches);
  for (int batch = 0; batch < batches && !order.empty(); ++batch)
    GEMM_TRY(
        device_copy(to + batch * layout.matrix_bytes + layout.order_offset, order.data(), 4 * order.size(), stream));
  const Index columns = Index{layout.strips} * strip_columns * batches;
  GEMM_TRY(launch_pass(*context, {.stream = stream}, WeightPass::pack_scales, columns, {&packer, &batches}));
  GEMM_TRY(launch_pass(*context, {.stream = stream}, WeightPass::pack_codes, 4 * columns * layout.k_tiles,
                       {&packer, &batches}));
  packed = packed_view(packing, to, batches, Memory::device);
  return {};
}

Status dequantize(const AnyView& packed, const AnyMutableView& to, CUstream_st* stream) {
  const NvtxRange range("gemm::dequantize");
  GEMM_TRY(validate_dequantize(packed, to, Memory::device));
  if (to.empty()) return {};
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  const Dequantizer dequantizer(packed, to);
  return launch_pass(*context, {.stream = stream}, WeightPass::dequantize, to.size(), {&dequantizer});
}

} // namespace gemm::detail
