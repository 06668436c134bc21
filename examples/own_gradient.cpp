// The gradient of an MLP's hidden layer, and of its bias, for an activation of your own. In CMake:
//   gemm_add_kernels(my_program HEADER own_gradient.hpp CONFIGS backward EPILOGUE SquaredReluGradient)
#include "own_gradient.hpp"
import gemm;
import support;

int main() {
  require_gpu();
  constexpr int tokens = 200;
  constexpr int width = 64;
  constexpr int hidden = 256;
  const auto host_upstream = random_matrix(tokens, width);
  const auto host_weight = random_matrix(width, hidden);
  const auto host_saved = random_matrix(tokens, hidden); // what the forward pass wrote as its pre_activation

  const gemm::DeviceMatrix upstream(host_upstream);
  const gemm::DeviceMatrix weight(host_weight);
  const gemm::DeviceMatrix saved(host_saved);
  gemm::DeviceMatrix<gemm::f16> d(tokens, hidden);
  gemm::DeviceMatrix<gemm::f16> bias_gradient(1, hidden); // the sums see the functor's results
  require(saved.status());
  require(gemm::run<backward>(upstream, weight, d, {.sums = bias_gradient}, SquaredReluGradient{saved.view()}));

  gemm::HostMatrix<gemm::f16> expected(tokens, hidden);
  gemm::HostMatrix<gemm::f16> expected_sums(1, hidden);
  require(gemm::reference(host_upstream, host_weight, expected, {.sums = expected_sums},
                          SquaredReluGradient{host_saved.view()}));
  verify(to_host(d).view(), expected.view());
  verify(to_host(bias_gradient).view(), expected_sums.view());
}
