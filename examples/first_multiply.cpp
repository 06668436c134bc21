// D = A B with a kernel that the library picks.
#include <iostream>
import gemm;

int main() {
  gemm::HostMatrix<gemm::f16> host_a(2, 3);
  gemm::HostMatrix<gemm::f16> host_b(3, 2);
  gemm::HostMatrix<float> result(2, 2);
  host_a.fill([](auto row, auto column) { return 3 * row + column + 1; }); // 1 to 6
  host_b.fill([](auto row, auto column) { return 2 * row + column + 7; }); // 7 to 12

  const gemm::DeviceMatrix a(host_a);
  const gemm::DeviceMatrix b(host_b);
  gemm::DeviceMatrix<float> d(2, 2);
  gemm::Status status = d.status();
  if (status) status = gemm::matmul(a, b, d);
  if (status) status = d.copy_to(result);
  if (!status) {
    std::cerr << status.message() << '\n';
    return status.code() == gemm::Code::no_gpu ? 77 : 1;
  }

  std::cout << result.view();
  return result(0, 0) == 58 && result(0, 1) == 64 && result(1, 0) == 139 && result(1, 1) == 154 ? 0 : 1;
}
