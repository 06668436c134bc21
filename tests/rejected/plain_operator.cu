// A kernel unit that compiles as it stands, and not with -DSPECIFIER= which leaves its epilogue to the host.
#include <gemm/kernel.cuh>

#ifndef SPECIFIER
#define SPECIFIER constexpr
#endif

struct Halve {
  SPECIFIER int operator()(int value, gemm::Position /*at*/) const { return value / 2; }
};

constexpr gemm::Operand bytes{gemm::Type::s8};
constexpr gemm::Config config{
    .a = bytes, .b = bytes, .d = {gemm::Type::s32}, .math = gemm::Math::simt, .tile = {32, 16, 4}};
GEMM_KERNEL(config, Halve);
