/* The C API: a product with a bias and ReLU, then the BLAS-style call. */
#include <gemm.h>

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char* message) {
  if (holds) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void require_cuda(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }
static void require_gemm(gemm_status status) { require(status == GEMM_OK, gemm_last_error()); }

static void* to_device(const float* values, size_t bytes) {
  void* copy = NULL;
  require_cuda(cudaMalloc(&copy, bytes));
  require_cuda(cudaMemcpy(copy, values, bytes, cudaMemcpyHostToDevice));
  return copy;
}

static void verify(const void* on_device, const float expected[4]) {
  float result[4];
  require_cuda(cudaMemcpy(result, on_device, sizeof result, cudaMemcpyDeviceToHost));
  printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]);
  for (int i = 0; i < 4; ++i) require(result[i] == expected[i], "the result is wrong");
}

int main(void) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    fputs("there is no GPU\n", stderr);
    return 77;
  }
  void* a = to_device((float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(float));
  void* b = to_device((float[]){7, 8, 9, 10, 11, 12}, 6 * sizeof(float));
  void* bias = to_device((float[]){-100, 1}, 2 * sizeof(float));
  void* d = to_device((float[]){0, 0, 0, 0}, 4 * sizeof(float));

  const gemm_view a_view = gemm_make_view(GEMM_F32, a, 2, 3, GEMM_ROW_MAJOR, 3);
  const gemm_view b_view = gemm_make_view(GEMM_F32, b, 3, 2, GEMM_ROW_MAJOR, 2);
  const gemm_view d_view = gemm_make_view(GEMM_F32, d, 2, 2, GEMM_ROW_MAJOR, 2);
  const gemm_view bias_view = gemm_make_view(GEMM_F32, bias, 1, 2, GEMM_ROW_MAJOR, 2);
  gemm_options options = gemm_default_options();
  options.bias = &bias_view;
  options.activation = GEMM_ACTIVATION_RELU;
  require_gemm(gemm_matmul(&a_view, &b_view, &d_view, &options));
  verify(d, (float[]){0, 65, 39, 155});

  /* To BLAS, a row-major matrix is the transpose of a column-major one. The result is column-major. */
  const float alpha = 1;
  const float beta = 0;
  require_gemm(gemm_blas(NULL, 'T', 'T', 2, 2, 3, &alpha, a, GEMM_F32, 3, b, GEMM_F32, 2, &beta, d, GEMM_F32, 2));
  verify(d, (float[]){58, 139, 64, 154});

  void* buffers[] = {a, b, bias, d};
  for (int i = 0; i < 4; ++i) require_cuda(cudaFree(buffers[i]));
  return 0;
}
