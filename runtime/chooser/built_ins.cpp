#include "built_ins.hpp"

#include "../../modules/core/api/library.hpp"
#include "../architectures.hpp"
#include "built_in_list.hpp"
#include "older_lists.hpp"

namespace gemm::detail {
namespace {

// Such as f16-pingpong-128x192. What is not the default is spelled out.
[[maybe_unused]] std::string name_of(const Config& config, const Plan& plan) {
  const std::string_view kind = plan.math != Math::wgmma     ? name(plan.math)
                                : plan.split_precision       ? "split"
                                : plan.loader == Loader::tma ? name(plan.schedule)
                                                             : "cp-async";
  return text(widens(plan) ? text("packed") : text(config.a.type, "-", kind), "-", plan.tile.m, "x", plan.tile.n,
              plan.math != Math::wgmma ? ""
              : config.stages != 0     ? text("-s", config.stages)
              : config.tile.k != 0     ? text("-k", config.tile.k)
                                       : "",
              config.fast_accumulation ? "-fast" : "",
              has_block_scales(config) ? text("-", config.block_scales) : text(),
              config.gather                      ? "-gather"
              : config.groups == Groups::along_m ? "-groups_m"
              : config.groups == Groups::along_k ? "-groups_k"
                                                 : "");
}

// `kernels` followed by those of one list, if the library holds it.
template <Arch arch> std::vector<BuiltInKernel> with_list(std::vector<BuiltInKernel> kernels = {}) {
  if constexpr (GEMM_BUILT_INS != 0 && holds(arch)) {
    KernelCode codes[built_ins<arch>.count];
    [&]<int... unit>(std::integer_sequence<int, unit...>) {
      (BuiltInUnit<arch, unit>::collect(codes), ...);
    }(std::make_integer_sequence<int, built_ins<arch>.units>{});
    for (int index = 0; index < built_ins<arch>.count; ++index) {
      const Config& config = built_ins<arch>.configs[index];
      kernels.push_back({name_of(config, plan(config)), config, {{plan(config), true}, codes[index]}});
    }
  }
  return kernels;
}

// No Config describes a direct kernel, so each has that of the smallest kernel that also reads operands as they lie.
std::vector<BuiltInKernel> with_direct(std::vector<BuiltInKernel> kernels) {
  if (kernels.empty()) return kernels;
  const Config config{.arch = kernels.front().config.arch,
                      .a = {Type::f32},
                      .b = {Type::f32},
                      .d = {Type::f32},
                      .math = Math::simt,
                      .tile = {32, 32, 8}};
  for (const Patch patch : patches)
    kernels.push_back({.name = text(patch.shallow ? "direct-shallow-" : "direct-", patch.m, "x", patch.n),
                       .config = config,
                       .set = {{plan(config), true}, {}},
                       .patch = patch});
  return kernels;
}

template <Arch arch> const std::vector<BuiltInKernel>& table_of() {
  static const auto table =
      with_direct(arch == Arch::sm89 ? with_list<arch>(with_list<Arch::sm80>()) : with_list<arch>());
  return table;
}

} // namespace

const std::vector<BuiltInKernel>& built_in_table(Arch gpu) {
  switch (kernels_for(gpu).value_or(build_arch)) {
  case Arch::sm90: return table_of<Arch::sm90>();
  case Arch::sm89: return table_of<Arch::sm89>();
  case Arch::sm80: return table_of<Arch::sm80>();
  default: return table_of<Arch::sm75>();
  }
}

const BuiltInKernel* find_built_in(std::string_view name, Arch gpu) {
  for (const BuiltInKernel& kernel : built_in_table(gpu))
    if (kernel.name == name) return &kernel;
  return nullptr;
}

std::vector<BuiltIn> built_in_kernels() {
  Gpu gpu;
  const Arch arch = current_gpu(gpu).ok() ? gpu.arch : build_arch;
  std::vector<BuiltIn> kernels;
  for (const BuiltInKernel& kernel : built_in_table(arch))
    if (!widens(kernel.config)) kernels.push_back({kernel.name, kernel.config}); // those that take any two matrices
  return kernels;
}

} // namespace gemm::detail
