// Making e4m3 values and their block scales.
module;
#include "core/api/library.hpp"
#include "core/api/quantization.hpp"
#include "core/contract/block_scales.hpp"
export module gemm:quantize;

namespace gemm::detail {

template <class T> constexpr void quantize_on_host(const Quantization& call) {
  const View<const T> x = call.x.as<T>();
  const Index height = call.tall() ? scale_block : 1;
  const Index width = call.wide() ? scale_block : 1;
  const auto quantize_block = [&](Index top, Index left, Index batch) {
    const auto for_each = [&](auto body) {
      for (Index row = top; row < min(top + height, x.rows); ++row)
        for (Index column = left; column < min(left + width, x.columns); ++column) body(row, column);
    };
    float largest = 0;
    for_each([&](Index row, Index column) { largest = larger_magnitude(largest, x(row, column, batch)); });
    const Quantizer quantize(largest);
    call.scales.as<float>()(top / height, left / width, batch) = quantize.scale();
    for_each(
        [&](Index row, Index column) { call.values.as<e4m3>()(row, column, batch) = quantize(x(row, column, batch)); });
  };
  for (Index batch = 0; batch < x.batches; ++batch)
    for (Index top = 0; top < x.rows; top += height)
      for (Index left = 0; left < x.columns; left += width) quantize_block(top, left, batch);
}

} // namespace gemm::detail

export namespace gemm {

// Queues one pass that writes e4m3 `values` and f32 `scales`, whose product is near x. The extents of `scales` say
// whether a block is 1 x 128, 128 x 1 or 128 x 128.
inline Status quantize(const AnyView& x, const AnyMutableView& values, const AnyMutableView& scales,
                       CUstream_st* stream = nullptr) {
  return detail::quantize(x, values, scales, stream);
}

// The same on host memory.
constexpr Status reference_quantize(const AnyView& x, const AnyMutableView& values, const AnyMutableView& scales) {
  const detail::Quantization call{x, values, scales};
  GEMM_TRY(detail::validate(call));
  if (x.empty()) return {};
  if (!std::is_constant_evaluated()) GEMM_TRY(detail::validate_addresses(call, detail::Memory::host));
  detail::visit(detail::TypeList<f16, bf16, float>{}, x.type, [&]<class T>(T) { detail::quantize_on_host<T>(call); });
  return {};
}

} // namespace gemm
