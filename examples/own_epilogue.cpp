// An epilogue is a plain struct, and the same code runs in the kernel and in the host reference. In CMake:
//   gemm_add_kernels(my_program HEADER own_epilogue.hpp CONFIGS scores EPILOGUE CausalAlibi)
#include "own_epilogue.hpp"
import gemm;
import support;

int main() {
  require_gpu();
  constexpr int tokens = 200;
  constexpr int heads = 4;
  const auto host_queries = random_matrix(tokens, 64, gemm::Order::row_major, heads);
  const auto host_keys = random_matrix(tokens, 64, gemm::Order::row_major, heads);
  gemm::HostMatrix<float> host_slopes(1, heads);
  host_slopes.fill([](auto /*row*/, auto head) { return 1.0F / static_cast<float>(4 << 2 * head); });
  const gemm::Options options{.alpha = 0.125}; // the built-in epilogue comes first

  const gemm::DeviceMatrix queries(host_queries);
  const gemm::DeviceMatrix keys(host_keys);
  const gemm::DeviceMatrix slopes(host_slopes);
  gemm::DeviceMatrix<gemm::f16> d(tokens, tokens, gemm::Order::row_major, heads);
  require(slopes.status());
  require(gemm::run<scores>(queries, keys.transposed(), d, options, CausalAlibi{slopes.view()}));

  gemm::HostMatrix<gemm::f16> expected(tokens, tokens, gemm::Order::row_major, heads);
  require(gemm::reference(host_queries, host_keys.transposed(), expected, options, CausalAlibi{host_slopes.view()}));
  verify(to_host(d).view(), expected.view());
}
