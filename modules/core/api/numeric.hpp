// The element types that C++ lacks. Conversions are constexpr, and one instruction on a GPU that has it.
#pragma once

#include "../support/integer.hpp"

#include <concepts>

namespace gemm {
namespace detail {

// A binary floating-point format narrower than float. Conversions round to nearest, ties to even.
// The 8-bit formats saturate to their largest finite value, as the hardware does.
template <class Bits, int exponent_bits, int mantissa_bits> struct SmallFloat {
  Bits bits;

  SmallFloat() = default;
  constexpr SmallFloat(std::integral auto value) : bits(round(static_cast<double>(value))) {}
  constexpr SmallFloat(double value) : bits(round(value)) {}
  constexpr SmallFloat(float value) : bits(narrow(value)) {}

  static constexpr SmallFloat from_bits(Bits pattern) { return std::bit_cast<SmallFloat>(pattern); }

  constexpr operator float() const {
    if constexpr (exponent_bits == 8) return std::bit_cast<float>(std::uint32_t{bits} << 16);
    const std::uint32_t magnitude = bits & (sign_bit - 1);
    const std::uint32_t sign = (bits & sign_bit) != 0 ? 0x80000000U : 0;
#ifdef __CUDA_ARCH__
    if (exponent_bits == 5 && !std::is_constant_evaluated()) { // e5m2 is the top half of an f16
      float wide = 0;
      asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<std::uint16_t>(bits << (10 - mantissa_bits))));
      return wide;
    }
#endif
    if (magnitude > largest)
      return std::bit_cast<float>(sign | (has_infinity && magnitude == largest + 1 ? 0x7f800000 : 0x7fc00000));
    // The same fields in a float, then a factor for the difference in bias: exact for subnormals too.
    return std::bit_cast<float>(sign | magnitude << (23 - mantissa_bits)) *
           std::bit_cast<float>(std::uint32_t{254 - bias} << 23);
  }

private:
  static constexpr bool has_infinity = exponent_bits != 4; // e4m3 spends that exponent on finite values
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr std::uint32_t sign_bit = 1U << (exponent_bits + mantissa_bits);
  static constexpr std::uint32_t largest = has_infinity ? sign_bit - (1U << mantissa_bits) - 1 : sign_bit - 2;

  static constexpr Bits round(double value) {
    constexpr std::uint64_t one = 1;
    const auto wide = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t magnitude = wide & ((one << 63) - 1);
    if (magnitude > std::uint64_t{0x7ff} << 52) return sign_bit - 1;
    const int exponent = static_cast<int>(magnitude >> 52) - 1023;
    const int kept_exponent = max(exponent, 1 - bias);
    const int dropped_bits = min(52 - mantissa_bits + kept_exponent - exponent, 60);
    const std::uint64_t significand = (magnitude & ((one << 52) - 1)) | one << 52;
    const std::uint64_t half = (one << (dropped_bits - 1)) - 1 + (significand >> dropped_bits & 1);
    // The leading one, and a carry out of the mantissa, both add to the exponent field.
    const std::uint64_t result = (static_cast<std::uint64_t>(kept_exponent + bias - 1) << mantissa_bits) +
                                 ((significand + half) >> dropped_bits);
    const std::uint32_t overflow = sizeof(Bits) == 1 ? largest : largest + 1;
    return static_cast<Bits>(min(result, overflow) | (wide >> 63) * sign_bit);
  }

  static constexpr Bits narrow(float value) {
#ifdef __CUDA_ARCH__
    constexpr bool in_hardware = __CUDA_ARCH__ >= (sizeof(Bits) == 1 ? 890 : exponent_bits == 8 ? 800 : 0);
    if (in_hardware && !std::is_constant_evaluated()) {
      std::uint16_t out = 0;
      if constexpr (mantissa_bits == 10) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out) : "f"(value));
      if constexpr (mantissa_bits == 7) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out) : "f"(value));
      if constexpr (mantissa_bits == 3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(out) : "f"(value));
      if constexpr (mantissa_bits == 2) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(out) : "f"(value));
      return static_cast<Bits>(out);
    }
