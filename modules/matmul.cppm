// Multiplying with a built-in kernel, and asking which one.
module;
#include "core/api/library.hpp"

#include <optional>
export module gemm:matmul;

namespace gemm::detail {

template <class F>
concept EpilogueOfAnyType = CallableAsEpilogue<F, float> || CallableAsEpilogue<F, c32> || CallableAsEpilogue<F, c64>;

template <class Functor> Status refuse_epilogue() {
  static_assert(false, "gemm: matmul's kernels are already compiled, so they cannot take your epilogue: call "
                       "gemm::run<config>(a, b, d, options, epilogue), and give gemm_add_kernels its EPILOGUE");
  return {};
}

} // namespace gemm::detail

export namespace gemm {

using gemm::BuiltIn, gemm::Choice, gemm::Gpu;

// Queues D = A B, with the epilogue of `options`, on the current GPU.
inline Status matmul(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options = {}) {
  return detail::matmul({a, b, d, options}, nullptr);
}

// The same, by one of candidates().
inline Status matmul(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options,
                     const Choice& choice) {
  return detail::matmul({a, b, d, options}, &choice);
}

// These two only explain a mistake.
template <detail::EpilogueOfAnyType Functor>
Status matmul(const AnyView& /*a*/, const AnyView& /*b*/, const AnyMutableView& /*d*/, const Options& /*options*/,
              const Functor& /*epilogue*/) {
  return detail::refuse_epilogue<Functor>();
}
template <detail::EpilogueOfAnyType Functor>
Status matmul(const AnyView& /*a*/, const AnyView& /*b*/, const AnyMutableView& /*d*/, const Functor& /*epilogue*/) {
  return detail::refuse_epilogue<Functor>();
}

// What matmul would do on the current GPU, or on `gpu`. Pointers count only for their alignment, and may be null.
inline Choice choose(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options = {},
                     const std::optional<Gpu>& gpu = {}) {
  return detail::choose({a, b, d, options}, gpu ? &*gpu : nullptr);
}

// Everything that matmul could do, with its choice first; empty if the call would fail.
inline std::vector<Choice> candidates(const AnyView& a, const AnyView& b, const AnyMutableView& d,
                                      const Options& options = {}, const std::optional<Gpu>& gpu = {}) {
  return detail::candidates({a, b, d, options}, gpu ? &*gpu : nullptr);
}

// The scratch memory that matmul needs on the current GPU; 0 if the call would fail.
inline std::size_t workspace_bytes(const AnyView& a, const AnyView& b, const AnyMutableView& d,
                                   const Options& options = {}) {
  std::size_t bytes = 0;
  return detail::workspace_needed({a, b, d, options}, bytes) ? bytes : 0;
}

inline std::vector<BuiltIn> built_in_kernels() { return detail::built_in_kernels(); }

// Describes the current GPU, or says why there is none.
inline Status current_gpu(Gpu& gpu) { return detail::current_gpu(gpu); }

// Frees the scratch memory that the library keeps on the current GPU, except what graphs own. It waits for the GPU.
inline Status release_memory() { return detail::release_memory(); }

} // namespace gemm
