// What the lists of built-in kernels are made of. Each kernel is compiled as a flexible one (see Variants), and its
// cluster is chosen at launch, so one entry stands for many Configs.
#pragma once

#include "../../modules/core/contract/kernel.hpp"
#include "../../modules/core/contract/plan.hpp"

#include <array>

namespace gemm::detail {

inline constexpr int max_built_ins = 112; // for one GPU

struct KernelList {
  Arch arch;
  int units; // the kernels are dealt out to this many, which compile side by side; units.cmake has the same number
  std::array<Config, max_built_ins> configs{};
  int count = 0;

  constexpr Config& add(Type input, Math math, Tile tile, int stages = 0) {
    return configs[count++] = {.arch = arch,
                               .a = {input},
                               .b = {input, Order::column_major},
                               .d = {format(input).accumulator},
                               .math = math,
                               .tile = tile,
                               .stages = stages};
  }

  static constexpr void in_groups(Config& config, Groups groups, bool gather = false) {
    config.groups = groups;
    config.gather = gather;
    if (groups != Groups::along_k) return;
    config.a.order = Order::column_major;
    config.b.order = Order::row_major;
  }

  static constexpr Config& per_block(Config& config) { return config.block_scales = BlockScales::per_block, config; }
  static constexpr Config& per_column(Config& config) { return config.block_scales = BlockScales::per_column, config; }

  // Multistage kernels for block scales: a dense one, and one for groups with and without gathering.
  constexpr void add_for_block_scales(Type input, Math math, Tile tile, int stages = 0) {
    per_column(add(input, math, tile, stages));
    in_groups(per_column(add(input, math, tile, stages)), Groups::along_m, true);
  }

  // A multistage kernel for each side. The one along M serves with and without gathering.
  constexpr void add_for_groups(Type input, Math math, Tile tile, int stages = 0) {
    for (const Groups groups : {Groups::along_m, Groups::along_k})
      in_groups(add(input, math, tile, stages), groups, groups == Groups::along_m);
  }

  // It reads any f64 operand where it lies.
  constexpr Config& add_unaligned_f64(Tile tile, int stages) {
    Config& config = add(Type::f64, Math::mma, tile, stages);
    config.a.alignment = config.b.alignment = 1;
    return config;
  }

  // The kernels that every architecture has.
  constexpr void add_common(int f64_stages = 0) {
    add(Type::b1, Math::mma, {128, 128, 512}).warp_tile = {64, 32};
    add_for_groups(Type::f32, Math::simt, {64, 128, 8});
    add_for_groups(Type::f64, Math::automatic, {32, 64}, f64_stages);
  }
};

// built_in_list.hpp defines Hopper's, and older_lists.hpp the others.
template <Arch arch> struct BuiltInList;
template <Arch arch> inline constexpr BuiltInList<arch> built_ins{};

// A unit defines collect(), which fills in its entries of a table with one for each of the list's kernels.
template <Arch arch, int unit> struct BuiltInUnit {
  static void collect(KernelCode* table);
};

} // namespace gemm::detail
