// What the matrix instructions share: names that are put together at compile time, and accumulator registers.
#pragma once

#include "../../modules/core/contract/mainloop/variants.hpp"
#include "../support/device.cuh"

#include <utility>

// nvcc pastes a constant string into an asm statement through the constraint "C". Clang, which reads this code
// only to lint it, has no such constraint.
#ifdef __clang__
#define GEMM_TEXT(...) "l"(__VA_ARGS__)
#else
#define GEMM_TEXT(...) "C"(__VA_ARGS__)
#endif

namespace gemm::detail::ptx {

struct Spelling {
  char characters[96] = {};
  int length = 0;

  template <class... Parts> constexpr explicit Spelling(Parts... parts) { (append(parts), ...); }

private:
  constexpr void append(const char* text) {
    while (*text != 0) characters[length++] = *text++;
  }
  constexpr void append(Type type) { append(format(type).name); }
  constexpr void append(int number) {
    if (number >= 10) append(number / 10);
    characters[length++] = static_cast<char>('0' + number % 10);
  }
};

// `Source::spelling()` as the plain array that GEMM_TEXT needs.
template <class Source, class = std::make_index_sequence<Source::spelling().length + 1>> struct Spelled;
template <class Source, std::size_t... index> struct Spelled<Source, std::index_sequence<index...>> {
  static constexpr Spelling spelling = Source::spelling();
  static constexpr char value[] = {spelling.characters[index]...};
};

// Turns the registers that an instruction summed into, which hold f16 in pairs, into values.
template <Type accumulator, class Sum, class Word, int count>
GEMM_DEVICE void unpack(Sum* values, const Word (&registers)[count]) {
#pragma unroll
  for (int i = 0; i < count * (accumulator == Type::f16 ? 2 : 1); ++i) {
    if constexpr (accumulator == Type::f16) values[i] = reinterpret<Vector<f16, 2>>(registers[i / 2]).values[i % 2];
    else values[i] = reinterpret<Sum>(registers[i]);
  }
}

} // namespace gemm::detail::ptx
