#include "../weight_passes.cuh"

const void* gemm::detail::weight_pass_address(WeightPass pass) {
  switch (pass) {
  case WeightPass::pack_scales: return reinterpret_cast<const void*>(pack_scales_kernel);
  case WeightPass::pack_codes: return reinterpret_cast<const void*>(pack_codes_kernel);
  case WeightPass::dequantize: return reinterpret_cast<const void*>(dequantize_kernel);
  case WeightPass::expand: return reinterpret_cast<const void*>(expand_kernel);
  default: return reinterpret_cast<const void*>(arrange_kernel);
  }
}
