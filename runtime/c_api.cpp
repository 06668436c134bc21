// The C API: translates its structs, and turns each Status or exception into a code and a message.
#include "../modules/core/api/check.hpp"
#include "../modules/core/api/library.hpp"
#include "../modules/core/api/validate_weights.hpp"
#include "compiler/own_kernels.hpp"
#include "config_text.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <new>
#include <optional>
#include <span>

#pragma GCC visibility push(default)
#include <gemm.h>
#pragma GCC visibility pop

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

// The sizes in version 1.0, which stay valid when the structs grow.
constexpr std::size_t first_view_bytes = offsetof(gemm_view, batch_stride) + sizeof(gemm_view::batch_stride);
constexpr std::size_t first_options_bytes = offsetof(gemm_options, kernel) + sizeof(gemm_options::kernel);
constexpr std::size_t first_argument_bytes = offsetof(gemm_argument, number) + sizeof(gemm_argument::number);
constexpr std::size_t max_struct_bytes = 4096; // a larger size was never initialised

thread_local std::array<char, 4096> last_error; // fixed, so that reporting a failure cannot itself fail

gemm_status report(gemm_status code, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return code;
}

gemm_status guarded(auto call) noexcept {
  try {
    const Status status = call();
    return status.ok() ? report(GEMM_OK, "") : report(static_cast<gemm_status>(status.code()), status.message());
  } catch (const std::bad_alloc&) {
    return report(GEMM_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(GEMM_INTERNAL_ERROR, error.what());
  } catch (...) {
    return report(GEMM_INTERNAL_ERROR, "an unknown exception");
  }
}

// Copies a caller's struct of any version over a zeroed one of this version.
template <class Struct>
Status read_struct(std::string_view label, const Struct* given, std::size_t first_bytes, Struct& out) {
  if (given == nullptr) return invalid(label, " is NULL");
  const std::size_t size = given->size;
  if (size < first_bytes || size > max_struct_bytes)
    return invalid("the size field of ", label, " is ", size, ": it must be the size of the struct, ", sizeof(Struct));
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

template <bool writable> Status read_view(std::string_view label, const gemm_view* given, BasicAnyView<writable>& out) {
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

// Alpha or beta at an address, in the type that the epilogue computes in for `output`.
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

Status read_options(const gemm_options* given, Type output, Options& out) {
  if (given == nullptr) return {};
  gemm_options options{};
  GEMM_TRY(read_struct("options", given, first_options_bytes, options));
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

Status read_problem(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* options,
                    Problem& out) {
  GEMM_TRY(read_view("A", a, out.a));
  GEMM_TRY(read_view("B", b, out.b));
  GEMM_TRY(read_view("D", d, out.d));
  return read_options(options, out.d.type, out.options);
}

Status read_stored_weights(const gemm_stored_weights* given, StoredWeights& out) {
  constexpr std::size_t first_bytes = offsetof(gemm_stored_weights, global_scale_divides) + sizeof(std::int64_t);
  gemm_stored_weights stored{};
  GEMM_TRY(read_struct("the stored weights", given, first_bytes, stored));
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

// A Problem, with the Config and the epilogue that its options may give as text.
struct Call {
  Problem problem;
  std::optional<Config> config;
  TextEpilogue epilogue;

  Status read(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* given) {
    GEMM_TRY(read_problem(a, b, d, given, problem));
    if (given == nullptr) return {};
    gemm_options options{};
    GEMM_TRY(read_struct("options", given, first_options_bytes, options));
    if (options.epilogue != nullptr) {
      epilogue.source = options.epilogue;
      GEMM_TRY(read_arguments(options, epilogue.arguments));
      problem.options.epilogue = &epilogue;
    } else if (options.argument_count != 0) {
      return invalid("there are arguments, but no epilogue");
    }
    return options.config == nullptr ? Status{} : read_config_for(options.config, problem, config.emplace());
  }
};

Status check_text(const char* out, std::size_t bytes) {
  return out == nullptr || bytes == 0 ? invalid(out == nullptr ? "text is NULL" : "bytes is 0") : Status{};
}

void write_text(std::string_view words, char* out, std::size_t bytes) { out[words.copy(out, bytes - 1)] = '\0'; }

Status read_valid_config(const char* words, Config& config) {
  if (words == nullptr) return invalid("config is NULL");
  GEMM_TRY(read_config(words, config));
  return require_valid(config);
}

// Makes `view`, which has the extents of op(X), read the column-major X.
Status apply_transpose(std::string_view label, std::int32_t transpose, gemm_view& view) {
  const auto is = [&](int cublas_operation, char upper, char lower) {
    return transpose == cublas_operation || transpose == upper || transpose == lower;
  };
  if (is(0, 'N', 'n')) return {};
  if (!is(1, 'T', 't') && !is(2, 'C', 'c')) return invalid(label, " is ", transpose, ": it must be 'N', 'T' or 'C'");
  view.order = GEMM_ROW_MAJOR;
  view.conjugate = is(2, 'C', 'c') ? 1 : 0;
  return {};
}

// The views have the extents of op(A), op(B) and C.
Status blas(CUstream_st* stream, std::int32_t transpose_a, std::int32_t transpose_b, const void* alpha,
            const void* beta, std::array<gemm_view, 3> views) {
  if (alpha == nullptr || beta == nullptr) return invalid(alpha == nullptr ? "alpha" : "beta", " is NULL");
  auto& [a, b, c] = views;
  GEMM_TRY(apply_transpose("transpose_a", transpose_a, a));
  GEMM_TRY(apply_transpose("transpose_b", transpose_b, b));
  Problem problem;
  GEMM_TRY(read_problem(&a, &b, &c, nullptr, problem));
  problem.options = {.alpha = scalar_at(alpha, problem.d.type, Memory::host),
                     .beta = scalar_at(beta, problem.d.type, Memory::host),
                     .c = problem.d,
                     .stream = stream};
  return matmul(problem, nullptr);
}

} // namespace
} // namespace gemm::detail

using namespace gemm;
using namespace gemm::detail;

gemm_status gemm_matmul(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* options) {
  return guarded([&] {
    Call call;
    GEMM_TRY(call.read(a, b, d, options));
    return call.config ? run(*call.config, call.problem) : matmul(call.problem, nullptr);
  });
}

gemm_status gemm_workspace_bytes(const gemm_view* a, const gemm_view* b, const gemm_view* d,
                                 const gemm_options* options, size_t* bytes) {
  return guarded([&] {
    if (bytes == nullptr) return invalid("bytes is NULL");
    Call call;
    GEMM_TRY(call.read(a, b, d, options));
    return call.config ? workspace_needed(*call.config, call.problem, *bytes) : workspace_needed(call.problem, *bytes);
  });
}

gemm_status gemm_blas(CUstream_st* stream, int32_t transpose_a, int32_t transpose_b, int64_t m, int64_t n, int64_t k,
                      const void* alpha, const void* a, gemm_type a_type, int64_t lda, const void* b, gemm_type b_type,
                      int64_t ldb, const void* beta, void* c, gemm_type c_type, int64_t ldc) {
  return guarded([&] {
    return blas(stream, transpose_a, transpose_b, alpha, beta,
                {gemm_make_view(a_type, a, m, k, GEMM_COLUMN_MAJOR, lda),
                 gemm_make_view(b_type, b, k, n, GEMM_COLUMN_MAJOR, ldb),
                 gemm_make_view(c_type, c, m, n, GEMM_COLUMN_MAJOR, ldc)});
  });
}

gemm_status gemm_blas_batched(CUstream_st* stream, int32_t transpose_a, int32_t transpose_b, int64_t m, int64_t n,
                              int64_t k, const void* alpha, const void* const* a, gemm_type a_type, int64_t lda,
                              const void* const* b, gemm_type b_type, int64_t ldb, const void* beta, void* const* c,
                              gemm_type c_type, int64_t ldc, int64_t batches) {
  const auto array = [&](gemm_type type, const void* const* pointers, int64_t rows, int64_t columns, int64_t pitch) {
    gemm_view view = gemm_make_view(type, static_cast<const void*>(pointers), rows, columns, GEMM_COLUMN_MAJOR, pitch);
    view.batches = batches;
    view.pointer_array = 1;
    return view;
  };
  return guarded([&] {
    return blas(stream, transpose_a, transpose_b, alpha, beta,
                {array(a_type, a, m, k, lda), array(b_type, b, k, n, ldb), array(c_type, c, m, n, ldc)});
  });
}

gemm_status gemm_quantize(const gemm_view* x, const gemm_view* values, const gemm_view* scales, CUstream_st* stream) {
  return guarded([&] {
    AnyView from;
    AnyMutableView outputs[2];
    GEMM_TRY(read_view("x", x, from));
    GEMM_TRY(read_view("values", values, outputs[0]));
    GEMM_TRY(read_view("scales", scales, outputs[1]));
    return quantize(from, outputs[0], outputs[1], stream);
  });
}

gemm_status gemm_packed_bytes(const gemm_stored_weights* stored, size_t* bytes) {
  return guarded([&] {
    if (bytes == nullptr) return invalid("bytes is NULL");
    StoredWeights weights;
    GEMM_TRY(read_stored_weights(stored, weights));
    return packed_bytes(weights, *bytes);
  });
}

gemm_status gemm_pack(const gemm_stored_weights* stored, void* memory, size_t bytes, gemm_view* packed,
                      CUstream_st* stream) {
  return guarded([&] {
    constexpr std::size_t written = offsetof(gemm_view, packing) + sizeof(gemm_view::packing);
    if (packed == nullptr) return invalid("packed is NULL");
    if (packed->size < written || packed->size > max_struct_bytes)
      return invalid("the size field of packed is ", packed->size, ": it must be the size of the struct, ",
                     sizeof(gemm_view));
    StoredWeights weights;
    AnyView made;
    GEMM_TRY(read_stored_weights(stored, weights));
    GEMM_TRY(pack(weights, memory, bytes, made, stream));
    gemm_view view = gemm_make_view(GEMM_U8, memory, made.rows, made.columns, GEMM_COLUMN_MAJOR, made.pitch);
    view.size = packed->size;
    view.batches = made.batches;
    view.batch_stride = made.batch_stride;
    view.packing = std::bit_cast<std::uint64_t>(made.packing);
    std::memset(packed, 0, view.size);
    std::memcpy(packed, &view, written);
    return Status{};
  });
}

gemm_status gemm_dequantize(const gemm_view* packed, const gemm_view* to, CUstream_st* stream) {
  return guarded([&] {
    AnyView weights;
    AnyMutableView output;
    GEMM_TRY(read_view("the weights", packed, weights));
    GEMM_TRY(read_view("the output", to, output));
    return dequantize(weights, output, stream);
  });
}

gemm_status gemm_release_memory() { return guarded(release_memory); }

const char* gemm_last_error() { return last_error.data(); }

gemm_status gemm_explain(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* options,
                         char* text, size_t bytes) {
  return guarded([&] {
    GEMM_TRY(check_text(text, bytes));
    Call call;
    GEMM_TRY(call.read(a, b, d, options));
    if (call.config) {
      std::size_t scratch_bytes = 0;
      GEMM_TRY(workspace_needed(*call.config, call.problem, scratch_bytes));
      return write_text("the Config's own kernel, with this plan:\n" + words_of(plan(*call.config)), text, bytes),
             Status{};
    }
    const Choice choice = choose(call.problem, nullptr);
    if (choice.status.ok()) write_text(choice.why, text, bytes);
    return choice.status;
  });
}

gemm_status gemm_plan(const char* config, char* text, size_t bytes) {
  return guarded([&] {
    GEMM_TRY(check_text(text, bytes));
    Config read;
    GEMM_TRY(read_valid_config(config, read));
    return write_text(words_of(plan(read)), text, bytes), Status{};
  });
}

gemm_status gemm_compile(const char* config) {
  return guarded([&] {
    Config read;
    GEMM_TRY(read_valid_config(config, read));
    return compile(read, nullptr, read.arch).status;
  });
}
