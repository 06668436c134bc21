// The element types, against the toolkit's own host conversions.
#include "../../modules/core/api/numeric.hpp"
#include "random.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>

#include "support.hpp"

TYPE_TO_STRING_AS("f16", f16);
TYPE_TO_STRING_AS("bf16", bf16);
TYPE_TO_STRING_AS("e4m3", e4m3);
TYPE_TO_STRING_AS("e5m2", e5m2);

namespace {

// The toolkit's type with the same bits. Its fp8 constructors saturate.
template <class T> struct Toolkit;
template <> struct Toolkit<f16> : std::type_identity<__half> {};
template <> struct Toolkit<bf16> : std::type_identity<__nv_bfloat16> {};
template <> struct Toolkit<e4m3> : std::type_identity<__nv_fp8_e4m3> {};
template <> struct Toolkit<e5m2> : std::type_identity<__nv_fp8_e5m2> {};

template <class T> using Bits = decltype(T::bits);
template <class T> constexpr int pattern_count = 1 << 8 * sizeof(T);
constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T> float toolkit_value(int pattern) {
  return static_cast<float>(std::bit_cast<typename Toolkit<T>::type>(static_cast<Bits<T>>(pattern)));
}

template <class T> void require_toolkit_rounding(auto value) {
  CAPTURE(value);
  if (std::isnan(value)) REQUIRE(std::isnan(static_cast<float>(T(value))));
  else REQUIRE(+T(value).bits == +std::bit_cast<Bits<T>>(typename Toolkit<T>::type(value)));
}

template <class T, class Real> void require_toolkit_rounding_around(Real value) {
  for (const Real near : {std::nextafter(value, Real(0)), value, std::nextafter(value, Real(infinity))}) {
    require_toolkit_rounding<T>(near);
    require_toolkit_rounding<T>(-near);
  }
}

} // namespace

TEST_CASE_TEMPLATE("every bit pattern widens as the toolkit's does and narrows back", T, f16, bf16, e4m3, e5m2) {
  for (int pattern = 0; pattern < pattern_count<T>; ++pattern) {
    CAPTURE(pattern);
    const float wide = T::from_bits(static_cast<Bits<T>>(pattern));
    const float expected = toolkit_value<T>(pattern);
    if (std::isnan(expected)) REQUIRE(std::isnan(wide));
    else REQUIRE(std::bit_cast<std::uint32_t>(wide) == std::bit_cast<std::uint32_t>(expected));
    if (std::isfinite(wide)) REQUIRE(+T(wide).bits == pattern);
    require_toolkit_rounding<T>(wide);
  }
}

TEST_CASE_TEMPLATE("every midpoint and its neighbours round as the toolkit's do", T, f16, bf16, e4m3, e5m2) {
  for (int pattern = 0; std::isfinite(toolkit_value<T>(pattern)); ++pattern) {
    const double below = toolkit_value<T>(pattern);
    const double above = toolkit_value<T>(pattern + 1);
    const double step = std::isfinite(above) ? above - below : below - toolkit_value<T>(pattern - 1);
    require_toolkit_rounding_around<T>(static_cast<float>(below + step / 2));
    require_toolkit_rounding_around<T>(below + step / 2); // a double must not be rounded twice, through float
  }
}

TEST_CASE_TEMPLATE("floats and doubles of any size round as the toolkit's do", T, f16, bf16, e4m3, e5m2) {
  Random random(1);
  for (int draw = 0; draw < 20'000; ++draw) {
    require_toolkit_rounding<T>(std::bit_cast<float>(static_cast<std::uint32_t>(random.bits())));
    require_toolkit_rounding<T>(std::bit_cast<double>(random.bits()));
  }
  require_toolkit_rounding_around<T>(infinity);
  require_toolkit_rounding_around<T>(0.0);
}

