// What GEMM_KERNEL adds to a unit, so that a user's epilogue which cannot run on the GPU fails the build.
//
// nvcc lets a kernel call any constexpr function, and then says nothing when that function uses something that only
// the host has. cmake/check_epilogues.sh therefore compiles the unit again with GEMM_PROBE_EPILOGUES defined, which
// leaves only the small kernel below, and reads its PTX.
#pragma once

#include "../modules/core/api/check.hpp"
#include "../modules/core/api/functor.hpp"

namespace gemm::detail {

// nvcc does refuse a call operator that is itself for the host only, and its error then shows this function's name.
template <class Functor, class Value>
__device__ Value mark_the_call_operator_constexpr_or_GEMM_HOST_DEVICE(const Functor& functor, Value value,
                                                                      Position at) {
  return static_cast<Value>(functor(value, at));
}

template <class Functor, class Value> __global__ void probe_epilogue(Functor functor, Value* value, Position at) {
  *value = mark_the_call_operator_constexpr_or_GEMM_HOST_DEVICE(functor, *value, at);
}

template <Config config, class Functor = Identity> struct FunctorCheck {
  using Value = ElementOf<value_type(check(config).ok() ? config.d.type : Type::f32)>;
  // An invalid Config or functor has an error of its own.
  static constexpr bool applies = check(config).ok() && Epilogue<Functor, Value> && !std::same_as<Functor, Identity>;

#ifdef GEMM_PROBE_EPILOGUES
  static const void* probe() {
    if constexpr (applies) return reinterpret_cast<const void*>(probe_epilogue<Functor, Value>);
    else return nullptr;
  }
#else
  static __device__ void call([[maybe_unused]] const Functor& functor) {
    if constexpr (applies) mark_the_call_operator_constexpr_or_GEMM_HOST_DEVICE(functor, Value{}, {});
  }
#endif
};

} // namespace gemm::detail
