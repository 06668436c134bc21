#include "c_structs.hpp"

#include "config_text.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace gemm::detail {
namespace {

// These enumerations cross the boundary by value.
static_assert(GEMM_CUDA_ERROR == static_cast<int>(Code::cuda_error));
static_assert(GEMM_COLUMN_MAJOR == static_cast<int>(Order::column_major));
static_assert(GEMM_ACTIVATION_CLAMPED_SWIGLU == static_cast<int>(Activation::clamped_swiglu));
static_assert(GEMM_GROUPS_ALONG_K == static_cast<int>(Groups::along_k));
static_assert(GEMM_REDUCTION_STREAM_K == static_cast<int>(Reduction::stream_k));
static_assert(GEMM_POPCOUNT_OF_XOR == static_cast<int>(Popcount::of_xor));
static_assert(GEMM_WEIGHTS_E4M3 == static_cast<int>(WeightType::e4m3));
static_assert(GEMM_FORMAT_DENSE_WITH_ZERO_POINTS == static_cast<int>(WeightFormat::dense_with_zero_points));

// The sizes that the structs first had, which stay valid when the structs grow.
constexpr std::size_t first_view_bytes = offsetof(gemm_view, batch_stride) + sizeof(gemm_view::batch_stride);
constexpr std::size_t first_options_bytes = offsetof(gemm_options, kernel) + sizeof(gemm_options::kernel);
constexpr std::size_t first_argument_bytes = offsetof(gemm_argument, number) + sizeof(gemm_argument::number);
constexpr std::size_t first_weights_bytes = offsetof(gemm_stored_weights, global_scale_divides) + sizeof(std::int64_t);
constexpr std::size_t packed_view_bytes = offsetof(gemm_view, packing) + sizeof(gemm_view::packing);
constexpr std::size_t max_struct_bytes = 4096; // a larger size was never initialised

template <class Struct> Status require_size(std::string_view label, const Struct* given, std::size_t least_bytes) {
  if (given == nullptr) return invalid(label, " is NULL");
  if (given->size >= least_bytes && given->size <= max_struct_bytes) return {};
  return invalid("the size field of ", label, " is ", given->size, ": it must be the size of the struct, ",
                 sizeof(Struct));
}

// Copies a caller's struct of any version over a zeroed one of this version.
template <class Struct>
Status read_struct(std::string_view label, const Struct* given, std::size_t first_bytes, Struct& out) {
  GEMM_TRY(require_size(label, given, first_bytes));
  const std::size_t size = given->size;
  const std::span bytes(reinterpret_cast<const char*>(given), size);
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    return unsupported(label, " sets a field past the ", known, " bytes that this library knows: use a newer library");
  std::memcpy(&out, given, known);
  return {};
}

constexpr Type element_type(gemm_type type) {
  switch (type) {
  case GEMM_F32: return Type::f32;
  case GEMM_F64: return Type::f64;
  case GEMM_F16: return Type::f16;
  case GEMM_S8: return Type::s8;
  case GEMM_C32: return Type::c32;
  case GEMM_C64: return Type::c64;
  case GEMM_U8: return Type::u8;
  case GEMM_S32: return Type::s32;
  case GEMM_BF16: return Type::bf16;
  case GEMM_S4: return Type::s4;
  case GEMM_U4: return Type::u4;
  case GEMM_E4M3: return Type::e4m3;
  case GEMM_E5M2: return Type::e5m2;
  case GEMM_B1: return Type::b1;
  default: return Type::automatic;
  }
}

template <bool writable>
Status read_any_view(std::string_view label, const gemm_view* given, BasicAnyView<writable>& out) {
  gemm_view view{};
  GEMM_TRY(read_struct(label, given, first_view_bytes, view));
  const Type type = element_type(view.type);
  if (type == Type::automatic) return invalid(label, "'s type is ", view.type, ", which is not a gemm_type");
  out = {type, const_cast<void*>(view.data), view.rows, view.columns, static_cast<Order>(view.order), 0};
  out.pitch = view.pitch;
  out.batches = view.batches;
  out.batch_stride = view.pointer_array != 0 ? 1 : view.batch_stride;
  out.past_pointers = view.pointer_array != 0 ? 0 : -1;
  out.packing = std::bit_cast<Packing>(view.packing);
  if (view.packing != 0 && !out.is_packed()) return invalid(label, "'s packing is not one that gemm_pack has made");
  out.conjugate = view.conjugate != 0 && is_complex(type);
  return {};
}

template <bool writable>
Status read_optional_view(std::string_view label, const gemm_view* given, BasicAnyView<writable>& out) {
  return given == nullptr ? Status{} : read_view(label, given, out);
}

Status read_options(const gemm_options& options, Type output, Options& out) {
  const auto scalar = [&](const void* on_device, double real, double imaginary) {
    return on_device != nullptr ? scalar_at(on_device, output, Memory::device) : Scalar(real, imaginary);
  };
  out = {.alpha = scalar(options.device_alpha, options.alpha, options.alpha_imaginary),
         .beta = scalar(options.device_beta, options.beta, options.beta_imaginary),
         .activation = static_cast<Activation>(options.activation),
         .stream = options.stream,
         .split_k = options.split_k,
         .reduction = static_cast<Reduction>(options.reduction),
         .workspace = {options.workspace, options.workspace_bytes},
         .batch_invariant = options.batch_invariant != 0,
         .max_sms = options.max_sms,
         .popcount = static_cast<Popcount>(options.popcount),
         .tf32 = options.tf32 != 0,
         .fast_accumulation = options.fast_accumulation != 0,
         .kernel = options.kernel != nullptr ? options.kernel : "",
         .groups = static_cast<Groups>(options.groups),
         .zero_ungrouped_rows = options.zero_ungrouped_rows != 0,
         .interleaved_gates = options.interleaved_gates != 0,
         .split_precision = options.split_precision != 0};
  GEMM_TRY(read_optional_view("ends", options.ends, out.ends));
  GEMM_TRY(read_optional_view("gather", options.gather, out.gather));
  GEMM_TRY(read_optional_view("C", options.c, out.c));
  GEMM_TRY(read_optional_view("residual", options.residual, out.residual));
  GEMM_TRY(read_optional_view("pre_activation", options.pre_activation, out.pre_activation));
  GEMM_TRY(read_optional_view("gradient_at", options.gradient_at, out.gradient_at));
  GEMM_TRY(read_optional_view("sums", options.sums, out.sums));
  GEMM_TRY(read_optional_view("amax", options.amax, out.amax));
  GEMM_TRY(read_optional_view("a_block_scales", options.a_block_scales, out.a_block_scales));
  GEMM_TRY(read_optional_view("b_block_scales", options.b_block_scales, out.b_block_scales));
  GEMM_TRY(read_optional_view("d_block_scales", options.d_block_scales, out.d_block_scales));
  GEMM_TRY(read_optional_view("bias", options.bias, out.bias));
  GEMM_TRY(read_optional_view("row_scale", options.row_scale, out.row_scale));
  return read_optional_view("column_scale", options.column_scale, out.column_scale);
}

Status read_arguments(const gemm_options& options, std::vector<Argument>& out) {
  if (options.argument_count < 0 || options.argument_count > max_arguments)
    return invalid("argument_count is ", options.argument_count, ": it must be from 0 to ", max_arguments);
  const auto* next = reinterpret_cast<const char*>(options.arguments);
  for (Index index = 0; index < options.argument_count; ++index) {
    gemm_argument given{};
    GEMM_TRY(read_struct("an argument", reinterpret_cast<const gemm_argument*>(next), first_argument_bytes, given));
    next += given.size;
    if (given.name == nullptr) return invalid("an argument's name is NULL");
    Argument& argument = out.emplace_back(given.name, given.number);
    argument.is_integer = given.is_integer != 0;
    GEMM_TRY(read_optional_view(given.name, given.tensor, argument.tensor));
  }
  return {};
}

} // namespace

