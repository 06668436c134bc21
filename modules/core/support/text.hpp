// Message building that also works in constant expressions, which std::format does not.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace gemm::detail {

constexpr void append(std::string& out, std::string_view part) { out += part; }

template <std::integral Number> constexpr void append(std::string& out, Number number) {
  if (number < 0) out += '-';
  const auto start = out.size();
  do {
    const int digit = static_cast<int>(number % 10);
    out.insert(start, 1, static_cast<char>('0' + (digit < 0 ? -digit : digit)));
    number /= 10;
  } while (number != 0);
}

template <class Named>
  requires requires(Named value) { name(value); }
constexpr void append(std::string& out, Named value) {
  out += name(value);
}

// Joins strings, integers and named enumerators.
template <class... Parts> constexpr std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

// The entry of `names` for an enumerator; total, because C callers can pass any integer.
template <class Enum, std::size_t count>
constexpr std::string_view name_in(const std::string_view (&names)[count], Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < count ? names[index] : "unknown";
}

template <class Enum> constexpr bool is_known(Enum value) { return name(value) != "unknown"; }

} // namespace gemm::detail
