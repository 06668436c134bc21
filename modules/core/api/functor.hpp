// What a user's own epilogue must be.
#pragma once

#include <concepts>
#include <type_traits>

namespace gemm {

// The element of D that an epilogue is called for.
struct Position {
  int row = 0;
  int column = 0;
  int batch = 0;
};

namespace detail {
template <class F, class Value>
concept CallableAsEpilogue = requires(const F functor, Value value, Position at) {
  { functor(value, at) } -> std::convertible_to<Value>;
};
struct Identity {
  template <class Value> constexpr Value operator()(Value value, Position /*at*/) const { return value; }
};

// The linker prints one of these when a program calls a kernel that no unit compiles. The build also looks for the
// second in an object file, to learn whether it has an epilogue to check.
struct and_leave_out_EPILOGUE {};
template <class F> struct and_pass_this_type_as_EPILOGUE {};
template <class F>
using EpilogueAdvice =
    std::conditional_t<std::same_as<F, Identity>, and_leave_out_EPILOGUE, and_pass_this_type_as_EPILOGUE<F>>;
} // namespace detail

// A user's own epilogue: `constexpr Value operator()(Value, Position) const` on a struct that can be copied to
// the GPU. Value is float unless D is s32, f64 or complex, when it is D's type.
template <class F, class Value = float>
concept Epilogue = std::is_trivially_copyable_v<F> && detail::CallableAsEpilogue<F, Value>;

namespace detail {

// Says which part of the concept a functor lacks.
template <class F, class Value> constexpr bool require_epilogue() {
  constexpr bool copyable = std::is_trivially_copyable_v<F>; // named, or Clang buries the sentence in notes
  constexpr bool callable = CallableAsEpilogue<F, Value>;
  static_assert(copyable,
                "gemm: an epilogue is copied to the GPU, so it must be trivially copyable: hold views, not owners");
  static_assert(callable, "gemm: an epilogue needs the member "
                          "`constexpr float operator()(float value, gemm::Position at) const`, "
                          "with D's type for float if D is s32, f64 or complex");
  return Epilogue<F, Value>;
}

} // namespace detail
} // namespace gemm
