#include "../total.cuh"

const void* gemm::detail::total_kernel_address(Type value) {
  return value == Type::f64 ? reinterpret_cast<const void*>(total_kernel<double>)
                            : reinterpret_cast<const void*>(total_kernel<float>);
}
