// A small D and a deep K leave most of the GPU idle, so K is cut into slices that run side by side.
// matmul does that unasked. Here the caller fixes the slices and owns their scratch memory, so nothing is allocated.
#include <cstdint>
#include <iostream>
import gemm;
import support;

int main() {
  require_gpu();
  const auto host_a = random_matrix(64, 4096);
  const auto host_b = random_matrix(4096, 128, gemm::Order::column_major);
  const gemm::DeviceMatrix a(host_a);
  const gemm::DeviceMatrix b(host_b);
  gemm::DeviceMatrix<gemm::f16> d(64, 128);

  gemm::Options options{.split_k = 8, .reduction = gemm::Reduction::parallel};
  const std::size_t bytes = gemm::workspace_bytes(a, b, d, options);
  std::cout << options.split_k << " slices need " << bytes << " bytes of workspace.\n";
  gemm::DeviceMatrix<std::uint8_t> workspace(1, static_cast<std::int64_t>(bytes));
  require(workspace.status());
  options.workspace = {workspace.data(), bytes};
  require(gemm::matmul(a, b, d, options));

  gemm::HostMatrix<gemm::f16> expected(64, 128);
  require(gemm::reference(host_a, host_b, expected));
  verify(to_host(d).view(), expected.view());
}
