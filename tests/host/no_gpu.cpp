// What a program sees with no GPU or no driver, and with a matrix in the wrong memory. main() hides any GPU.
#include <sstream>

#include "support.hpp"

namespace {

void check_says_no_gpu(const Status& status) {
  CHECK(status.code() == Code::no_gpu);
  CHECK(text_of(status) == doctest::Contains("GPU"));
}

} // namespace

TEST_CASE("matmul says that there is no GPU and does not fall back to the host") {
  const auto a = filled<f16>(8, 8, 1);
  auto d = filled<f16>(8, 8, 7);
  const View input(a.data(), 8, 8);
  const View output(d.data(), 8, 8);
  check_says_no_gpu(matmul(input, input, output));
  check_says_no_gpu(matmul(input, input, output, {.alpha = 0}));
  CHECK(all_equal(d, 7));

  check_says_no_gpu(choose(input, input, output).status);
  CHECK(candidates(input, input, output).empty());
  CHECK(workspace_bytes(input, input, output, {.split_k = 4}) == 0);
}

TEST_CASE("everything else that needs a GPU says so") {
  Gpu gpu;
  check_says_no_gpu(current_gpu(gpu));
  check_says_no_gpu(synchronize());
  check_says_no_gpu(release_memory());

  auto host = filled<float>(2, 2, 7);
  DeviceMatrix<float> device(host);
  check_says_no_gpu(device.status());
  check_says_no_gpu(device.copy_to(host));
  check_says_no_gpu(device.copy_from(host));
  CHECK(device.data() == nullptr);
  CHECK(all_equal(host, 7));
}

TEST_CASE("a device matrix of an impossible size is refused before the GPU is looked for") {
  CHECK(DeviceMatrix<f16>(4, -1).status().message() == "the matrix is 4 x -1: a size cannot be negative");
}

TEST_CASE("multiplying matrices whose allocation failed gives the cause") {
  DeviceMatrix<f16> failed(8, 8);
  check_says_no_gpu(matmul(failed.block(0, 0, 4, 4), failed.block(0, 0, 4, 4), failed.block(4, 4, 4, 4)));

  const HostMatrix<f16> a(2, 2);
  CHECK(reference(a, a, HostMatrix<f16>(2, 2, Order::row_major, -1).view().batched(1, 0)).message() ==
        "D is a null pointer: its matrix holds no memory, and its status() says why");
}

TEST_CASE("a matrix in the wrong memory is refused or printed without being read") {
  const HostMatrix<f16> a(2, 2);
  HostMatrix<f16> d(2, 2);
  const DeviceMatrix<f16> device(2, 2);
  CHECK(matmul(a, a, d).message() == "D is in host memory: copy it to a DeviceMatrix");
  CHECK(reference(a, device.transposed(), d).message() == "B is in device memory: copy it to a HostMatrix");
  CHECK((std::ostringstream() << device.view()).str() == "2 x 2 in device memory\n");
}
