// The Configs of the suite `groups`: each grouping, on each loader.
#pragma once

#include "../harness/own_epilogue.hpp"
#include "common.hpp"

namespace configs {

using gemm::Groups;

inline constexpr Config grouped_sm90[] = {
    make(Arch::sm90, "TNT", bf16_to_bf16,
         {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = Schedule::cooperative, .groups = Groups::along_m}),
    make(Arch::sm90, "TTT", f16_to_f16,
         {.tile = {64, 128, 64},
          .cluster = {1, 1},
          .schedule = Schedule::pingpong,
          .groups = Groups::along_m,
          .gather = true}),
    make(Arch::sm90, "NTT", bf16_to_f32, {.tile = {128, 128, 64}, .groups = Groups::along_k}),
    make(Arch::sm90, "TNN", f16_to_f16, {.tile = {128, 64, 64}, .groups = Groups::along_k}, {4, 4, 4}),
    make(Arch::sm90, "NTT", f16_to_f32, {.tile = {128, 64, 64}, .groups = Groups::along_k}, {2, 2, 1}),
};
static_assert(gemm::plan(grouped_sm90[0]).loader == Loader::tma && gemm::plan(grouped_sm90[2]).loader == Loader::tma);
static_assert(gemm::plan(grouped_sm90[3]).math == Math::wgmma &&
              gemm::plan(grouped_sm90[3]).loader == Loader::cp_async);

inline constexpr Config grouped_sm80[] = {
    make(Arch::sm80, "TNT", f16_to_f16, {.tile = {64, 64, 32}, .groups = Groups::along_m, .gather = true}),
};
static_assert(planned_as(grouped_sm80, Math::mma, Loader::cp_async));

inline constexpr Config grouped_sm75[] = {
    make(Arch::sm75, "TTT", f16_to_f32, {.tile = {64, 64, 32}, .groups = Groups::along_k}),
};
static_assert(planned_as(grouped_sm75, Math::mma, Loader::registers));

inline constexpr Config grouped_with_functor[] = {
    make(Arch::sm90, "TNT", f16_to_f16,
         {.tile = {64, 64, 64}, .schedule = Schedule::pingpong, .groups = Groups::along_m}),
};
static_assert(planned_as(grouped_with_functor, Math::wgmma, Loader::tma));

} // namespace configs
