// The C API as routes: a Call is translated into its structs, and its result back into a Status.
module;
#include <gemm.h>

#include <bit>
#include <cstdint>
#include <string>
module catalog;

namespace harness {
namespace {

gemm_type to_c(Type type) {
  constexpr gemm_type in_order_of_type[] = {GEMM_F16,  GEMM_BF16, GEMM_F32, GEMM_F64, GEMM_C32, GEMM_C64, GEMM_E4M3,
                                            GEMM_E5M2, GEMM_S8,   GEMM_U8,  GEMM_S32, GEMM_S4,  GEMM_U4,  GEMM_B1};
  return type < Type::tf32 ? in_order_of_type[static_cast<int>(type)] : -1;
}

gemm_view to_c(const AnyView& view) {
  gemm_view out = gemm_make_view(to_c(view.type), view.data(), view.rows, view.columns,
                                 view.order == Order::row_major ? GEMM_ROW_MAJOR : GEMM_COLUMN_MAJOR, view.pitch);
  out.conjugate = view.conjugate ? 1 : 0;
  out.batches = view.batches;
  out.batch_stride = view.batch_stride;
  out.pointer_array = view.is_pointer_array() ? 1 : 0;
  out.packing = std::bit_cast<std::uint64_t>(view.packing);
  return out;
}

Status from_c(gemm_status status) {
  return status == GEMM_OK ? Status{} : Status(static_cast<Code>(status), gemm_last_error());
}

// Calls `function` with the arguments of gemm_matmul.
gemm_status with_structs(const Call& call, auto function) {
  const Options& from = call.options;
  const gemm_view a = to_c(call.a), b = to_c(call.b), d = to_c(call.d), c = to_c(from.c), bias = to_c(from.bias);
  const gemm_view row_scale = to_c(from.row_scale), column_scale = to_c(from.column_scale);
  const gemm_view residual = to_c(from.residual), pre_activation = to_c(from.pre_activation);
  const gemm_view gradient_at = to_c(from.gradient_at), sums = to_c(from.sums), amax = to_c(from.amax);
  const gemm_view ends = to_c(from.ends), gather = to_c(from.gather);
  const gemm_view block_scales[] = {to_c(from.a_block_scales), to_c(from.b_block_scales), to_c(from.d_block_scales)};
  const auto address = [](const Scalar& scalar) {
    return scalar.is_pointer() ? std::bit_cast<const void*>(scalar.pointer) : nullptr;
  };
  const std::string kernel(from.kernel);
  gemm_options options = gemm_default_options();
  options.activation = static_cast<gemm_activation>(from.activation);
  options.alpha = from.alpha.value.real;
  options.alpha_imaginary = from.alpha.value.imag;
  options.beta = from.beta.value.real;
  options.beta_imaginary = from.beta.value.imag;
  options.device_alpha = address(from.alpha);
  options.device_beta = address(from.beta);
  options.c = from.c.given() ? &c : nullptr;
  options.bias = from.bias.given() ? &bias : nullptr;
  options.row_scale = from.row_scale.given() ? &row_scale : nullptr;
  options.column_scale = from.column_scale.given() ? &column_scale : nullptr;
  options.residual = from.residual.given() ? &residual : nullptr;
  options.pre_activation = from.pre_activation.given() ? &pre_activation : nullptr;
  options.gradient_at = from.gradient_at.given() ? &gradient_at : nullptr;
  options.sums = from.sums.given() ? &sums : nullptr;
  options.amax = from.amax.given() ? &amax : nullptr;
  options.ends = from.ends.given() ? &ends : nullptr;
  options.gather = from.gather.given() ? &gather : nullptr;
  options.a_block_scales = from.a_block_scales.given() ? &block_scales[0] : nullptr;
  options.b_block_scales = from.b_block_scales.given() ? &block_scales[1] : nullptr;
  options.d_block_scales = from.d_block_scales.given() ? &block_scales[2] : nullptr;
  options.groups = static_cast<gemm_groups>(from.groups);
  options.zero_ungrouped_rows = from.zero_ungrouped_rows ? 1 : 0;
  options.interleaved_gates = from.interleaved_gates ? 1 : 0;
  options.stream = from.stream;
  options.workspace = from.workspace.data;
  options.workspace_bytes = from.workspace.bytes;
  options.split_k = from.split_k;
  options.reduction = static_cast<gemm_reduction>(from.reduction);
  options.batch_invariant = from.batch_invariant ? 1 : 0;
  options.max_sms = from.max_sms;
  options.popcount = static_cast<gemm_popcount>(from.popcount);
  options.tf32 = from.tf32 ? 1 : 0;
  options.fast_accumulation = from.fast_accumulation ? 1 : 0;
  options.split_precision = from.split_precision ? 1 : 0;
  options.kernel = kernel.empty() ? nullptr : kernel.c_str();
  return function(&a, &b, &d, &options);
}

// A number in host memory, as gemm_blas reads it for an output type.
class HostScalar {
public:
  HostScalar(const Scalar& scalar, Type output) {
    set(AnyMutableView(scalar_type(output), &storage_, 1, 1), 0, 0, scalar.value);
  }
  [[nodiscard]] const void* address() const { return &storage_; }

private:
  c64 storage_ = 0;
};

char transpose(const AnyView& view) { return view.order == Order::column_major ? 'N' : view.conjugate ? 'C' : 'T'; }

Status call_blas(const Call& call) {
  const auto& [a, b, d, options, addend] = call;
  const HostScalar alpha(options.alpha, d.type);
  const HostScalar beta(options.beta, d.type);
  return from_c(gemm_blas(options.stream, transpose(a), transpose(b), d.rows, d.columns, a.columns, alpha.address(),
                          a.data(), to_c(a.type), a.pitch, b.data(), to_c(b.type), b.pitch, beta.address(), d.data(),
                          to_c(d.type), d.pitch));
}

Status call_batched_blas(const Call& call) {
  const auto& [a, b, d, options, addend] = call;
  const HostScalar alpha(options.alpha, d.type);
  const HostScalar beta(options.beta, d.type);
  return from_c(gemm_blas_batched(options.stream, transpose(a), transpose(b), d.rows, d.columns, a.columns,
                                  alpha.address(), static_cast<const void* const*>(a.data()), to_c(a.type), a.pitch,
                                  static_cast<const void* const*>(b.data()), to_c(b.type), b.pitch, beta.address(),
                                  static_cast<void* const*>(d.data()), to_c(d.type), d.pitch, d.batches));
}

std::size_t workspace_in_c(const Call& call) {
  std::size_t bytes = 0;
  with_structs(call, [&](auto... arguments) { return gemm_workspace_bytes(arguments..., &bytes); });
  return bytes;
}

} // namespace

Route through_c_api() {
  return {"gemm_matmul", [](const Call& call) { return from_c(with_structs(call, gemm_matmul)); }, workspace_in_c};
}

Route through_blas() { return {"gemm_blas", call_blas}; }
Route through_batched_blas() { return {"gemm_blas_batched", call_batched_blas}; }

} // namespace harness
