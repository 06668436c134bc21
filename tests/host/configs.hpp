// Configs for the suites to vary.
#pragma once

#include <type_traits>

#include "support.hpp"

// K-major operands, which every policy reads, and defaults for the rest.
constexpr Config config_for(Type input, Type output, Arch arch = Arch::sm90, Math math = Math::automatic) {
  return {.arch = arch, .a = {input}, .b = {input, Order::column_major}, .d = {output}, .math = math};
}

template <class T> constexpr Config with(Config config, T Config::* field, std::type_identity_t<T> value) {
  config.*field = value;
  return config;
}

inline constexpr Config wide{.arch = Arch::sm90,
                             .a = {Type::f16, Order::row_major},
                             .b = {Type::f16, Order::column_major},
                             .d = {Type::f16, Order::row_major},
                             .accumulator = Type::f32,
                             .math = Math::wgmma,
                             .tile = {128, 256, 64},
                             .cluster = {2, 1},
                             .stages = 4,
                             .schedule = Schedule::cooperative};
