// The peer: cuBLASLt, with the algorithms that its heuristic proposes.
module;
#include "kernels.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>
#include <bit>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <vector>
export module bench.cublas;

import bench.csv;
import bench.device;
import bench.shape;
import bench.workload;

namespace bench {

export void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS: {}", cublasLtGetStatusString(status));
}

// Nothing for the types that cuBLASLt cannot multiply.
std::optional<cudaDataType> data_type(Type type) {
  switch (type) {
  case Type::f16: return CUDA_R_16F;
  case Type::bf16: return CUDA_R_16BF;
  case Type::f32: return CUDA_R_32F;
  case Type::f64: return CUDA_R_64F;
  case Type::c32: return CUDA_C_32F;
  case Type::c64: return CUDA_C_64F;
  case Type::e4m3: return CUDA_R_8F_E4M3;
  case Type::e5m2: return CUDA_R_8F_E5M2;
  case Type::s8: return CUDA_R_8I;
  case Type::s32: return CUDA_R_32I;
  default: return {};
  }
}

cublasComputeType_t compute_type(Type input, bool tf32) {
  if (is_integer(input)) return CUBLAS_COMPUTE_32I;
  if (input == Type::f64 || input == Type::c64) return CUBLAS_COMPUTE_64F;
  return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// cuBLAS writes a column-major D. A row-major one is its transpose: B's transpose times A's.
Operands column_major(const Operands& operands) {
  const auto& [a, b, d, side] = operands;
  return d.by_rows() ? Operands{b.transposed(), a.transposed(), d.transposed(), side.transposed()} : operands;
}

Owned<cublasLtMatrixLayout_t> describe(const Matrix& matrix) {
  const Owned<cublasLtMatrixLayout_t> layout(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
                                             data_type(matrix.type).value(), matrix.line_length(), matrix.lines(),
                                             matrix.pitch());
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    require(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof(value)));
  };
  if (matrix.batches > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(matrix.batches));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride());
  }
  return layout;
}

Type scalar_type(Type output) { return gemm::bits(output) < 32 ? Type::f32 : output; }

void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, auto value) {
  require(cublasLtMatmulDescSetAttribute(product, attribute, static_cast<const void*>(&value), sizeof(value)));
}

cublasLtEpilogue_t epilogue_of(Mode mode) {
  switch (mode) {
  case Mode::bias: return CUBLASLT_EPILOGUE_BIAS;
  case Mode::bias_gelu: return CUBLASLT_EPILOGUE_GELU_BIAS;
  case Mode::bias_gelu_keep: return CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  case Mode::gelu_gradient: return CUBLASLT_EPILOGUE_DGELU;
  case Mode::gelu_gradient_sums: return CUBLASLT_EPILOGUE_DGELU_BGRAD;
  default: return CUBLASLT_EPILOGUE_DEFAULT;
  }
}

// Whether cuBLASLt's epilogue takes the side tensor, which it calls auxiliary.
bool has_auxiliary(Mode mode) { return mode == Mode::bias_gelu_keep || differentiates_gelu(mode); }

Owned<cublasLtMatmulDesc_t> describe(const Operands& operands, const Request& request) {
  const Owned<cublasLtMatmulDesc_t> product(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                            compute_type(operands.a.type, request.tf32),
                                            data_type(scalar_type(operands.d.type)).value());
  set(product, CUBLASLT_MATMUL_DESC_TRANSA, operands.a.by_rows() ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(product, CUBLASLT_MATMUL_DESC_TRANSB, operands.b.by_rows() ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (request.scales != nullptr) {
    set(product, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, request.scales);
    set(product, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, request.scales + Workload::scale_stride);
  }
  if (request.mode == Mode::fast_accumulation) set(product, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
  set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(request.mode));
  if (has_bias(request.mode)) set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, request.bias.data);
  if (request.mode == Mode::gelu_gradient_sums) {
    set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, request.tally.data);
    set(product, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, request.tally.batch_stride());
  }
  if (request.mode == Mode::amax) set(product, CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, request.tally.data);
  if (has_auxiliary(request.mode)) {
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, operands.side.data);
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, operands.side.pitch());
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, operands.side.batch_stride());
  }
  return product;
}

// A real number in each of the forms that alpha and beta take.
struct Scalar {
  std::int32_t integer;
  std::array<float, 2> narrow;
  alignas(16) std::array<double, 2> wide; // cuBLAS reads it as a cuDoubleComplex

  explicit Scalar(float value) : integer(static_cast<std::int32_t>(value)), narrow{value}, wide{value} {}

  [[nodiscard]] const void* for_output(Type output) const {
    if (output == Type::s32) return &integer;
    if (output == Type::f64 || output == Type::c64) return wide.data();
    return narrow.data();
  }
};

// Up to the 256 that the heuristic assumes. Only a group's rows can have less.
std::uint32_t alignment_bytes(const Matrix& matrix) {
  return 1U << std::countr_zero(std::bit_cast<std::uintptr_t>(matrix.data) | 256);
}

