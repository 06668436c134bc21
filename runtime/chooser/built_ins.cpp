#include "built_ins.hpp"

#include "../../modules/core/api/library.hpp"
#include "built_in_list.hpp"

namespace gemm::detail {
namespace {

// Such as f16-pingpong-128x192. What is not the default is spelled out.
[[maybe_unused]] std::string name_of(const Config& config, const Plan& plan) {
  const std::string_view kind = plan.math != Math::wgmma     ? name(plan.math)
                                : plan.loader == Loader::tma ? name(plan.schedule)
                                                             : "cp-async";
  return text(config.a.type, "-", kind, "-", plan.tile.m, "x", plan.tile.n,
              config.stages != 0                               ? text("-s", config.stages)
              : config.tile.k != 0 && plan.math == Math::wgmma ? text("-k", config.tile.k)
                                                               : "",
              config.fast_accumulation ? "-fast" : "");
}

} // namespace

const std::vector<BuiltInKernel>& built_in_table() {
  static const std::vector<BuiltInKernel> table = [] {
    std::vector<BuiltInKernel> kernels;
#if GEMM_BUILT_INS
    KernelCode codes[built_ins.count];
    [&]<int... unit>(std::integer_sequence<int, unit...>) {
      (BuiltInUnit<unit>::collect(codes), ...);
    }(std::make_integer_sequence<int, built_in_units>{});
    for (int index = 0; index < built_ins.count; ++index) {
      const Config& config = built_ins.configs[index];
      kernels.push_back({name_of(config, plan(config)), config, {{plan(config), true}, codes[index]}});
    }
#endif
    return kernels;
  }();
  return table;
}

const BuiltInKernel* find_built_in(std::string_view name) {
  for (const auto& [retired, successor] : retired_names)
    if (name == retired) name = successor;
  for (const BuiltInKernel& kernel : built_in_table())
    if (kernel.name == name) return &kernel;
  return nullptr;
}

std::vector<BuiltIn> built_in_kernels() {
  std::vector<BuiltIn> kernels;
  for (const BuiltInKernel& kernel : built_in_table()) kernels.push_back({kernel.name, kernel.config});
  return kernels;
}

} // namespace gemm::detail
