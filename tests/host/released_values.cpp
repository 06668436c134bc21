// Numbers that released programs have compiled into them, or have stored. None of them may change.
#include <gemm.h>

#include <cstddef>
#include <initializer_list>
#include <type_traits>

#include "support.hpp"

namespace {

template <class Value> constexpr bool counts_from_0(std::initializer_list<Value> values) {
  int expected = 0;
  for (const Value value : values)
    if (static_cast<int>(value) != expected++) return false;
  return true;
}

} // namespace

TEST_CASE("the C++ enumerations") {
  CHECK(counts_from_0({Type::f16, Type::bf16, Type::f32, Type::f64, Type::c32, Type::c64, Type::e4m3, Type::e5m2,
                       Type::s8, Type::u8, Type::s32, Type::s4, Type::u4, Type::b1, Type::tf32, Type::automatic}));
  CHECK(counts_from_0({Order::row_major, Order::column_major}));
  CHECK(counts_from_0({Math::automatic, Math::wgmma, Math::mma, Math::wmma, Math::simt}));
  CHECK(counts_from_0({Schedule::automatic, Schedule::cooperative, Schedule::pingpong}));
  CHECK(counts_from_0({Loader::tma, Loader::cp_async, Loader::registers}));
  CHECK(counts_from_0({Store::tma, Store::registers}));
  CHECK(counts_from_0({Activation::none, Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu,
                       Activation::swiglu, Activation::geglu, Activation::geglu_tanh, Activation::clamped_swiglu}));
  CHECK(counts_from_0({Groups::none, Groups::along_m, Groups::along_k}));
  CHECK(counts_from_0(
      {Reduction::automatic, Reduction::parallel, Reduction::serial, Reduction::cluster, Reduction::stream_k}));
  CHECK(counts_from_0({Popcount::of_and, Popcount::of_xor}));
  CHECK(counts_from_0({Code::ok, Code::invalid_argument, Code::unsupported, Code::workspace_too_small, Code::no_gpu,
                       Code::wrong_architecture, Code::out_of_memory, Code::cuda_error}));
  CHECK(counts_from_0({Rule::none,
                       Rule::known_values,
                       Rule::operand_types,
                       Rule::accumulator_type,
                       Rule::output_type,
                       Rule::math_for_type,
                       Rule::math_on_arch,
                       Rule::fast_accumulation,
                       Rule::tile_range,
                       Rule::tile_multiple,
                       Rule::instruction_shape,
                       Rule::warp_tile_on_wgmma,
                       Rule::warp_tile_multiple,
                       Rule::warp_tile_divides,
                       Rule::thread_count,
                       Rule::accumulator_registers,
                       Rule::register_budget,
                       Rule::alignment_range,
                       Rule::alignment_for_math,
                       Rule::operand_order,
                       Rule::stage_range,
                       Rule::double_buffered,
                       Rule::shared_memory,
                       Rule::cluster_size,
                       Rule::cluster_needs_tma,
                       Rule::multicast_slices,
                       Rule::schedule_needs_wgmma,
                       Rule::cooperative_tile,
                       Rule::grouped_type,
                       Rule::grouped_order,
                       Rule::gather_needs_groups,
                       Rule::gather_cluster,
                       Rule::split_precision,
                       Rule::split_tile,
                       Rule::block_scales_type,
                       Rule::block_scales_tile,
                       Rule::block_scales_need_tma,
                       Rule::block_scales_groups,
                       Rule::weights_operands,
                       Rule::weights_need_tma,
                       Rule::weights_tile,
                       Rule::weights_layout}));
  CHECK(static_cast<int>(Arch::sm75) == 75);
  CHECK(static_cast<int>(Arch::sm80) == 80);
  CHECK(static_cast<int>(Arch::sm86) == 86);
  CHECK(static_cast<int>(Arch::sm89) == 89);
  CHECK(static_cast<int>(Arch::sm90) == 90);
}

TEST_CASE("the C constants") {
  CHECK(counts_from_0({GEMM_OK, GEMM_INVALID_ARGUMENT, GEMM_UNSUPPORTED, GEMM_WORKSPACE_TOO_SMALL, GEMM_NO_GPU,
                       GEMM_WRONG_ARCHITECTURE, GEMM_OUT_OF_MEMORY, GEMM_CUDA_ERROR, GEMM_INTERNAL_ERROR}));
  CHECK(counts_from_0({GEMM_ROW_MAJOR, GEMM_COLUMN_MAJOR}));
  CHECK(counts_from_0({GEMM_ACTIVATION_NONE, GEMM_ACTIVATION_RELU, GEMM_ACTIVATION_GELU, GEMM_ACTIVATION_GELU_TANH,
                       GEMM_ACTIVATION_SILU, GEMM_ACTIVATION_SWIGLU, GEMM_ACTIVATION_GEGLU, GEMM_ACTIVATION_GEGLU_TANH,
                       GEMM_ACTIVATION_CLAMPED_SWIGLU}));
  CHECK(counts_from_0({GEMM_GROUPS_NONE, GEMM_GROUPS_ALONG_M, GEMM_GROUPS_ALONG_K}));
  CHECK(counts_from_0({GEMM_REDUCTION_AUTOMATIC, GEMM_REDUCTION_PARALLEL, GEMM_REDUCTION_SERIAL, GEMM_REDUCTION_CLUSTER,
                       GEMM_REDUCTION_STREAM_K}));
  CHECK(counts_from_0({GEMM_POPCOUNT_OF_AND, GEMM_POPCOUNT_OF_XOR}));
  CHECK(Values{GEMM_F32, GEMM_F64, GEMM_F16, GEMM_S8, GEMM_C32, GEMM_C64, GEMM_U8, GEMM_S32, GEMM_BF16, GEMM_S4,
               GEMM_U4, GEMM_E4M3, GEMM_E5M2, GEMM_B1} == Values{0, 1, 2, 3, 4, 5, 8, 10, 14, 16, 18, 28, 29, 1000});
}

