// The tricks that steer the compiler. None of them changes a result.
#pragma once

#include "device.cuh"

namespace gemm::detail {

// Only ptxas can tell whether a kernel spills. One that does is compiled again with GEMM_LEAN defined, and then keeps
// less in flight.
#ifdef GEMM_LEAN
inline constexpr bool is_lean = true;
#else
inline constexpr bool is_lean = false;
#endif

// The compiler cannot see through this, so it leaves what depends on it where it is written. Otherwise it would work
// out addresses ahead of the loops, and keep them in registers that the accumulators need.
template <class Word> GEMM_DEVICE Word opaque(Word value) {
  if constexpr (std::same_as<Word, float>) asm volatile("" : "+f"(value));
  else if constexpr (std::is_pointer_v<Word>) asm volatile("" : "+l"(value));
  else asm volatile("" : "+r"(value));
  return value;
}

// The thread's index, for the same purpose. ptxas sees through opaque(), but moves nothing ahead of a shuffle.
GEMM_DEVICE unsigned thread_from_here_on() { return __shfl_sync(~0U, threadIdx.x, lane()); }

// The same value, since gridDim.z is 1, but ptxas cannot tie it to the register that it came from. Otherwise the
// epilogue's wide stores would fix the banks of the accumulators, and a third of the multiply-adds would wait for an
// operand from the same bank.
GEMM_DEVICE float in_any_register(float value) { return value * static_cast<float>(gridDim.z); }

// Calls `wait` once `value`, which is never negative, is known. Otherwise ptxas moves the arithmetic behind the wait,
// and the load that needs it leaves later.
template <class Wait> GEMM_DEVICE void compute_before_waiting(int value, Wait&& wait) {
  if (value >= 0) wait();
}

// Otherwise ptxas moves the loads that follow in among the wgmmas before, which then wait for them.
GEMM_DEVICE void load_shared_after_this() { __syncwarp(); }

// Calls `update` if `applies`. ptxas changes accumulators where they lie only if a loop carries them: under an `if` it
// would want a second set of registers, and spill.
template <class Update> GEMM_DEVICE void update_in_place_if(bool applies, Update&& update) {
#pragma unroll 1
  for (int left = opaque(applies ? 1 : 0); left > 0; --left) update();
}

// Calls `update` with the bits of `values` as another type. ptxas also wants a second set of registers when loops carry
// accumulators in two types, so integer ones stay integers between the loops even when they hold floats.
template <class Other, class Values, class Update> GEMM_DEVICE void update_as(Values& values, Update&& update) {
  auto other = reinterpret<Other>(values);
  update(other);
  values = reinterpret<Values>(other);
}

} // namespace gemm::detail
