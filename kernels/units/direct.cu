#include "../direct.cuh"
#include "../shallow.cuh"

#include <iterator>

namespace gemm::detail {
namespace {

using SumTypes = std::conditional_t<GEMM_BUILT_INS != 0, TypeList<float, double, c32, c64, std::int32_t>, TypeList<>>;

template <Type sum, int index = 0> const void* kernel_for(Patch patch) {
  if constexpr (index + 1 < std::size(patches)) {
    if (patch != patches[index]) return kernel_for<sum, index + 1>(patch);
  }
  if constexpr (patches[index].shallow) return reinterpret_cast<const void*>(shallow_kernel<sum, patches[index].m>);
  else return reinterpret_cast<const void*>(direct_kernel<sum, patches[index].m, patches[index].n>);
}

} // namespace

const void* direct_kernel_address(Type sum, Patch patch) {
  const void* address = nullptr;
  visit(SumTypes{}, sum, [&]<class Sum>(Sum) { address = kernel_for<type_of<Sum>>(patch); });
  return address;
}

const void* direct_sum_kernel_address(Type sum) {
  const void* address = nullptr;
  visit(SumTypes{}, sum, [&]<class Sum>(Sum) { address = reinterpret_cast<const void*>(direct_sum_kernel<Sum>); });
  return address;
}

} // namespace gemm::detail
