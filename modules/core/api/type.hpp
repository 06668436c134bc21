// Number formats as values: one table of facts, and the mapping to and from C++ types.
#pragma once

#include "numeric.hpp"

namespace gemm {

// tf32 is stored as float. `automatic` is for Config::accumulator.
enum class Type {
  f16 = 0,
  bf16 = 1,
  f32 = 2,
  f64 = 3,
  c32 = 4,
  c64 = 5,
  e4m3 = 6,
  e5m2 = 7,
  s8 = 8,
  u8 = 9,
  s32 = 10,
  s4 = 11,
  u4 = 12,
  b1 = 13,
  tf32 = 14,
  automatic = 15,
};

namespace detail {

struct Format {
  const char* name;
  int bits;
  Type accumulator; // the default one
  Type partner;     // the other type that it can be multiplied with, or itself
};

constexpr Format format(Type type) {
  using enum Type;
  switch (type) { // clang-format off
  case Type::f16:  return {"f16",   16, f32, Type::f16};
  case Type::bf16: return {"bf16",  16, f32, Type::bf16};
  case f32:        return {"f32",   32, f32, f32};
  case f64:        return {"f64",   64, f64, f64};
  case Type::c32:  return {"c32",   64, Type::c32, Type::c32};
  case Type::c64:  return {"c64",  128, Type::c64, Type::c64};
  case Type::e4m3: return {"e4m3",   8, f32, Type::e5m2};
  case Type::e5m2: return {"e5m2",   8, f32, Type::e4m3};
  case s8:         return {"s8",     8, s32, u8};
  case u8:         return {"u8",     8, s32, s8};
  case s32:        return {"s32",   32, automatic, automatic};
  case Type::s4:   return {"s4",     4, s32, Type::u4};
  case Type::u4:   return {"u4",     4, s32, Type::s4};
  case Type::b1:   return {"b1",     1, s32, Type::b1};
  case tf32:       return {"tf32",  32, f32, tf32};
  case automatic:  return {"automatic", 8, automatic, automatic};
  } // clang-format on
  return {"unknown", 8, automatic, automatic};
}

} // namespace detail

constexpr int bits(Type type) { return detail::format(type).bits; }

namespace detail {

constexpr int bytes(Type type) { return ceil_div(bits(type), 8); }
constexpr bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }
constexpr bool is_complex(Type type) { return type == Type::c32 || type == Type::c64; }
constexpr Type stored_as(Type type) { return type == Type::tf32 ? Type::f32 : type; }

constexpr bool can_multiply(Type a, Type b) {
  return format(a).accumulator != Type::automatic && (a == b || format(a).partner == b);
}

// Sums of 64 bits or more are stored as they are. Narrower ones can be scaled into any narrow format.
constexpr bool can_store(Type accumulator, Type output) {
  if (output == accumulator) return true;
  return bits(accumulator) <= 32 &&
         (output == Type::f16 || output == Type::bf16 || output == Type::f32 || output == Type::s8 || is_fp8(output));
}

// The type that the epilogue computes in for an output type.
constexpr Type value_type(Type output) { return bits(output) < 32 ? Type::f32 : output; }

// A pointer to any of the types. Constant evaluation cannot cast from void*, so it is a union.
template <class... Types> union PointerToOneOf {};
template <class First, class... Rest> union PointerToOneOf<First, Rest...> {
  const First* first;
  PointerToOneOf<Rest...> rest;

  constexpr PointerToOneOf() : first(nullptr) {}
  constexpr explicit PointerToOneOf(const First* pointer) : first(pointer) {}
  template <class T> constexpr explicit PointerToOneOf(const T* pointer) : rest(pointer) {}

  template <class T> [[nodiscard]] constexpr const T* as() const {
    if constexpr (std::same_as<T, First>) return first;
    else return rest.template as<T>();
  }
};

template <class... Types> struct TypeList {
  using Pointer = PointerToOneOf<Types...>;
};

using Elements =
    TypeList<f16, bf16, float, double, c32, c64, e4m3, e5m2, std::int8_t, std::uint8_t, std::int32_t, s4, u4, b1>;
using AnyPointer = Elements::Pointer;

// The Type of each of the Elements, and `automatic` for any other C++ type.
template <class T> inline constexpr Type type_table = Type::automatic;
template <> inline constexpr Type type_table<f16> = Type::f16;
template <> inline constexpr Type type_table<bf16> = Type::bf16;
template <> inline constexpr Type type_table<float> = Type::f32;
template <> inline constexpr Type type_table<double> = Type::f64;
template <> inline constexpr Type type_table<c32> = Type::c32;
template <> inline constexpr Type type_table<c64> = Type::c64;
template <> inline constexpr Type type_table<e4m3> = Type::e4m3;
template <> inline constexpr Type type_table<e5m2> = Type::e5m2;
template <> inline constexpr Type type_table<std::int8_t> = Type::s8;
template <> inline constexpr Type type_table<std::uint8_t> = Type::u8;
template <> inline constexpr Type type_table<std::int32_t> = Type::s32;
template <> inline constexpr Type type_table<s4> = Type::s4;
template <> inline constexpr Type type_table<u4> = Type::u4;
template <> inline constexpr Type type_table<b1> = Type::b1;

template <Type type, class First, class... Rest> constexpr auto find_element(TypeList<First, Rest...> /*list*/) {
  if constexpr (type_table<First> == type) return First{};
  else return find_element<type>(TypeList<Rest...>{});
}

template <Type type> using ElementOf = decltype(find_element<stored_as(type)>(Elements{}));

} // namespace detail

template <class T> concept Element = detail::type_table<std::remove_const_t<T>> != Type::automatic;

template <Element T> inline constexpr Type type_of = detail::type_table<std::remove_const_t<T>>;

namespace detail {

// Calls `visitor` with a zero of the C++ type that `type` names, if that is one of `Types`.
template <class... Types, class Visitor>
constexpr void visit(TypeList<Types...> /*list*/, Type type, Visitor&& visitor) {
  static_cast<void>(((type == type_of<Types> && (visitor(Types{}), true)) || ...));
}

// The output types that an epilogue computing in Value can read and write.
template <class Value>
using OutputsOf = std::conditional_t<std::same_as<Value, float>, TypeList<bf16, f16, float, std::int8_t, e4m3, e5m2>,
                                     TypeList<Value>>;

} // namespace detail
} // namespace gemm
