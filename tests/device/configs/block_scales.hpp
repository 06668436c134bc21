// The Configs of the suite `block-scales`: each form of scales, on each schedule and each math.
#pragma once

#include "../harness/own_epilogue.hpp"
#include "common.hpp"

namespace configs {

using gemm::BlockScales;

inline constexpr Config block_scaled_sm90[] = {
    make(Arch::sm90, "TNT", all(Type::e4m3),
         {.tile = {128, 256, 128}, .cluster = {2, 1}, .block_scales = BlockScales::per_block}),
    make(Arch::sm90, "TNT", {Type::e5m2, Type::e4m3, Type::bf16},
         {.tile = {128, 40, 256}, .schedule = Schedule::pingpong, .block_scales = BlockScales::per_column}),
    make(Arch::sm90, "TNN", {Type::e4m3, Type::e4m3, Type::f32},
         {.tile = {64, 96, 128},
          .schedule = Schedule::cooperative_n,
          .groups = gemm::Groups::along_m,
          .gather = true,
          .block_scales = BlockScales::per_block}),
};
static_assert(planned_as(block_scaled_sm90, Math::wgmma, Loader::tma));

inline constexpr Config block_scaled_sm89[] = {
    make(Arch::sm89, "TNT", {Type::e4m3, Type::e5m2, Type::f16},
         {.math = Math::mma,
          .tile = {64, 64, 64},
          .groups = gemm::Groups::along_m,
          .gather = true,
          .block_scales = BlockScales::per_column}),
};
static_assert(planned_as(block_scaled_sm89, Math::mma, Loader::cp_async));

inline constexpr Config block_scaled_sm75[] = {
    make(Arch::sm75, "NTT", {Type::e4m3, Type::e4m3, Type::f32},
         {.tile = {64, 32, 16}, .block_scales = BlockScales::per_block}),
};
static_assert(planned_as(block_scaled_sm75, Math::simt, Loader::registers));

inline constexpr Config block_scaled_with_functor[] = {
    make(Arch::sm90, "TNT", {Type::e4m3, Type::e4m3, Type::f16},
         {.tile = {128, 64, 128}, .block_scales = BlockScales::per_column}),
};
static_assert(planned_as(block_scaled_with_functor, Math::wgmma, Loader::tma));

} // namespace configs
