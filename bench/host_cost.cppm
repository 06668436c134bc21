// What one call costs the calling thread.
module;
#include "kernels.hpp"

#include <cublas_v2.h>

#include <chrono>
#include <vector>
export module bench.host_cost;

import bench.cublas;
import bench.device;
import bench.shape;
import bench.timing;
import bench.workload;
import gemm;

export namespace bench {

struct HostCost {
  double gemm_us;
  double cublas_us;
};

// gemm::matmul with its default options, views and all, beside cublasGemmEx.
HostCost measure_host_cost(Device& device) {
  constexpr int size = 256;
  constexpr int calls = 200; // the launch queue holds about a thousand; when it is full, calls wait for the GPU
  constexpr int rounds = 51;
  constexpr std::size_t matrix_bytes = sizeof(gemm::f16) * size * size;
  Arena arena = device.arena(3 * matrix_bytes);
  const auto random_matrix = [&](std::uint64_t seed) {
    const Matrix matrix{Type::f16, Order::row_major, size, size, 1, arena.take(matrix_bytes)};
    fill_random(matrix, 1, seed, device.stream);
    return static_cast<gemm::f16*>(matrix.data);
  };
  const gemm::f16* const a = random_matrix(1);
  const gemm::f16* const b = random_matrix(2);
  gemm::f16* const d = random_matrix(3);

  const auto call_gemm = [&] {
    require(gemm::matmul(gemm::View(a, size, size), gemm::View(b, size, size, Order::column_major),
                         gemm::View(d, size, size), {.stream = device.stream}));
  };
  const Owned<cublasHandle_t> handle(cublasCreate, cublasDestroy);
  require(cublasSetStream(handle, device.stream));
  const auto call_cublas = [&, alpha = 1.0F, beta = 0.0F] {
    require(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, size, size, size, &alpha, b, CUDA_R_16F, size, a, CUDA_R_16F,
                         size, &beta, d, CUDA_R_16F, size, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  };
  const auto sample_us = [&](const auto& call) {
    const auto start = std::chrono::steady_clock::now();
    for (int count = 0; count < calls; ++count) call();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    device.finish();
    return elapsed.count() / calls;
  };

  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < rounds; ++round) {
    ours.push_back(sample_us(call_gemm));
    theirs.push_back(sample_us(call_cublas));
  }
  return {median(ours), median(theirs)};
}

} // namespace bench
