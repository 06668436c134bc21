// What the examples share: inputs, and ways to stop on a failed call or a wrong result.
module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
export module support;
import gemm;

export {
  void require(const gemm::Status& status) {
    if (status.ok()) return;
    std::fprintf(stderr, "%s\n", status.message().c_str());
    std::exit(status.code() == gemm::Code::no_gpu ? 77 : 1); // 77 tells CTest that the example was skipped
  }

  void require_gpu() {
    gemm::Gpu gpu;
    require(gemm::current_gpu(gpu));
  }

  // Uniform values from -1 to 1, the same on every run.
  gemm::HostMatrix<gemm::f16> random_matrix(std::int64_t rows, std::int64_t columns,
                                            gemm::Order order = gemm::Order::row_major, std::int64_t batches = 1) {
    static std::minstd_rand engine;
    std::uniform_real_distribution<float> uniform(-1, 1);
    gemm::HostMatrix<gemm::f16> matrix(rows, columns, order, batches);
    std::generate_n(matrix.data(), matrix.size(), [&] { return gemm::f16(uniform(engine)); });
    return matrix;
  }

  gemm::HostMatrix<gemm::f16> to_host(const gemm::DeviceMatrix<gemm::f16>& matrix) {
    gemm::HostMatrix<gemm::f16> copy(matrix.rows, matrix.columns, matrix.order, matrix.batches);
    require(matrix.copy_to(copy));
    return copy;
  }

  // Allows for two roundings to f16, and for the order in which the sums were made.
  void verify(gemm::View<const gemm::f16> result, gemm::View<const gemm::f16> expected) {
    for (int batch = 0; batch < expected.batches; ++batch)
      for (int row = 0; row < expected.rows; ++row)
        for (int column = 0; column < expected.columns; ++column) {
          const float got = result(row, column, batch);
          const float want = expected(row, column, batch);
          if (std::isinf(want) ? got == want : std::abs(got - want) <= 0.02F + std::abs(want) / 512) continue;
          std::fprintf(stderr, "D(%d, %d) of batch %d is %g, but should be %g\n", row, column, batch, got, want);
          std::exit(1);
        }
    std::puts("The result agrees with the host reference.");
  }
}
