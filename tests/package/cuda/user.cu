// A call of cublasGemmEx after its move to gemm_blas. cuBLAS's header gives only the constants.
#include <gemm.h>

#include <cstdio>
#include <cublas_v2.h>

constexpr bool same(gemm_type ours, cudaDataType theirs) { return ours == theirs; }
static_assert(same(GEMM_F16, CUDA_R_16F) && same(GEMM_BF16, CUDA_R_16BF) && same(GEMM_F32, CUDA_R_32F) &&
              same(GEMM_F64, CUDA_R_64F) && same(GEMM_C32, CUDA_C_32F) && same(GEMM_C64, CUDA_C_64F) &&
              same(GEMM_E4M3, CUDA_R_8F_E4M3) && same(GEMM_E5M2, CUDA_R_8F_E5M2) && same(GEMM_S8, CUDA_R_8I) &&
              same(GEMM_U8, CUDA_R_8U) && same(GEMM_S32, CUDA_R_32I) && same(GEMM_S4, CUDA_R_4I) &&
              same(GEMM_U4, CUDA_R_4U));
static_assert(CUBLAS_OP_N == 0 && CUBLAS_OP_T == 1 && CUBLAS_OP_C == 2);

int main() {
  struct {
    float a[2] = {1, 2};
    float b[2] = {3, 4};
    float c[1] = {100};
  } host, *device = nullptr;
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return 77;
  if (cudaMalloc(&device, sizeof host) != cudaSuccess) return 1;
  cudaMemcpy(device, &host, sizeof host, cudaMemcpyHostToDevice);
  const float alpha = 2;
  const float beta = 1;
  const gemm_status status = gemm_blas(cudaStreamLegacy, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 2, &alpha, device->a,
                                       CUDA_R_32F, 2, device->b, CUDA_R_32F, 2, &beta, device->c, CUDA_R_32F, 1);
  cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost);
  cudaFree(device);
  std::printf("%g %s\n", host.c[0], gemm_last_error());
  return status == GEMM_OK && host.c[0] == 122 ? 0 : 1;
}
