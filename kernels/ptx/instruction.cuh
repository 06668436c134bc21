// What the matrix instructions share: names that are put together at compile time, and accumulator registers.
#pragma once

#include "../common.cuh"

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

  template <class... Parts> constexpr explicit Spelling(Parts... parts) {
    for (const char character : text(parts...)) characters[length++] = character;
  }
};

// `Source::spelling()` as the plain array that GEMM_TEXT needs.
template <class Source, class = std::make_index_sequence<Source::spelling().length + 1>> struct Spelled;
template <class Source, std::size_t... index> struct Spelled<Source, std::index_sequence<index...>> {
  static constexpr Spelling spelling = Source::spelling();
  static constexpr char value[] = {spelling.characters[index]...};
};

// Turns the registers that an instruction summed into, which hold f16 in pairs, into values.
template <Type accumulator, class Sum, class Word, int value_count, int register_count>
GEMM_DEVICE void unpack(Sum (&values)[value_count], const Word (&registers)[register_count]) {
#pragma unroll
  for (int i = 0; i < value_count; ++i) {
    if constexpr (accumulator == Type::f16) values[i] = reinterpret<Vector<f16, 2>>(registers[i / 2]).values[i % 2];
    else values[i] = reinterpret<Sum>(registers[i]);
  }
}

} // namespace gemm::detail::ptx