bool can_express(const Operands& operands, const Request& request) {
  // Its bias and sums run along D's lines.
  if (epilogue_of(request.mode) != CUBLASLT_EPILOGUE_DEFAULT && !operands.d.by_rows()) return false;
  if (applies_swiglu(request.mode) && !can_apply_swiglu(operands.d)) return false;
  if (request.mode == Mode::swiglu_gradient && !can_apply_swiglu(request.unfused)) return false;
  if ((adds(request.mode) || has_auxiliary(request.mode)) && is_fp8(operands.d.type)) return false;
  return data_type(operands.a.type) && data_type(operands.b.type);
}

export class Cublas {
public:
  explicit Cublas(const Device& device) : stream_(device.stream) { require(cublasSetStream(classic_handle_, stream_)); }

  // The heuristic's first `most` algorithms for operands like these, in its order; none if it refuses them.
  [[nodiscard]] std::vector<Contender> contenders(const Operands& operands, const Request& request, void* workspace,
                                                  int most) const {
    if (!can_express(operands, request)) return {};
    const Mode mode = request.mode;
    const auto written = [=](const Operands& set) {
      return mode == Mode::swiglu_keep ? set.side : request.unfused.data != nullptr ? request.unfused : set.d;
    };
    const auto as_cublas_sees = [=](const Operands& set) {
      return column_major({set.a, set.b, written(set), set.side});
    };
    const Operands seen = as_cublas_sees(operands);
    Matrix wide_c = seen.d; // C must be described even if it is not read, and cannot be fp8
    wide_c.type = Type::bf16;
    const auto d_layout = describe(seen.d);
    const auto product = describe(seen, request);
    const std::array layouts{describe(seen.a), describe(seen.b), is_fp8(seen.d.type) ? describe(wide_c) : d_layout,
                             d_layout};

    const Owned<cublasLtMatmulPreference_t> preference(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      require(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_bytes(seen.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_bytes(seen.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_bytes(seen.d));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_bytes(seen.d));
    std::vector<cublasLtMatmulHeuristicResult_t> proposals(most);
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_, product, layouts[0], layouts[1], layouts[2], layouts[3], preference, most, proposals.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
    require(status);
    proposals.resize(count);

    std::vector<Contender> found;
    for (const cublasLtMatmulHeuristicResult_t& proposal : proposals) {
      const auto multiply = [=, this, alpha = Scalar(request.alpha),
                             beta = Scalar(adds(mode) ? 1 : 0)](const Operands& operands) {
        const auto [a, b, d, side] = as_cublas_sees(operands);
        if (has_auxiliary(mode)) set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, side.data);
        const void* c = mode == Mode::residual ? side.data : is_fp8(d.type) ? nullptr : d.data;
        return cublasLtMatmul(handle_, product, alpha.for_output(d.type), a.data, layouts[0], b.data, layouts[1],
                              beta.for_output(d.type), c, layouts[2], d.data, layouts[3], &proposal.algo, workspace,
                              workspace_bytes, stream_);
      };
      // Some refusals come only with the call. It also loads the kernel before anything is timed.
      if (multiply(operands) == CUBLAS_STATUS_NOT_SUPPORTED) continue;
      found.emplace_back([=, this](const Operands& set) {
        require(multiply(set));
        if (applies_swiglu(mode)) apply_swiglu(written(set), set.d, stream_);
        if (mode == Mode::swiglu_gradient) differentiate_swiglu(written(set), set.side, set.d, stream_);
      });
    }
    return found;
  }

  // cublasGemmBatchedEx on the operands' pointer arrays, unless it refuses them.
  [[nodiscard]] std::vector<Contender> batched(const Operands& operands, const Request& request) const {
    if (!can_express(operands, request) || request.scales != nullptr) return {};
    const auto multiply = [=, this, alpha = Scalar(request.alpha), beta = Scalar(0)](const Operands& set) {
      const auto [a, b, d, side] = column_major(set);
      return cublasGemmBatchedEx_64(
          classic_handle_, a.by_rows() ? CUBLAS_OP_T : CUBLAS_OP_N, b.by_rows() ? CUBLAS_OP_T : CUBLAS_OP_N, d.rows,
          d.columns, a.columns, alpha.for_output(d.type), a.pointers, data_type(a.type).value(), a.pitch(), b.pointers,
          data_type(b.type).value(), b.pitch(), beta.for_output(d.type), d.pointers, data_type(d.type).value(),
          d.pitch(), d.batches, compute_type(a.type, request.tf32), CUBLAS_GEMM_DEFAULT);
    };
    if (multiply(operands) == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    return {[=](const Operands& set) { require(multiply(set)); }};
  }

private:
  Owned<cublasHandle_t> classic_handle_{cublasCreate, cublasDestroy};
  Owned<cublasLtHandle_t> handle_{cublasLtCreate, cublasLtDestroy};
  cudaStream_t stream_;
};

} // namespace bench
