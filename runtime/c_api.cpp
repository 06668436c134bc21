// The C API's functions. Each turns a Status or an exception into a code and a message.
#include "../modules/core/api/check.hpp"
#include "../modules/core/api/validate_weights.hpp"
#include "c_structs.hpp"
#include "compiler/own_kernels.hpp"
#include "config_text.hpp"

#include <exception>
#include <new>

namespace gemm::detail {
namespace {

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
  Call call;
  GEMM_TRY(call.read(&a, &b, &c, nullptr));
  Problem& problem = call.problem;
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
    GEMM_TRY(require_room_for_packing(packed));
    StoredWeights weights;
    AnyView made;
    GEMM_TRY(read_stored_weights(stored, weights));
    GEMM_TRY(pack(weights, memory, bytes, made, stream));
    return write_packed_view(made, *packed), Status{};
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
