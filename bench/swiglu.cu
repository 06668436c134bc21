// The elementwise kernels that follow cuBLASLt, which has no epilogue for SwiGLU.
#include "kernels.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace bench {
namespace {

constexpr int block_threads = 256;
constexpr int vector_elements = 8;
template <class T> struct alignas(16) Vector {
  T values[vector_elements];
};

// A wide matrix holds runs of `run` gate vectors, each followed by as many up vectors. A narrow one has `count`.
struct Arguments {
  const void* wide;
  const void* gradient;
  void* out;
  unsigned run;
  unsigned count;
};

__device__ float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

template <class T, bool backward> __global__ void swiglu_kernel(Arguments arguments) {
  const unsigned at = blockIdx.x * block_threads + threadIdx.x;
  const unsigned from = at + at / arguments.run * arguments.run;
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  if (at >= arguments.count) return;
  auto* const out = static_cast<Vector<T>*>(arguments.out);
  Vector<T> gate = static_cast<const Vector<T>*>(arguments.wide)[from];
  Vector<T> up = static_cast<const Vector<T>*>(arguments.wide)[from + arguments.run];
  const Vector<T> gradient = backward ? static_cast<const Vector<T>*>(arguments.gradient)[at] : up;
  for (int i = 0; i < vector_elements; ++i) {
    const float x = gate.values[i];
    const float factor = sigmoid(x) * static_cast<float>(gradient.values[i]);
    gate.values[i] = factor * (1 + x * (1 - sigmoid(x))) * static_cast<float>(up.values[i]);
    up.values[i] = factor * x;
  }
  if (backward) out[from] = gate;
  out[backward ? from + arguments.run : at] = up;
}

std::int64_t gate_run(const Matrix& narrow) { return narrow.by_rows() ? narrow.columns : narrow.rows * narrow.columns; }

// Launched as a dependent of the product, so that the peer has the overlap that the library's kernels have.
template <bool backward> void launch(const Matrix& narrow, Arguments arguments, cudaStream_t stream) {
  const auto kernel =
      narrow.type == gemm::Type::f16 ? swiglu_kernel<__half, backward> : swiglu_kernel<__nv_bfloat16, backward>;
  arguments.run = static_cast<unsigned>(gate_run(narrow) / vector_elements);
  arguments.count = static_cast<unsigned>(narrow.bytes() / 16);
  cudaLaunchAttribute dependent{};
  dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  dependent.val.programmaticStreamSerializationAllowed = 1;
  static const unsigned attributes = [&] { // only the kernel's Hopper code waits for the product
    cudaFuncAttributes found{};
    cudaFuncGetAttributes(&found, kernel);
    return found.ptxVersion >= 90 ? 1U : 0U;
  }();
  const unsigned blocks = (arguments.count + block_threads - 1) / block_threads;
  const cudaLaunchConfig_t config{blocks, block_threads, 0, stream, &dependent, attributes};
  cudaLaunchKernelEx(&config, kernel, arguments);
}

} // namespace

bool can_apply_swiglu(const Matrix& narrow) {
  return gemm::bits(narrow.type) == 16 && gate_run(narrow) % vector_elements == 0 && narrow.bytes() / 16 <= INT32_MAX;
}

void apply_swiglu(const Matrix& wide, const Matrix& d, cudaStream_t stream) {
  launch<false>(d, {wide.data, nullptr, d.data, 0, 0}, stream);
}

void differentiate_swiglu(const Matrix& gradient, const Matrix& wide, const Matrix& d, cudaStream_t stream) {
  launch<true>(gradient, {wide.data, gradient.data, d.data, 0, 0}, stream);
}

} // namespace bench
