// From a Config to its kernels.
#pragma once

#include "hopper/kernel.cuh"
#include "lockstep/kernel.cuh"
#include "reduce.cuh"

namespace gemm::detail {

// nvcc cannot print check()'s sentence, so its error shows these arguments instead. run<config> prints the sentence.
template <Rule broken_rule, Index value, Index limit> constexpr bool require_valid() {
  static_assert(broken_rule == Rule::none,
                "invalid gemm::Config: the next lines give the rule, the value and the limit");
  return broken_rule == Rule::none;
}

template <Config config, class Functor, bool flexible> KernelCode instantiate() {
  static_assert(is_built(config.arch), "gemm: this Config's arch is newer than the one that gemm was built for");
  constexpr Check verdict = check(config);
  if constexpr (is_built(config.arch) && require_valid<verdict.rule, verdict.value, verdict.limit>() &&
                require_epilogue<Functor, ElementOf<value_type(verdict.ok() ? config.d.type : Type::f32)>>()) {
    using P = Policy<config, Functor, flexible>;
    const auto address = [](void (*kernel)(Params, Functor)) { return reinterpret_cast<const void*>(kernel); };
    KernelCode code{nullptr, address(reduce_kernel<typename P::Partial, typename P::Sum, P::fixed_output, Functor>),
                    flexible, !std::same_as<Functor, Identity>};
    if constexpr (P::plan.math == Math::wgmma) code.multiply = address(hopper_kernel<P>);
    else code.multiply = address(lockstep_kernel<P>);
    return code;
  } else {
    return {};
  }
}

template <Config config, class Functor, class Advice>
KernelCode Compile_this_Config_with_gemm_add_kernels_in_CMake<config, Functor, Advice>::code() {
  return instantiate<config, Functor, false>();
}

} // namespace gemm::detail
