// The Configs of the suite `weights`.
#pragma once

#include "../harness/own_epilogue.hpp"
#include "common.hpp"

namespace configs {

using gemm::WeightType;

inline constexpr Config packed_sm90[] = {
    {.arch = Arch::sm90,
     .a = {Type::bf16},
     .d = {Type::bf16},
     .tile = {48, 128},
     .stages = 3,
     .weights = WeightType::int4},
    {.arch = Arch::sm90,
     .a = {Type::f16},
     .d = {Type::f32, gemm::Order::column_major, 1},
     .tile = {32, 256},
     .groups = gemm::Groups::along_m,
     .weights = WeightType::mxfp4},
};
static_assert(planned_as(packed_sm90, Math::wgmma, Loader::tma));

inline constexpr Config packed_with_functor[] = {
    {.arch = Arch::sm90, .a = {Type::f16}, .d = {Type::f16}, .tile = {96, 128}, .weights = WeightType::nvfp4},
};
static_assert(planned_as(packed_with_functor, Math::wgmma, Loader::tma));

} // namespace configs
