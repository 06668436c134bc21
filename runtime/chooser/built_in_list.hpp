// The kernels that matmul chooses from. Each is compiled as a flexible kernel (see Variants), and its cluster is
// chosen at launch, so one entry stands for many Configs.
#pragma once

#include "../../modules/core/contract/kernel.hpp"
#include "../../modules/core/contract/plan.hpp"

#include <array>
#include <string_view>

namespace gemm::detail {

inline constexpr int max_built_ins = 64;

struct BuiltInList {
  std::array<Config, max_built_ins> configs;
  int count = 0;

  constexpr explicit BuiltInList(Arch arch) : arch_(arch) {
    if (arch == Arch::sm90) add_hopper();
    else add_ampere_or_turing();
    add(Type::f32, Math::simt, {128, 256, 8});
    add(Type::f32, Math::simt, {64, 64, 32});
    add(Type::f32, Math::simt, {128, 16, 32});
    add(Type::c32, Math::simt, {128, 128, 8});
    add(Type::b1, Math::mma, {128, 128, 512}).warp_tile = {64, 32};
    add(Type::f64, Math::automatic, arch == Arch::sm90 ? Tile{128, 128, 16} : Tile{64, 64});
    if (arch != Arch::sm75) { // it reads any f64 operand where it lies, however deep K is
      Config& unaligned = add(Type::f64, Math::mma, {32, 32, 32});
      unaligned.a.alignment = unaligned.b.alignment = 1;
    }
    add(Type::c64, Math::automatic, arch == Arch::sm90 ? Tile{128, 64, 16} : Tile{32, 64});
  }

private:
  Arch arch_;

  constexpr Config& add(Type input, Math math, Tile tile, int stages = 0) {
    return configs[count++] = {.arch = arch_,
                               .a = {input},
                               .b = {input, Order::column_major},
                               .d = {format(input).accumulator},
                               .math = math,
                               .tile = tile,
                               .stages = stages};
  }

  constexpr void add_hopper() {
    const auto cooperative = [&](Type input, Tile tile, int stages = 0) -> Config& {
      return add(input, Math::wgmma, tile, stages);
    };
    const auto pingpong = [&](Type input, Tile tile, int stages = 0) -> Config& {
      Config& config = add(input, Math::wgmma, tile, stages);
      config.schedule = Schedule::pingpong;
      return config;
    };
    for (const int n : {256, 224, 208, 200, 192, 144, 128, 112}) cooperative(Type::f16, {128, n});
    for (const int n : {192, 160}) cooperative(Type::f16, {256, n});
    pingpong(Type::f16, {192, 112}).b.order = Order::row_major; // has room for either
    pingpong(Type::f16, {128, 160}).b.order = Order::row_major;
    for (const int n : {192, 128, 64}) pingpong(Type::f16, {128, n});
    for (const int n : {192, 160, 128, 96}) pingpong(Type::f16, {64, n});
    pingpong(Type::f16, {64, 64, 128}, 5); // longer lines are read from memory faster
    pingpong(Type::f16, {64, 32, 128}, 4); // half of an SM's shared memory: the next kernel's blocks fit beside it
    pingpong(Type::f16, {64, 64, 256});
    pingpong(Type::f16, {64, 32, 256});
    pingpong(Type::f16, {64, 128, 128});
    cooperative(Type::f16, {128, 96});
    cooperative(Type::f16, {128, 64, 128});
    for (const Tile tile : {Tile{192, 208}, {192, 192}, {64, 256}})
      add(Type::f16, Math::wgmma, tile).schedule = Schedule::cooperative_n;
    Config& copying = cooperative(Type::f16, {128, 256});
    copying.a.alignment = copying.b.alignment = 4;
    add(Type::f16, Math::mma, {128, 256, 64});

    for (const Type input : {Type::s8, Type::e4m3, Type::tf32}) {
      cooperative(input, {128, 256}).fast_accumulation = is_fp8(input);
      if (input == Type::tf32) cooperative(input, {128, 128});
      else pingpong(input, {128, is_fp8(input) ? 192 : 128}).fast_accumulation = is_fp8(input);
      pingpong(input, {64, 64}, 6);
    }
    pingpong(Type::s8, {64, 16, 256}, 4);
    pingpong(Type::e4m3, {64, 16, 256}, 4);
    pingpong(Type::s8, {64, 64, 256});
    pingpong(Type::e4m3, {64, 64, 256});
    cooperative(Type::e4m3, {256, 128});
    for (const int n : {192, 144, 128}) cooperative(Type::e4m3, {128, n});
  }

  // Within the 99 KiB of shared memory that sm86 and sm89 have.
  constexpr void add_ampere_or_turing() {
    for (const Type input : {Type::f16, Type::s8, Type::s4, Type::tf32}) {
      if (!has_instruction(arch_, Math::mma, input)) continue;
      add(input, Math::mma, {128, 128});
      add(input, Math::mma, {64, 32, 1024 / bits(input)});
    }
  }
};

inline constexpr BuiltInList built_ins{build_arch};

// Programs name kernels in Options::kernel. So when a released kernel is dropped, its name selects the nearest one.
inline constexpr std::pair<std::string_view, std::string_view> retired_names[] = {{"", ""}};

// The built-ins are dealt out to this many kernel units, which compile side by side.
inline constexpr int built_in_units = 14;

// A unit defines collect(), which fills in its entries of a table with one for each built-in.
template <int unit> struct BuiltInUnit {
  static void collect(KernelCode* table);
};

} // namespace gemm::detail