static_assert(f16(1).bits == 0x3c00 && bf16(1).bits == 0x3f80 && e4m3(1).bits == 0x38 && e5m2(1).bits == 0x3c);
static_assert(f16(2049) == 2048.0F && f16(2051) == 2052.0F && bf16(257) == 256.0F, "ties go to even");
static_assert(f16(65519.0F) == 65504.0F && f16(65520.0F) == infinity && bf16(-1e39) == -infinity);
static_assert(e4m3(1e9F) == 448.0F && e5m2(-infinity) == -57344.0F, "fp8 saturates");
static_assert(f16::from_bits(1) == 0x1p-24F && e4m3::from_bits(1) == 0x1p-9F && f16(-0.0F).bits == 0x8000);
static_assert(std::is_trivial_v<f16> && std::is_trivial_v<e4m3> && std::is_trivial_v<c64> && std::is_trivial_v<s4>);
static_assert(sizeof(bf16) == 2 && sizeof(e5m2) == 1 && sizeof(b1) == 1 && alignof(c32) == 8 && alignof(c64) == 16);

static_assert(type_of<const f16> == Type::f16 && type_of<bf16> == Type::bf16 && type_of<float> == Type::f32 &&
              type_of<double> == Type::f64 && type_of<c32> == Type::c32 && type_of<c64> == Type::c64 &&
              type_of<e4m3> == Type::e4m3 && type_of<e5m2> == Type::e5m2 && type_of<std::int8_t> == Type::s8 &&
              type_of<std::uint8_t> == Type::u8 && type_of<std::int32_t> == Type::s32 && type_of<s4> == Type::s4 &&
              type_of<u4> == Type::u4 && type_of<b1> == Type::b1);
static_assert(!Element<char> && !Element<std::int64_t>);
static_assert(bits(Type::b1) == 1 && bits(Type::u4) == 4 && bits(Type::tf32) == 32 && bits(Type::c64) == 128);
static_assert(name(Type::e5m2) == "e5m2" && name(static_cast<Type>(-1)) == "unknown");

TEST_CASE("a byte of packed integers has its first in the low bits") {
  for (int byte = 0; byte < 256; ++byte) {
    CAPTURE(byte);
    const auto bits = static_cast<std::uint8_t>(byte);
    REQUIRE(u4{bits}.get(0) == byte % 16);
    REQUIRE(u4{bits}.get(1) == byte / 16);
    REQUIRE(s4{bits}.get(0) == (byte + 8) % 16 - 8);
    REQUIRE(s4{bits}.get(1) == (byte / 16 + 8) % 16 - 8);
    for (int position = 0; position < 8; ++position) REQUIRE(b1{bits}.get(position) == (byte >> position) % 2);
  }
}

TEST_CASE("setting a packed integer leaves its neighbours alone") {
  for (int value = -8; value < 8; ++value)
    for (const int position : {0, 1}) {
      s4 pair{0x55};
      pair.set(position, value);
      CHECK(pair.get(position) == value);
      CHECK(pair.get(1 - position) == 5);
    }
  b1 flags{0xff};
  flags.set(3, 0);
  CHECK(+flags.byte == 0xf7);
}

static_assert(c32(1, 2) + c32(3, -5) == c32(4, -3) && c32(1, 2) - c32(3, -5) == c32(-2, 7));
static_assert(c64(1, 2) * c64(3, -5) == c64(13, 1) && conj(c64(1, 2)) == c64(1, -2));
static_assert(c32(2) == c32(2, 0) && c32(c64(0.5, -4)) == c32(0.5F, -4));
static_assert(detail::multiply_add(c32(1, 2), c32(3, -5), c32(100, 200)) == c32(113, 201));
static_assert(detail::multiply_add(INT32_MAX, 2, 3) == 1, "integer sums wrap");

TEST_CASE("conversion to s8 rounds ties to even and saturates") {
  for (int quarters = -800; quarters <= 800; ++quarters) {
    const float value = static_cast<float>(quarters) / 4;
    CAPTURE(value);
    REQUIRE(+detail::saturate_to_s8(value) == std::fmin(std::fmax(std::nearbyint(value), -128), 127));
  }
  CHECK(+detail::saturate_to_s8(infinity) == 127);
  CHECK(+detail::saturate_to_s8(-infinity) == -128);
  CHECK(+detail::saturate_to_s8(not_a_number) == 0);
}
