// The Configs of the suites `policies` and `wmma`.
#pragma once

#include "common.hpp"

namespace configs {

inline constexpr Config hopper_layouts[] = {
    make(Arch::sm90, "TNT", bf16_to_f32), make(Arch::sm90, "TNN", bf16_to_f32), make(Arch::sm90, "TTT", bf16_to_f32),
    make(Arch::sm90, "TTN", bf16_to_f32), make(Arch::sm90, "NNT", bf16_to_f32), make(Arch::sm90, "NNN", bf16_to_f32),
    make(Arch::sm90, "NTT", bf16_to_f32), make(Arch::sm90, "NTN", bf16_to_f32),
};
static_assert(planned_as(hopper_layouts, Math::wgmma, Loader::tma));

inline constexpr Config hopper_odd_tiles[] = {
    make(Arch::sm90, "TNT", bf16_to_bf16, {.tile = {128, 104, 64}}),
    make(Arch::sm90, "NTN", bf16_to_bf16, {.tile = {128, 208, 64}, .cluster = {2, 1}}),
    make(Arch::sm90, "TNN", bf16_to_bf16, {.tile = {64, 8, 128}}),
    make(Arch::sm90, "TTT", bf16_to_bf16, {.tile = {64, 128, 64}, .schedule = Schedule::cooperative_n}),
};
static_assert(planned_as(hopper_odd_tiles, Math::wgmma, Loader::tma));

inline constexpr Config pingpong_clusters[] = {
    make(Arch::sm90, "TNT", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {2, 2}, .schedule = Schedule::pingpong}),
    make(Arch::sm90, "TNT", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {1, 2}, .schedule = Schedule::pingpong}),
};
static_assert(planned_as(pingpong_clusters, Math::wgmma, Loader::tma));

// With the typical ones, which are TNT, these meet each layout of A and B, and both of D.
inline constexpr Config mma_sm80[] = {
    make(Arch::sm80, "TTN", bf16_to_bf16),
    make(Arch::sm80, "NNN", f16_to_f16, {.accumulator = Type::f16}),
    make(Arch::sm80, "NTT", f16_to_f32, {}, {2, 4, 1}),
    make(Arch::sm80, "TNN", f16_to_f32, {.tile = {64, 64, 64}, .stages = 3, .warp_tile = {32, 64, 16}}),
    // These stages hold two of the three warps' sums that are handed over.
    make(Arch::sm80, "TNT", f16_to_f32, {.tile = {64, 64, 64}, .stages = 4, .warp_tile = {32, 64, 16}}),
};
static_assert(planned_as(mma_sm80, Math::mma, Loader::cp_async));

inline constexpr Config mma_sm75[] = {
    make(Arch::sm75, "TTN", f16_to_f32),
    make(Arch::sm75, "NNT", f16_to_f16, {.accumulator = Type::f16}),
    make(Arch::sm75, "NTN", f16_to_f16, {.tile = {64, 128, 32}}, {4, 2, 2}),
    make(Arch::sm75, "TNN", {Type::f16, Type::f16, Type::bf16}, {.tile = {64, 64, 64}, .warp_tile = {32, 32, 32}}),
};
static_assert(planned_as(mma_sm75, Math::mma, Loader::registers));

constexpr Config wmma(Arch arch, const char* layouts, ForABD<Type> types, Tile instruction) {
  return make(arch, layouts, types, {.math = Math::wmma, .tile = {64, 128, 0}, .instruction = instruction});
}

inline constexpr Config wmma_sm80[] = {
    wmma(Arch::sm80, "NNT", bf16_to_f32, {16, 16, 16}),
    wmma(Arch::sm80, "TNN", s8_to_s32, {32, 8, 16}),
};
static_assert(planned_as(wmma_sm80, Math::wmma, Loader::cp_async));

inline constexpr Config wmma_sm75[] = {
    wmma(Arch::sm75, "NTN", f16_to_f32, {32, 8, 16}), wmma(Arch::sm75, "TTT", f16_to_f16, {8, 32, 16}),
    wmma(Arch::sm75, "TNT", s8_to_s32, {16, 16, 16}), wmma(Arch::sm75, "TNT", s8_to_s32, {8, 32, 16}),
    wmma(Arch::sm75, "TNT", u8_to_s32, {32, 8, 16}),
};
static_assert(planned_as(wmma_sm75, Math::wmma, Loader::registers));

} // namespace configs
