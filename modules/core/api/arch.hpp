// What each architecture offers: its limits, and its instructions for each type.
#pragma once

#include "config.hpp"

namespace gemm {
namespace detail {

struct ArchLimits {
  const char* name;
  int shared_bytes; // for one block; an SM has 1 KiB more for each of its blocks
  bool cp_async;
};

constexpr ArchLimits limits(Arch arch) {
  switch (arch) { // clang-format off
  case Arch::sm75: return {"sm75",  64 * 1024, false};
  case Arch::sm80: return {"sm80", 163 * 1024, true};
  case Arch::sm86: return {"sm86",  99 * 1024, true};
  case Arch::sm89: return {"sm89",  99 * 1024, true};
  case Arch::sm90: return {"sm90", 227 * 1024, true};
  } // clang-format on
  return {"unknown", 0, false};
}

inline constexpr int registers_per_sm = 65536;
inline constexpr int max_cluster_blocks = 8; // the portable limit

// Whether this build has an architecture's instructions. The sm80 build covers sm86 and sm89 too.
constexpr bool is_built(Arch arch) { return arch <= (build_arch == Arch::sm80 ? Arch::sm89 : build_arch); }

// The first architecture on which a policy multiplies a type; 0 if none does.
constexpr int first_arch(Math math, Type type) {
  struct Row {
    int wgmma, mma, wmma, simt;
  };
  const Row row = [&]() -> Row {
    switch (type) { // clang-format off
    case Type::f16: case Type::s8: case Type::u8: return {90, 75, 75, 75};
    case Type::bf16:                              return {90, 80, 80, 75};
    case Type::tf32:                              return {90, 80,  0, 80};
    case Type::e4m3: case Type::e5m2:             return {90, 89,  0, 75};
    case Type::s4: case Type::u4: case Type::b1:  return { 0, 75,  0,  0};
    case Type::f64: case Type::c64:               return { 0, 80,  0, 75};
    case Type::f32: case Type::c32:               return { 0,  0,  0, 75};
    default:                                      return { 0,  0,  0,  0};
    } // clang-format on
  }();
  return math == Math::wgmma ? row.wgmma : math == Math::mma ? row.mma : math == Math::wmma ? row.wmma : row.simt;
}

// Later architectures keep the instructions of earlier ones, except for wgmma, which only sm90 has.
constexpr bool has_instruction(Arch arch, Math math, Type type) {
  if (math == Math::wgmma && arch != Arch::sm90) return false;
  return first_arch(math, type) != 0 && first_arch(math, type) <= static_cast<int>(arch);
}

// The oldest GPU that can run a planned Config. sm86 and sm89 differ from sm80 only in their limits, and in fp8.
constexpr Arch oldest_gpu(const Config& plan) {
  if (plan.arch != Arch::sm86 && plan.arch != Arch::sm89) return plan.arch;
  return static_cast<Arch>(max(80, first_arch(plan.math, plan.a.type)));
}

// wgmma and ldmatrix transpose only 16-bit elements. Elements of 64 bits or more are loaded one by one, as are
// those that are split.
constexpr bool reads_either_order(const Config& plan, Type type) {
  return plan.math == Math::simt || plan.split_precision || bits(type) == 16 || bits(type) >= 64;
}

} // namespace detail

} // namespace gemm
