// The kernels that matmul chooses from on Hopper.
#pragma once

#include "kernel_list.hpp"

namespace gemm::detail {

template <> struct BuiltInList<Arch::sm90> : KernelList {
  constexpr BuiltInList() : KernelList{Arch::sm90, 16} {
    add_hopper();
    add_grouped();
    add_common();
    add_wide();
    add_block_scaled();
    add_packed();
  }

private:
  constexpr Config& cooperative(Type input, Tile tile, int stages = 0) { return add(input, Math::wgmma, tile, stages); }

  constexpr Config& pingpong(Type input, Tile tile, int stages = 0) {
    Config& config = add(input, Math::wgmma, tile, stages);
    config.schedule = Schedule::pingpong;
    return config;
  }

  constexpr void add_wide() {
    add(Type::f32, Math::simt, {128, 256, 16});
    for (const Tile tile : {Tile{64, 64, 16}, {128, 16, 16}}) add(Type::f32, Math::simt, tile, 4);
    add(Type::f32, Math::simt, {32, 32, 32}, 4).warp_tile = {32, 32, 8};
    for (const Tile tile : {Tile{128, 128, 16}, {64, 64, 16}}) add(Type::c32, Math::simt, tile, 3);
    add(Type::c32, Math::simt, {128, 16, 8}, 4);
    add(Type::c32, Math::simt, {32, 32, 16}, 4).warp_tile = {32, 16, 8};

    for (const int n : {128, 64}) add(Type::f64, Math::mma, {128, n, 16});
    for (const Tile tile : {Tile{64, 64, 16}, {32, 32, 32}}) add_unaligned_f64(tile, 4);
    add_unaligned_f64({16, 16, 64}, 4).warp_tile = {16, 16, 16};
    add_unaligned_f64({48, 48, 16}, 4).warp_tile = {16, 48, 16};
    add(Type::f64, Math::mma, {128, 32, 16}, 3).warp_tile = {32, 32, 16};
    add(Type::f64, Math::mma, {96, 64, 16}, 4).warp_tile = {48, 32, 16};
    add(Type::f64, Math::mma, {64, 32, 16}, 4).warp_tile = {32, 16, 16};
    for (const Tile tile : {Tile{128, 64, 16}, {32, 32, 16}}) add(Type::c64, Math::mma, tile);
    add(Type::c64, Math::mma, {64, 16, 8}, 4).warp_tile = {16, 16, 8};
    add(Type::c64, Math::mma, {64, 64, 16}, 3);
    add(Type::c64, Math::mma, {16, 16, 32}).warp_tile = {16, 16, 8};

    // These come last, since batch_invariant keeps to the arithmetic of the first kernel that serves.
    for (const int n : {128, 64}) cooperative(Type::f32, {128, n}).split_precision = true;
    cooperative(Type::c32, {128, 64}).split_precision = true;
  }

  constexpr void add_grouped() {
    for (const bool gather : {false, true}) {
      in_groups(cooperative(Type::f16, {128, 256}), Groups::along_m, gather);
      in_groups(pingpong(Type::f16, {128, 128}), Groups::along_m, gather);
      in_groups(cooperative(Type::e4m3, {128, 128}), Groups::along_m, gather);
    }
    in_groups(pingpong(Type::f16, {64, 128}), Groups::along_m, true);
    in_groups(pingpong(Type::f16, {64, 64, 128}), Groups::along_m);
    in_groups(pingpong(Type::e4m3, {64, 128}), Groups::along_m);
    in_groups(cooperative(Type::f16, {128, 256}), Groups::along_k);
    in_groups(pingpong(Type::f16, {128, 192}), Groups::along_k);
  }

  // The kernels that name e5m2 take either type of fp8.
  constexpr void add_block_scaled() {
    for (const int n : {256, 192, 128}) per_block(cooperative(Type::e4m3, {128, n}));
    per_block(cooperative(Type::e4m3, {128, 64, 256}));
    for (const int n : {64, 32}) per_block(pingpong(Type::e4m3, {64, n, 256}));
    per_column(cooperative(Type::e5m2, {128, 128}));
    per_column(pingpong(Type::e4m3, {64, 32, 256})); // these two also take a few rows of A, by a swap
    per_column(pingpong(Type::e4m3, {64, 16, 256}, 4));
    for (const bool gather : {false, true}) {
      in_groups(per_block(cooperative(Type::e4m3, {128, 256})), Groups::along_m, gather);
      in_groups(per_column(cooperative(Type::e5m2, {128, 128})), Groups::along_m, gather);
    }
  }

  // Each serves f16 and bf16, and every type of weight: its stages have room for the widest codes.
  constexpr Config& packed(int m) {
    return configs[count++] = {
               .arch = arch, .a = {Type::f16}, .d = {Type::f32}, .tile = {m, 128}, .weights = WeightType::int8};
  }

  constexpr void add_packed() {
    for (const int m : {16, 32, 48, 64, 128, 256}) packed(m);
    for (const int m : {16, 32, 48, 64, 128}) in_groups(packed(m), Groups::along_m);
  }

  // For thin 16-bit operands that TMA cannot load, where repacking would cost more than the product.
  constexpr Config& add_narrow(Tile tile) {
    Config& config = add(Type::f16, Math::mma, tile, 4);
    config.a.alignment = config.b.alignment = 2;
    return config;
  }

  constexpr void add_hopper() {
    for (const int n : {256, 224, 208, 200, 192, 144, 128, 112}) cooperative(Type::f16, {128, n});
    for (const int n : {192, 160}) cooperative(Type::f16, {256, n});
    pingpong(Type::f16, {192, 112}).b.order = Order::row_major; // has room for either
    pingpong(Type::f16, {128, 160}).b.order = Order::row_major;
    for (const int n : {192, 128, 64}) pingpong(Type::f16, {128, n});
    for (const int n : {192, 160, 128, 96}) pingpong(Type::f16, {64, n});
    pingpong(Type::f16, {64, 64, 128}, 5); // longer lines are read from memory faster
    pingpong(Type::f16, {64, 32, 128}, 4); // half of an SM's shared memory: the next kernel's blocks fit beside it
    pingpong(Type::f16, {64, 32, 256});
    add(Type::f16, Math::wgmma, {64, 256}).schedule = Schedule::cooperative_n;
    Config& copying = cooperative(Type::f16, {128, 256});
    copying.a.alignment = copying.b.alignment = 4;
    add(Type::f16, Math::mma, {128, 256, 64});
    add_narrow({64, 32, 64}).warp_tile = {16, 32, 64};
    add_narrow({64, 64, 32}).warp_tile = {32, 32, 32};

    for (const Type input : {Type::s8, Type::e4m3, Type::tf32}) {
      cooperative(input, {128, 256}).fast_accumulation = is_fp8(input);
      if (input == Type::tf32) cooperative(input, {128, 128});
      else pingpong(input, {128, is_fp8(input) ? 192 : 128}).fast_accumulation = is_fp8(input);
      pingpong(input, {64, 64}, 6);
    }
    pingpong(Type::s8, {64, 16, 256}, 4);
    pingpong(Type::e4m3, {64, 16, 256}, 4);
    pingpong(Type::s8, {64, 64, 256});
    cooperative(Type::e4m3, {256, 128});
    for (const int n : {192, 144, 128}) cooperative(Type::e4m3, {128, n});
  }
};

} // namespace gemm::detail
