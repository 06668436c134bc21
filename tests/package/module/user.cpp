#include "kernels.hpp"

#include <iostream>
import gemm;

int main() {
  gemm::HostMatrix<gemm::f16> host_ones(8, 8);
  host_ones.fill(1);
  const gemm::DeviceMatrix ones(host_ones);
  gemm::DeviceMatrix<float> d(8, 8);
  gemm::HostMatrix<float> result(8, 8);
  gemm::Status status = d.status();
  if (status) status = gemm::run<small>(ones, ones, d);
  if (status) status = gemm::run<small>(ones, ones, d, {.beta = 1, .c = d}, Negate{});
  if (status) status = d.copy_to(result);
  std::cout << status.message() << '\n' << result.view();
  if (status.code() == gemm::Code::no_gpu) return 77;
  return status.ok() && result(7, 7) == -16 ? 0 : 1;
}
