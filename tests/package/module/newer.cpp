import gemm;

static_assert(__cplusplus > 202002L);

int main() {
  gemm::HostMatrix<float> empty(0, 0);
  return gemm::matmul(empty, empty, empty).ok() ? 0 : 1;
}
