// What the kernels use of the standard library, for NVRTC, which has none of it. libcu++ would do, but it is not
// installed with NVRTC, and takes longer to compile than a small kernel.
#pragma once

#define INT32_MAX 0x7fffffff
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xffffffffU
#define INT64_MAX 0x7fffffffffffffffL
#define INT64_MIN (-INT64_MAX - 1)
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)

namespace std {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;
using size_t = unsigned long;

// <type_traits>
template <class T, T constant> struct integral_constant {
  static constexpr T value = constant;
  constexpr operator T() const { return constant; }
  constexpr T operator()() const { return constant; }
};
template <bool value> using bool_constant = integral_constant<bool, value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

namespace shim {
template <bool, class Yes, class No> struct Conditional {
  using Type = Yes;
};
template <class Yes, class No> struct Conditional<false, Yes, No> {
  using Type = No;
};
template <class T> struct WithoutConst {
  using Type = T;
};
template <class T> struct WithoutConst<const T> {
  using Type = T;
};
template <class T> struct WithoutReference {
  using Type = T;
};
template <class T> struct WithoutReference<T&> {
  using Type = T;
};
template <class T> struct WithoutReference<T&&> {
  using Type = T;
};
template <class T> struct WithoutPointer {
  using Type = T;
};
template <class T> struct WithoutPointer<T*> {
  using Type = T;
};
template <class T> T any();
} // namespace shim

template <bool condition, class Yes, class No> using conditional_t = shim::Conditional<condition, Yes, No>::Type;
template <class T> using remove_const_t = shim::WithoutConst<T>::Type;
template <class T> using remove_reference_t = shim::WithoutReference<T>::Type;
template <class T> using remove_cvref_t = remove_const_t<remove_reference_t<T>>;
template <class T> using remove_pointer_t = shim::WithoutPointer<T>::Type;
template <class A, class B> using common_type_t = remove_cvref_t<decltype(true ? shim::any<A>() : shim::any<B>())>;
template <class T>
using make_unsigned_t = conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                                      conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class A, class B> inline constexpr bool is_same_v = false;
template <class T> inline constexpr bool is_same_v<T, T> = true;
template <class T> inline constexpr bool is_const_v = !is_same_v<T, remove_const_t<T>>;
template <class T> inline constexpr bool is_void_v = is_same_v<const T, const void>;
template <class T> inline constexpr bool is_pointer_v = !is_same_v<T, remove_pointer_t<T>>;
template <class T> inline constexpr bool is_enum_v = __is_enum(T);
template <class T> inline constexpr bool is_class_v = __is_class(T);
template <class T> inline constexpr bool is_trivially_copyable_v = __is_trivially_copyable(T);

constexpr bool is_constant_evaluated() { return __builtin_is_constant_evaluated(); }

// <concepts>
namespace shim {
template <class T, class... Types> concept OneOf = (is_same_v<const T, const Types> || ...);
} // namespace shim

template <class A, class B> concept same_as = is_same_v<A, B> && is_same_v<B, A>;
template <class T>
concept integral = shim::OneOf<T, bool, char, int8_t, int16_t, int32_t, int64_t, long long, uint8_t, uint16_t, uint32_t,
                               uint64_t, unsigned long long>;
template <class T> concept floating_point = shim::OneOf<T, float, double>;
template <class From, class To> concept convertible_to = requires(void (*take)(To)) { take(shim::any<From>()); };
template <class Derived, class Base> concept derived_from = __is_base_of(Base, Derived);

// <utility>
template <class T, T... values> struct integer_sequence {};
template <size_t... values> using index_sequence = integer_sequence<size_t, values...>;

namespace shim {
template <class T, size_t left, T... values> struct Counted : Counted<T, left - 1, T(left - 1), values...> {};
template <class T, T... values> struct Counted<T, 0, values...> {
  using Type = integer_sequence<T, values...>;
};
} // namespace shim

template <class T, T count> using make_integer_sequence = shim::Counted<T, count>::Type;
template <size_t count> using make_index_sequence = make_integer_sequence<size_t, count>;

template <class T, class New> constexpr T exchange(T& object, New value) {
  const T old = object;
  object = value;
  return old;
}

// <iterator>
template <class T, size_t count> constexpr size_t size(const T (&)[count]) { return count; }

// <bit>. Kernels count bits only while they are compiled.
template <class To, class From> constexpr To bit_cast(const From& from) { return __builtin_bit_cast(To, from); }
template <class T> constexpr int bit_width(T value) { return value == 0 ? 0 : 1 + bit_width(value >> 1); }
template <class T> constexpr T bit_floor(T value) { return value == 0 ? 0 : T{1} << (bit_width(value) - 1); }
template <class T> constexpr T bit_ceil(T value) { return value <= 1 ? 1 : T{1} << bit_width(value - 1); }
template <class T> constexpr int countr_zero(T value) { return bit_width(~value & (value - 1)); }

// <cmath> and <algorithm>, mostly for users' epilogues. NVRTC has these functions, but outside this namespace.
using ::abs, ::acos, ::asin, ::atan, ::atan2, ::cbrt, ::ceil, ::copysign, ::cos, ::cosh, ::erf, ::erfc, ::exp, ::exp2;
using ::expm1, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::hypot, ::isfinite, ::isinf, ::isnan, ::log, ::log10;
using ::log1p, ::log2, ::max, ::min, ::pow, ::rint, ::round, ::signbit, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;

template <class T> constexpr T clamp(T value, T low, T high) { return value < low ? low : high < value ? high : value; }

} // namespace std
