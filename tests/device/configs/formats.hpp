// The Configs of the suite `formats`: each number format on each policy that offers it.
#pragma once

#include "common.hpp"

namespace configs {

inline constexpr ForABD<Type> tf32_to_f32{Type::tf32, Type::tf32, Type::f32};
inline constexpr ForABD<Type> b1_to_s32{Type::b1, Type::b1, Type::s32};

inline constexpr Config formats_tma[] = {
    make(Arch::sm90, "TNT", s8_to_s32),
    make(Arch::sm90, "TNN", {Type::u8, Type::s8, Type::s8}, {.tile = {64, 96, 64}}),
    make(Arch::sm90, "TNT", {Type::e4m3, Type::e4m3, Type::f32}),
    make(Arch::sm90, "TNT", {Type::e4m3, Type::e5m2, Type::bf16}, {.fast_accumulation = true}),
    make(Arch::sm90, "TNT", {Type::e5m2, Type::e4m3, Type::e4m3}, {.tile = {64, 128, 64}}),
    make(Arch::sm90, "TNT", {Type::e4m3, Type::e4m3, Type::s8}, {.tile = {128, 72, 128}}), // tiles start off 16 bytes
    make(Arch::sm90, "TNN", tf32_to_f32),
};
static_assert(planned_as(formats_tma, Math::wgmma, Loader::tma));

inline constexpr Config formats_cp_async[] = {
    make(Arch::sm90, "TNT", {Type::s8, Type::u8, Type::bf16}, {.tile = {128, 128, 128}}, {4, 8, 1}),
};
static_assert(planned_as(formats_cp_async, Math::wgmma, Loader::cp_async));

inline constexpr Config formats_split[] = {
    make(Arch::sm90, "NTN", all(Type::f32), {.tile = {128, 32}, .split_precision = true}, {1, 1, 1}),
    make(Arch::sm90, "TTT", all(Type::c32), {.tile = {128, 32}, .stages = 2, .split_precision = true}),
};
static_assert(planned_as(formats_split, Math::wgmma, Loader::cp_async));

inline constexpr Config formats_sm89[] = {
    make(Arch::sm89, "TNT", {Type::e4m3, Type::e5m2, Type::f32}, {.math = Math::mma}),
};
static_assert(planned_as(formats_sm89, Math::mma, Loader::cp_async));

inline constexpr Config formats_sm80[] = {
    make(Arch::sm86, "TNN", {Type::s8, Type::u8, Type::s32}),
    make(Arch::sm80, "TNT", tf32_to_f32),
    make(Arch::sm80, "TNT", all(Type::f64)),
    make(Arch::sm80, "NTN", all(Type::f64), {}, {1, 1, 1}),
    make(Arch::sm80, "NNT", all(Type::c64)),
    make(Arch::sm80, "TNT", {Type::s4, Type::s4, Type::s32}),
    make(Arch::sm80, "TNT", b1_to_s32),
};
static_assert(planned_as(formats_sm80, Math::mma, Loader::cp_async));

inline constexpr Config formats_sm75[] = {
    make(Arch::sm75, "TNT", s8_to_s32),
    make(Arch::sm75, "TNN", {Type::u4, Type::s4, Type::s32}),
    make(Arch::sm75, "TNT", b1_to_s32),
};
static_assert(planned_as(formats_sm75, Math::mma, Loader::registers));

inline constexpr Config formats_simt[] = {
    make(Arch::sm75, "TNT", all(Type::f32)),
    make(Arch::sm75, "NTN", all(Type::f32), {}, {1, 1, 1}),
    make(Arch::sm75, "TTN", all(Type::f64)),
    make(Arch::sm75, "NNT", all(Type::c32), {.tile = {64, 64, 8}}),
    make(Arch::sm75, "TNN", all(Type::c64), {.tile = {64, 32, 4}}),
    make(Arch::sm75, "NTT", {Type::e4m3, Type::e5m2, Type::e5m2}, {.tile = {64, 64, 8}}, {1, 1, 1}),
    make(Arch::sm75, "TTT", {Type::s8, Type::u8, Type::s32}, {.tile = {64, 64, 8}}, {1, 1, 1}),
};
static_assert(planned_as(formats_simt, Math::simt, Loader::registers));

} // namespace configs
