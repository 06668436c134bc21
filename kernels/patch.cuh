// What the direct kernels' threads do alike: they read elements as sums, and apply the formula to a patch of results.
#pragma once

#include "epilogue/general.cuh"
#include "ptx/mma.cuh"
#include "ptx/pairs.cuh"

namespace gemm::detail {

template <Type type, class Sum> GEMM_DEVICE Sum load_element(const char* from, bool conjugate) {
  const auto element = *reinterpret_cast<const ElementOf<type>*>(from);
#if __CUDA_ARCH__ >= 890
  if constexpr (type == Type::e4m3) return ptx::unpack_half<f16>(ptx::widen_e4m3(element.bits, 0), 0);
#endif
  if constexpr (type == Type::tf32) return ptx::nearest_tf32(element);
  else if constexpr (IsComplex<Sum>) return conjugate ? conj(element) : element;
  else return convert<Sum>(element);
}

// The formula takes four values at a time, in a rolled loop that turns the registers round.
template <class Value, int count, class Where>
GEMM_DEVICE void evaluate_patch(const Formula& formula, Value (&values)[count], Where&& where) {
  constexpr int group = min(count, 4);
  const auto factor = formula.factor.read<Value>();
  if (formula.term_count == 0 && formula.activation == Activation::none) {
    if (factor != Value(1)) Formula::scale(values, factor);
    return;
  }
#pragma unroll 1
  for (unsigned first = 0; first < count; first += group) {
    const auto load = [&](Value(&to)[group], bool /*up*/) {
#pragma unroll
      for (int i = 0; i < group; ++i) to[i] = values[i];
    };
    Value results[group];
    formula.evaluate<false>(results, factor, load, [&](int i) { return where(static_cast<int>(first) + i); });
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = i + group < count ? values[(i + group) % count] : results[i % group];
  }
}

} // namespace gemm::detail
