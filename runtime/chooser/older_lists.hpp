// The kernels that matmul chooses from on GPUs other than Hopper.
#pragma once

#include "kernel_list.hpp"

namespace gemm::detail {

// A large and a small tile for one type.
constexpr void add_mma(KernelList& list, Type input, int large_stages = 0) {
  Config& large = list.add(input, Math::mma, {128, 128}, large_stages);
  if (bits(input) <= 8) large.warp_tile = {64, 32}; // four warps would spill
  list.add(input, Math::mma, {64, 32, 1024 / bits(input)});
}

constexpr void add_wide(KernelList& list, int f64_stages = 0) {
  list.add(Type::f32, Math::simt, {128, 256, 8});
  list.add(Type::f32, Math::simt, {64, 64, 32});
  list.add(Type::f32, Math::simt, {128, 16, 32});
  list.add(Type::c32, Math::simt, {128, 128, 8});
  list.add(Type::f64, Math::automatic, {64, 64}, f64_stages);
  if (list.arch != Arch::sm75) list.add_unaligned_f64({32, 32, 32}, f64_stages);
  list.add(Type::c64, Math::automatic, {32, 64});
}

template <> struct BuiltInList<Arch::sm75> : KernelList {
  constexpr BuiltInList() : KernelList{Arch::sm75, 4} {
    for (const Type input : {Type::f16, Type::s8, Type::s4}) add_mma(*this, input);
    add_for_groups(Type::f16, Math::mma, {64, 128});
    add_common();
    add_wide(*this);
    add_for_block_scales(Type::e4m3, Math::simt, {64, 64, 16});
  }
};

// A block of four warps takes at most 48 KiB, so that two of them fill the 100 KiB SMs of sm86, sm89 and sm120. That is
// three stages of the larger tiles.
inline constexpr int stages_in_half_an_sm = 3;

template <> struct BuiltInList<Arch::sm80> : KernelList {
  constexpr BuiltInList() : KernelList{Arch::sm80, 8} {
    for (const Type input : {Type::f16, Type::s8, Type::s4, Type::tf32}) add_mma(*this, input, stages_in_half_an_sm);
    add_for_groups(Type::f16, Math::mma, {64, 128}, stages_in_half_an_sm);
    add_common(stages_in_half_an_sm);
    add_wide(*this, stages_in_half_an_sm);
    add_for_block_scales(Type::e4m3, Math::simt, {64, 64, 16});
  }
};

// What sm89 and later GPUs have besides sm80's.
template <> struct BuiltInList<Arch::sm89> : KernelList {
  constexpr BuiltInList() : KernelList{Arch::sm89, 1} {
    add(Type::e4m3, Math::mma, {128, 128, 128}, 3); // eight warps, and the whole SM
    add(Type::e4m3, Math::mma, {64, 32, 128});
    in_groups(add(Type::e4m3, Math::mma, {64, 64, 128}, 3), Groups::along_m, true);
    add_for_block_scales(Type::e5m2, Math::mma, {64, 64, 128}, 3);
  }
};

} // namespace gemm::detail
