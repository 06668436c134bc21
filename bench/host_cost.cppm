// What one call costs the calling thread.
module;
#include "kernels.hpp"

#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <random>
#include <vector>
export module bench.host_cost;

import bench.cublas;
import bench.device;
import bench.shape;
import bench.timing;
import bench.workload;
import gemm;

namespace bench {

export struct HostCost {
  double gemm_us;
  double cublas_us;
  double workspace_bytes_us;
};

export struct HostCosts {
  HostCost repeated;
  HostCost unseen;
};

struct Sizes {
  int m;
  int n;
  int k;
};

// The calls that are timed together. The launch queue holds about a thousand kernels, and a call that finds it full
// waits for the GPU, so a round is far shorter than that, and the GPU finishes each before the next begins.
using Round = std::vector<Sizes>;

// Rounds that are not counted, because they load kernels. The median leaves out the few later ones that do.
constexpr int warm_up_rounds = 17;
constexpr int rounds = warm_up_rounds + 31;
// matmul and workspace_bytes take rounds by turns, so that neither finds a choice that the other has made.
constexpr int all_rounds = 2 * rounds;

// N and K in the layers of Llama-3 8B.
constexpr std::array<std::array<int, 2>, 4> layers{{{6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}}};
constexpr int most_m = all_rounds * 64;

std::vector<Round> repeated_shape() { return {all_rounds, Round(200, {256, 256, 256})}; }

// The steps of a server, each of which runs every layer with a new M. A round takes one M from each of the ranges
// 1 to 96, 97 to 192, 193 to 384 and so on up to 6,144, so that all rounds cost about the same.
std::vector<Round> unseen_shapes() {
  std::vector<Round> steps(all_rounds);
  std::mt19937 random(1);
  for (int low = 0, high = all_rounds; high <= most_m; low = high, high *= 2) {
    std::vector<int> values;
    for (int m = low + 1; m <= high; ++m) values.push_back(m);
    std::ranges::shuffle(values, random);
    for (int round = 0; round < all_rounds; ++round)
      for (const auto [n, k] : layers) steps[round].push_back({values[round], n, k});
  }
  return steps;
}

double sample_us(const Round& round, const Device& device, const auto& call) {
  const auto start = std::chrono::steady_clock::now();
  for (const Sizes& sizes : round) call(sizes);
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
  device.finish();
  return elapsed.count() / static_cast<double>(round.size());
}

// gemm::matmul and gemm::workspace_bytes with their default options, views and all, beside cublasGemmEx.
export HostCosts measure_host_cost(Device& device) {
  std::array<int, 3> elements{}; // the most in any A, B and D
  for (const auto [n, k] : layers)
    elements = {std::max(elements[0], most_m * k), std::max(elements[1], k * n), std::max(elements[2], most_m * n)};
  Arena arena = device.arena(sizeof(gemm::f16) * (elements[0] + elements[1] + elements[2]));
  const auto random_matrix = [&](int index) {
    Matrix matrix{Type::f16, Order::row_major, 1, elements[index]};
    matrix.data = arena.take(matrix.bytes());
    fill_random(matrix, 1, index, device.stream);
    return static_cast<gemm::f16*>(matrix.data);
  };
  const gemm::f16* const a = random_matrix(0);
  const gemm::f16* const b = random_matrix(1);
  gemm::f16* const d = random_matrix(2);

  const auto with_operands = [&](const Sizes& sizes, const auto& function) {
    const auto [m, n, k] = sizes;
    function(gemm::View(a, m, k), gemm::View(b, k, n, Order::column_major), gemm::View(d, m, n),
             gemm::Options{.stream = device.stream});
  };
  const auto call_gemm = [&](const Sizes& sizes) {
    with_operands(sizes, [](const auto&... arguments) { require(gemm::matmul(arguments...)); });
  };
  const auto ask_gemm = [&](const Sizes& sizes) {
    with_operands(sizes, [](const auto&... arguments) { static_cast<void>(gemm::workspace_bytes(arguments...)); });
  };
  const Owned<cublasHandle_t> handle(cublasCreate, cublasDestroy);
  require(cublasSetStream(handle, device.stream));
  const auto call_cublas = [&, alpha = 1.0F, beta = 0.0F](const Sizes& sizes) {
    const auto [m, n, k] = sizes;
    require(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &alpha, b, CUDA_R_16F, k, a, CUDA_R_16F, k, &beta,
                         d, CUDA_R_16F, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  };

  const auto measure = [&](const std::vector<Round>& calls) {
    std::vector<double> ours;
    std::vector<double> theirs;
    std::vector<double> asked;
    for (int round = 0; round < rounds; ++round) {
      ours.push_back(sample_us(calls[2 * round], device, call_gemm));
      theirs.push_back(sample_us(calls[2 * round], device, call_cublas));
      asked.push_back(sample_us(calls[2 * round + 1], device, ask_gemm));
    }
    const auto counted = [](const std::vector<double>& us) { return median({us.begin() + warm_up_rounds, us.end()}); };
    return HostCost{counted(ours), counted(theirs), counted(asked)};
  };
  return {measure(repeated_shape()), measure(unseen_shapes())};
}

} // namespace bench
