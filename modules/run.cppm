// Running exactly the kernel that a Config states.
module;
#include "core/api/check.hpp"
#include "core/api/library.hpp"

#include <optional>
export module gemm:run;

#pragma clang diagnostic ignored "-Wc++26-extensions" // computed messages

export namespace gemm {

using gemm::Argument, gemm::Compiled, gemm::CompiledKernel, gemm::TextEpilogue;

// The kernel must be compiled into the program: see gemm_add_kernels. `epilogue` runs after the built-in one.
template <Config config, class Functor = detail::Identity>
Status run(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options = {},
           const Functor& epilogue = {}) {
  if constexpr (!check(config).ok()) {
    constexpr Check verdict = check(config);
    static_assert(verdict.ok(), detail::text("invalid gemm::Config: ", verdict.message()));
  } else if constexpr (detail::require_epilogue<Functor, detail::ElementOf<detail::value_type(config.d.type)>>()) {
    static constexpr Plan planned = plan(config);
    using Unit = detail::Compile_this_Config_with_gemm_add_kernels_in_CMake<config, Functor>;
    return detail::run(planned, Unit::code(), {a, b, d, options}, &epilogue);
  }
  return {};
}

// The scratch memory that run<config> needs on the current GPU; 0 if the call would fail.
template <Config config>
std::size_t workspace_bytes(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options = {}) {
  constexpr Check verdict = check(config);
  static_assert(verdict.ok(), detail::text("invalid gemm::Config: ", verdict.message()));
  return detail::workspace_bytes(plan(config), {a, b, d, options});
}

// The same two for a Config that is known only at run time. A call compiles the kernel that it needs, unless the disk
// cache has it. An invalid Config is an error with check()'s message.
inline Status run(const Config& config, const AnyView& a, const AnyView& b, const AnyMutableView& d,
                  const Options& options = {}) {
  return detail::run(config, {a, b, d, options});
}

inline std::size_t workspace_bytes(const Config& config, const AnyView& a, const AnyView& b, const AnyMutableView& d,
                                   const Options& options = {}) {
  std::size_t bytes = 0;
  return detail::workspace_needed(config, {a, b, d, options}, bytes) ? bytes : 0;
}

// Compiles every kernel that run(config) could need into the disk cache, and needs no GPU. They are for a GPU of the
// architecture `gpu`, which is the Config's by default.
inline Compiled compile(const Config& config, const TextEpilogue* epilogue = nullptr, std::optional<Arch> gpu = {}) {
  return detail::compile(config, epilogue, gpu.value_or(config.arch));
}

} // namespace gemm
