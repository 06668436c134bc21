// Weights that are narrower than the activations: packing them once, for use as any product's B.
module;
#include "core/api/library.hpp"
#include "core/api/validate_weights.hpp"
export module gemm:weights;

export namespace gemm {

using gemm::StoredWeights, gemm::WeightFormat;

// The memory that pack needs; 0 if the tensors do not fit together, and pack then says why.
constexpr std::size_t packed_bytes(const StoredWeights& stored) {
  std::size_t bytes = 0;
  return detail::packed_bytes(stored, bytes) ? bytes : 0;
}

// Queues the packing into device memory that is aligned to 16 bytes, and sets `packed` to a K x N view of it. With a
// group_index, it waits for the stream. The layout may change with any version of the library, so do not save it.
inline Status pack(const StoredWeights& stored, void* memory, std::size_t bytes, AnyView& packed,
                   CUstream_st* stream = nullptr) {
  return detail::pack(stored, memory, bytes, packed, stream);
}

// Queues writing packed weights to a K x N view of f16, bf16 or f32.
inline Status dequantize(const AnyView& packed, const AnyMutableView& to, CUstream_st* stream = nullptr) {
  return detail::dequantize(packed, to, stream);
}

// As pack, on host memory, for gemm::reference.
constexpr Status reference_pack(const StoredWeights& stored, std::uint8_t* memory, std::size_t bytes, AnyView& packed) {
  using namespace detail;
  StoredShape shape(stored);
  GEMM_TRY(shape.read());
  GEMM_TRY(validate_pack(stored, memory, bytes, Memory::host));
  std::vector<std::int32_t> order;
  if (stored.group_index.given()) GEMM_TRY(sort_by_group(shape, stored.group_index.pointer.as<std::int32_t>(), order));
  const Packing packing = shape.packing(!order.empty());
  const PackedLayout layout(packing);
  for (int batch = 0; batch < stored.codes.batches; ++batch) {
    for (Index k = 0; k < std::ssize(order); ++k)
      write_packed(memory + batch * layout.matrix_bytes + layout.order_offset + 4 * k, order[k]);
    const Packer packer = Packer(shape.reader(), packing, memory).of_batch(batch);
    for (int column = 0; column < layout.strips * strip_columns; ++column) {
      packer.pack_scales(column);
      for (int quarter = 0; quarter < 4 * layout.k_tiles; ++quarter)
        packer.pack_codes(column, quarter / 4, quarter % 4);
    }
  }
  packed = packed_view(packing, memory, stored.codes.batches, Memory::host);
  return {};
}

// As dequantize, on host memory.
constexpr Status reference_dequantize(const AnyView& packed, const AnyMutableView& to) {
  GEMM_TRY(detail::validate_dequantize(packed, to, detail::Memory::host));
  const detail::Dequantizer dequantizer(packed, to);
  for (int batch = 0; batch < to.batches; ++batch)
    for (int column = 0; column < to.columns; ++column)
      for (int k = 0; k < to.rows; ++k) dequantizer.write(k, column, batch);
  return {};
}

} // namespace gemm