#endif
    return round(value);
  }
};

// One byte of integers narrower than a byte, the first in the low bits. Views read and write them as int.
template <int width, bool is_signed> struct Packed {
  static constexpr int element_bits = width;
  std::uint8_t byte;

  [[nodiscard]] constexpr int get(int position) const {
    const int field = byte >> position * width & mask;
    return is_signed && field > mask / 2 ? field - mask - 1 : field;
  }
  constexpr void set(int position, int value) {
    byte = static_cast<std::uint8_t>((byte & ~(mask << position * width)) | (value & mask) << position * width);
  }

private:
  static constexpr int mask = (1 << width) - 1;
};

template <class Real> struct alignas(2 * sizeof(Real)) Complex {
  Real real;
  Real imag;

  Complex() = default;
  constexpr Complex(Real real_part, Real imaginary_part = 0) : real(real_part), imag(imaginary_part) {}
  template <class Other>
  constexpr explicit Complex(Complex<Other> other)
      : real(static_cast<Real>(other.real)), imag(static_cast<Real>(other.imag)) {}

  friend constexpr bool operator==(Complex, Complex) = default;
  friend constexpr Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
  friend constexpr Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
  friend constexpr Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  friend constexpr Complex conj(Complex a) { return {a.real, -a.imag}; }
};

template <class T> concept IsPacked = requires { T::element_bits; };
template <class T> concept IsComplex = requires(T value) { value.imag; };

// a * b + c. Integers wrap, as the tensor cores' do; the complex form is four fused multiply-adds.
template <class Value> constexpr Value multiply_add(Value a, Value b, Value c) {
  if constexpr (std::integral<Value>) {
    using Unsigned = std::make_unsigned_t<Value>;
    return static_cast<Value>(static_cast<Unsigned>(a) * static_cast<Unsigned>(b) + static_cast<Unsigned>(c));
  } else if constexpr (IsComplex<Value>) {
    return {c.real + a.real * b.real - a.imag * b.imag, c.imag + a.real * b.imag + a.imag * b.real};
  } else {
    return a * b + c;
  }
}

template <class Value> constexpr Value add(Value a, Value b) {
  if constexpr (std::integral<Value>) return multiply_add(a, Value{1}, b);
  else return a + b;
}

// Rounds to nearest, ties to even, and saturates; NaN gives 0.
constexpr std::int8_t saturate_to_s8(float value) {
  constexpr float shifter = 0x1.8p23F; // adding it leaves no fraction bits
  const float clamped = value >= -128 ? min(value, 127.0F) : value < -128 ? -128.0F : 0.0F;
  return static_cast<std::int8_t>(std::bit_cast<std::int32_t>(clamped + shifter));
}

// The conversion between element types and the types that arithmetic is done in.
template <class To, class From> constexpr To convert(From value) {
  if constexpr (std::same_as<To, From> || (IsComplex<To> && IsComplex<From>)) return To(value);
  else if constexpr (IsComplex<To>) return To(convert<decltype(To::real)>(value));
  else if constexpr (IsComplex<From>) return convert<To>(value.real);
  else if constexpr (std::is_class_v<From>) return convert<To>(static_cast<float>(value));
  else if constexpr (std::same_as<To, std::int8_t>) return saturate_to_s8(static_cast<float>(value));
  else return static_cast<To>(value);
}

} // namespace detail

using f16 = detail::SmallFloat<std::uint16_t, 5, 10>;
using bf16 = detail::SmallFloat<std::uint16_t, 8, 7>;
using e4m3 = detail::SmallFloat<std::uint8_t, 4, 3>;
using e5m2 = detail::SmallFloat<std::uint8_t, 5, 2>;
using s4 = detail::Packed<4, true>;
using u4 = detail::Packed<4, false>;
using b1 = detail::Packed<1, false>;
using c32 = detail::Complex<float>;
using c64 = detail::Complex<double>;

} // namespace gemm
