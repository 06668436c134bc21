// The Configs of the suites `required` and `simt-half`.
#pragma once

#include "common.hpp"

namespace configs {

constexpr Config wgmma(const char* layouts, ForABD<Type> types, Config rest, ForABD<int> alignments = {}) {
  rest.math = Math::wgmma;
  return make(Arch::sm90, layouts, types, rest, alignments);
}

constexpr Config simt(const char* layouts, Tile tile, Type accumulator) {
  return make(Arch::sm75, layouts, f16_to_f16,
              {.accumulator = accumulator, .math = Math::simt, .tile = tile, .stages = 2}, {1, 1, 1});
}

inline constexpr Config required_tma[] = {
    wgmma("NNN", f16_to_f16, {.tile = {128, 128, 32}, .stages = 3}),
    wgmma("NNT", f16_to_f16, {.tile = {128, 128, 32}}),
    wgmma("NTN", f16_to_f16, {.tile = {128, 128, 32}}),
    wgmma("NTT", f16_to_f16, {.tile = {128, 128, 32}}),
    wgmma("TNN", f16_to_f16, {.tile = {128, 128, 32}}),
    wgmma("TNT", f16_to_f16, {.accumulator = Type::f16, .tile = {128, 128, 32}}),
    wgmma("TNT", f16_to_f16, {.tile = {64, 64, 64}, .stages = 5}),
    wgmma("TTN", f16_to_f16, {.accumulator = Type::f16, .tile = {64, 128, 64}, .cluster = {2, 2}}),
    wgmma("TNN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {2, 2}}),
    wgmma("NTN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {2, 2}}),
    wgmma("NNN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {2, 2}}),
    wgmma("TTN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {1, 4}}),
    wgmma("TTN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {2, 4}}),
    wgmma("TTN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {4, 1}}),
    wgmma("TTN", f16_to_f32, {.tile = {64, 128, 64}, .cluster = {4, 2}}),
    wgmma("TTN", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {1, 1}, .schedule = Schedule::pingpong}),
    wgmma("TTN", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = Schedule::pingpong}),
    wgmma("TTN", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {1, 1}, .schedule = Schedule::cooperative}),
    wgmma("TTN", f16_to_f32, {.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = Schedule::cooperative}),
};
static_assert(planned_as(required_tma, Math::wgmma, Loader::tma));

inline constexpr Config required_cp_async[] = {
    wgmma("TNT", f16_to_f16, {.tile = {128, 128, 32}}, {4, 4, 8}),
    wgmma("TNT", f16_to_f16, {.accumulator = Type::f16, .tile = {128, 128, 32}}, {4, 4, 8}),
    wgmma("TNT", f16_to_f16, {.accumulator = Type::f16, .tile = {128, 128, 32}}, {2, 2, 2}),
};
static_assert(planned_as(required_cp_async, Math::wgmma, Loader::cp_async));

inline constexpr Config required_simt[] = {
    simt("NNN", {128, 128, 8}, Type::f32), simt("TNN", {64, 128, 8}, Type::f32),  simt("NTN", {128, 64, 8}, Type::f32),
    simt("TTN", {64, 64, 8}, Type::f32),   simt("NNT", {128, 128, 8}, Type::f16),
};
static_assert(planned_as(required_simt, Math::simt, Loader::registers));

inline constexpr Config half_simt[] = {
    simt("NTN", {128, 64, 8}, Type::f16),
    simt("NNN", {128, 64, 8}, Type::f16),
    simt("TNN", {128, 64, 8}, Type::f16),
    simt("TTN", {128, 64, 8}, Type::f16),
};
static_assert(planned_as(half_simt, Math::simt, Loader::registers));

} // namespace configs
