// ./dev demo: multiplies, verifies, and prints the plan and the speed.
#include "demo.hpp"

#include <chrono>
#include <format>
#include <iostream>
import gemm;
import support;

namespace {

using gemm::f16;

int multiply_on_host() {
  gemm::HostMatrix<f16> a(3, 4);
  gemm::HostMatrix<f16> d(3, 3);
  a.fill([](auto row, auto /*column*/) { return row + 1; });
  require(gemm::reference(a, a.transposed(), d));
  std::cout << "A is\n" << a.view() << "and A times its transpose is\n" << d.view();
  for (int row = 0; row < 3; ++row)
    for (int column = 0; column < 3; ++column)
      if (static_cast<int>(d(row, column)) != 4 * (row + 1) * (column + 1)) return 1;
  return 0;
}

double seconds_per_call(auto call) {
  constexpr int calls = 50;
  require(gemm::synchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  require(gemm::synchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

void multiply_on_gpu() {
  constexpr std::int64_t size = 4096;
  const auto host_a = random_matrix(size, size);
  const auto host_b = random_matrix(size, size, gemm::Order::column_major);
  const gemm::DeviceMatrix a(host_a);
  const gemm::DeviceMatrix b(host_b);
  gemm::DeviceMatrix<f16> d(size, size);
  for (const gemm::Status& status : {a.status(), b.status(), d.status()}) require(status);
  const auto multiply = [&] { require(gemm::run<demo_config>(a, b, d)); };
  multiply();
  const double seconds = seconds_per_call(multiply);

  // The host would take minutes over all of D, so it checks rows from the first to the last at even steps.
  constexpr std::int64_t checked_rows = 16;
  const auto sample = [](const gemm::HostMatrix<f16>& matrix) {
    return gemm::View(matrix.data(), checked_rows, size, gemm::Order::row_major,
                      (size - 1) / (checked_rows - 1) * size);
  };
  gemm::HostMatrix<f16> expected(checked_rows, size);
  require(gemm::reference(sample(host_a), host_b, expected));
  std::cout << std::format("Multiplied {0} x {0} x {0} in f16 on the GPU; checking {1} rows.\n", size, checked_rows);
  verify(sample(to_host(d)), expected.view());
  std::cout << std::format("{:.1f} us, {:.1f} TFLOP/s\n", seconds * 1e6, 2.0 * size * size * size / seconds / 1e12);
}

} // namespace

int main() {
  std::cout << gemm::plan(demo_config) << "\n\n";
  gemm::Gpu gpu;
  const gemm::Status found = gemm::current_gpu(gpu);
  if (found.code() == gemm::Code::no_gpu) {
    std::cout << found.message() << "\nWith no GPU, the kernel above was built but not run, and nothing is timed.\n"
              << "Here is a small product on the host reference instead.\n\n";
    return multiply_on_host();
  }
  require(found);
  multiply_on_gpu();
}
