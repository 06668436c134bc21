// Runs exactly the kernel that a Config states. One line of CMake compiles it:
//   gemm_add_kernels(my_program HEADER own_config.hpp CONFIGS small_tiles)
#include "own_config.hpp"

#include <iostream>
import gemm;
import support;

int main() {
  std::cout << gemm::plan(small_tiles) << '\n';
  require_gpu();

  // Sizes need not be multiples of the tile, but pitches must have the Config's alignment: here 8 elements.
  const auto host_a = random_matrix(201, 136);
  const auto host_b = random_matrix(136, 328, gemm::Order::column_major);
  const gemm::DeviceMatrix a(host_a);
  const gemm::DeviceMatrix b(host_b);
  gemm::DeviceMatrix<gemm::f16> d(201, 328);
  require(gemm::run<small_tiles>(a, b, d));

  gemm::HostMatrix<gemm::f16> expected(201, 328);
  require(gemm::reference(host_a, host_b, expected));
  verify(to_host(d).view(), expected.view());
}
