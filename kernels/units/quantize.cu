#include "../quantize.cuh"

const void* gemm::detail::quantize_kernel_address(Type from, bool tall) {
  const void* address = nullptr;
  visit(TypeList<f16, bf16, float>{}, from, [&]<class T>(T) {
    address = reinterpret_cast<const void*>(tall ? quantize_bands_kernel<T> : quantize_rows_kernel<T>);
  });
  return address;
}

const void* gemm::detail::quantizing_reduce_kernel_address() {
  return reinterpret_cast<const void*>(quantizing_reduce_kernel);
}
