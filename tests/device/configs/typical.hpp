// One ordinary f16 kernel of each policy, loader and schedule. Each is compiled with and without a user's epilogue.
#pragma once

#include "../harness/own_epilogue.hpp"
#include "common.hpp"

namespace configs {

inline constexpr Config typical_sm90[] = {
    make(Arch::sm90, "TNT", f16_to_f16),
    make(Arch::sm90, "TNT", f16_to_f16, {.tile = {128, 128, 64}, .schedule = Schedule::pingpong}),
    make(Arch::sm90, "TNT", f16_to_f16, {.tile = {128, 128, 64}}, {4, 4, 4}),
};
static_assert(gemm::plan(typical_sm90[0]).schedule == Schedule::cooperative);
static_assert(gemm::plan(typical_sm90[0]).cluster == Cluster{2, 1});
static_assert(gemm::plan(typical_sm90[1]).loader == Loader::tma);
static_assert(gemm::plan(typical_sm90[2]).math == Math::wgmma &&
              gemm::plan(typical_sm90[2]).loader == Loader::cp_async);

inline constexpr Config typical_sm80[] = {make(Arch::sm80, "TNT", f16_to_f16)};
static_assert(planned_as(typical_sm80, Math::mma, Loader::cp_async));

inline constexpr Config typical_sm75[] = {
    make(Arch::sm75, "TNT", f16_to_f16),
    make(Arch::sm75, "TNT", f16_to_f16, {.math = Math::wmma}),
    make(Arch::sm75, "TNT", f16_to_f16, {.tile = {128, 64, 8}}, {1, 1, 1}),
};
static_assert(gemm::plan(typical_sm75[0]).math == Math::mma && gemm::plan(typical_sm75[0]).loader == Loader::registers);
static_assert(gemm::plan(typical_sm75[2]).math == Math::simt);

} // namespace configs