Status read_view(std::string_view label, const gemm_view* given, AnyView& out) {
  return read_any_view(label, given, out);
}

Status read_view(std::string_view label, const gemm_view* given, AnyMutableView& out) {
  return read_any_view(label, given, out);
}

Status read_stored_weights(const gemm_stored_weights* given, StoredWeights& out) {
  gemm_stored_weights stored{};
  GEMM_TRY(read_struct("the stored weights", given, first_weights_bytes, stored));
  out = {.type = static_cast<WeightType>(stored.type),
         .format = static_cast<WeightFormat>(stored.format),
         .group_size = stored.group_size,
         .global_scale_divides = stored.global_scale_divides != 0,
         .k = stored.k};
  GEMM_TRY(read_view("codes", stored.codes, out.codes));
  GEMM_TRY(read_optional_view("scales", stored.scales, out.scales));
  GEMM_TRY(read_optional_view("zero_points", stored.zero_points, out.zero_points));
  GEMM_TRY(read_optional_view("group_index", stored.group_index, out.group_index));
  return read_optional_view("global_scale", stored.global_scale, out.global_scale);
}

Scalar scalar_at(const void* address, Type output, Memory memory) {
  Scalar scalar = 0;
  visit(TypeList<float, double, c32, c64, std::int32_t>{}, value_type(output), [&]<class Value>(Value value) {
    if (memory == Memory::device) {
      scalar = static_cast<const Value*>(address);
    } else {
      std::memcpy(&value, address, sizeof value); // a C99 complex number is less aligned than ours
      scalar = value;
    }
  });
  return scalar;
}

Status Call::read(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* given) {
  GEMM_TRY(read_view("A", a, problem.a));
  GEMM_TRY(read_view("B", b, problem.b));
  GEMM_TRY(read_view("D", d, problem.d));
  if (given == nullptr) return {};
  gemm_options options{};
  GEMM_TRY(read_struct("options", given, first_options_bytes, options));
  GEMM_TRY(read_options(options, problem.d.type, problem.options));
  if (options.epilogue != nullptr) {
    epilogue.source = options.epilogue;
    GEMM_TRY(read_arguments(options, epilogue.arguments));
    problem.options.epilogue = &epilogue;
  } else if (options.argument_count != 0) {
    return invalid("there are arguments, but no epilogue");
  }
  return options.config == nullptr ? Status{} : read_config_for(options.config, problem, config.emplace());
}

Status require_room_for_packing(const gemm_view* packed) { return require_size("packed", packed, packed_view_bytes); }

void write_packed_view(const AnyView& made, gemm_view& packed) {
  gemm_view view = gemm_make_view(GEMM_U8, made.data(), made.rows, made.columns, GEMM_COLUMN_MAJOR, made.pitch);
  view.size = packed.size;
  view.batches = made.batches;
  view.batch_stride = made.batch_stride;
  view.packing = std::bit_cast<std::uint64_t>(made.packing);
  std::memset(&packed, 0, view.size);
  std::memcpy(&packed, &view, packed_view_bytes);
}

} // namespace gemm::detail
