// From a Config to its kernels.
#pragma once

#include "../modules/core/api/check.hpp"
#include "../modules/core/contract/kernel.hpp"
#include "hopper.cuh"
#include "multistage.cuh"
#include "reduce.cuh"

namespace gemm::detail {

// nvcc cannot print check()'s sentence, so its error shows these arguments instead. run<config> prints the sentence.
template <Rule broken_rule, Index value, Index limit> constexpr bool require_valid() {
  static_assert(broken_rule == Rule::none,
                "invalid gemm::Config: the next lines give the rule, the value and the limit");
  return broken_rule == Rule::none;
}

template <class P, Parts parts> const void* kernel_address() {
  using Scheduler = PartAt<parts.scheduler, Schedulers>;
  using Mainloop = PartAt<parts.mainloop, Mainloops>;
  using Epilogue = PartAt<parts.epilogue, Epilogues>;
  if constexpr (P::plan.math == Math::wgmma)
    return reinterpret_cast<const void*>(hopper_kernel<P, Scheduler, Mainloop, Epilogue>);
  else return reinterpret_cast<const void*>(multistage_kernel<P, Scheduler, Mainloop, Epilogue>);
}

template <class P> const void* reducing_kernel_address() {
  using Partial = typename P::Partial;
  if constexpr (P::plan.groups == Groups::along_m)
    return reinterpret_cast<const void*>(
        reduce_groups_kernel<Partial, typename P::Sum, P::fixed_output, typename P::Functor>);
  else
    return reinterpret_cast<const void*>(reduce_kernel<Partial, typename P::Sum, P::fixed_output, typename P::Functor>);
}

template <class P, int index = 0> void collect_kernels(KernelCode& code) {
  constexpr Kernels kernels(P::build);
  if constexpr (index < kernels.count) {
    code.multiply[index] = kernel_address<P, kernels.list[index]>();
    collect_kernels<P, index + 1>(code);
  }
}

template <Config config, class Functor, bool flexible> KernelCode instantiate() {
  static_assert(is_built(config.arch), "gemm: this Config's arch is newer than the one that gemm was built for");
  constexpr Check verdict = check(config);
  if constexpr (is_built(config.arch) && require_valid<verdict.rule, verdict.value, verdict.limit>() &&
                require_epilogue<Functor, ElementOf<value_type(verdict.ok() ? config.d.type : Type::f32)>>()) {
    using P = Policy<config, Functor, flexible>;
    KernelCode code{.reduce = reducing_kernel_address<P>(), .has_functor = P::build.has_functor};
    if constexpr (constexpr Type value = training_type(P::build); value != Type::automatic)
      code.reduce_for_training = reinterpret_cast<const void*>(
          reduce_for_training_kernel<typename P::Partial, typename P::Sum, ElementOf<value>, P::fixed_output, Functor>);
    collect_kernels<P>(code);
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