#define CHECK_FIELD(Struct, field, offset, ...)                                                                        \
  CHECK(offsetof(Struct, field) == (offset));                                                                          \
  CHECK(std::is_same_v<decltype(Struct::field), __VA_ARGS__>)

TEST_CASE("the fields of gemm_view") {
  CHECK_FIELD(gemm_view, size, 0, std::uint32_t);
  CHECK_FIELD(gemm_view, type, 4, std::int32_t);
  CHECK_FIELD(gemm_view, order, 8, std::int32_t);
  CHECK_FIELD(gemm_view, conjugate, 12, std::int32_t);
  CHECK_FIELD(gemm_view, data, 16, const void*);
  CHECK_FIELD(gemm_view, rows, 24, std::int64_t);
  CHECK_FIELD(gemm_view, columns, 32, std::int64_t);
  CHECK_FIELD(gemm_view, pitch, 40, std::int64_t);
  CHECK_FIELD(gemm_view, batches, 48, std::int64_t);
  CHECK_FIELD(gemm_view, batch_stride, 56, std::int64_t);
  CHECK_FIELD(gemm_view, pointer_array, 64, std::int64_t);
  CHECK_FIELD(gemm_view, packing, 72, std::uint64_t);
}

TEST_CASE("the fields of gemm_options") {
  CHECK_FIELD(gemm_options, size, 0, std::uint32_t);
  CHECK_FIELD(gemm_options, activation, 4, std::int32_t);
  CHECK_FIELD(gemm_options, alpha, 8, double);
  CHECK_FIELD(gemm_options, alpha_imaginary, 16, double);
  CHECK_FIELD(gemm_options, beta, 24, double);
  CHECK_FIELD(gemm_options, beta_imaginary, 32, double);
  CHECK_FIELD(gemm_options, device_alpha, 40, const void*);
  CHECK_FIELD(gemm_options, device_beta, 48, const void*);
  CHECK_FIELD(gemm_options, c, 56, const gemm_view*);
  CHECK_FIELD(gemm_options, bias, 64, const gemm_view*);
  CHECK_FIELD(gemm_options, row_scale, 72, const gemm_view*);
  CHECK_FIELD(gemm_options, column_scale, 80, const gemm_view*);
  CHECK_FIELD(gemm_options, stream, 88, CUstream_st*);
  CHECK_FIELD(gemm_options, workspace, 96, void*);
  CHECK_FIELD(gemm_options, workspace_bytes, 104, std::size_t);
  CHECK_FIELD(gemm_options, split_k, 112, std::int32_t);
  CHECK_FIELD(gemm_options, reduction, 116, std::int32_t);
  CHECK_FIELD(gemm_options, batch_invariant, 120, std::int32_t);
  CHECK_FIELD(gemm_options, max_sms, 124, std::int32_t);
  CHECK_FIELD(gemm_options, popcount, 128, std::int32_t);
  CHECK_FIELD(gemm_options, tf32, 132, std::int32_t);
  CHECK_FIELD(gemm_options, fast_accumulation, 136, std::int32_t);
  CHECK_FIELD(gemm_options, kernel, 144, const char*);
  CHECK_FIELD(gemm_options, residual, 152, const gemm_view*);
  CHECK_FIELD(gemm_options, pre_activation, 160, const gemm_view*);
  CHECK_FIELD(gemm_options, gradient_at, 168, const gemm_view*);
  CHECK_FIELD(gemm_options, sums, 176, const gemm_view*);
  CHECK_FIELD(gemm_options, amax, 184, const gemm_view*);
  CHECK_FIELD(gemm_options, ends, 192, const gemm_view*);
  CHECK_FIELD(gemm_options, gather, 200, const gemm_view*);
  CHECK_FIELD(gemm_options, groups, 208, std::int32_t);
  CHECK_FIELD(gemm_options, zero_ungrouped_rows, 212, std::int32_t);
  CHECK_FIELD(gemm_options, interleaved_gates, 216, std::int32_t);
}
