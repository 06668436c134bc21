// A kernel that is compiled for a GPU on which these tests never run.
#pragma once

#include "common.hpp"

namespace configs {

inline constexpr Config foreign[] = {make(Arch::sm75, "TNT", all(Type::f32), {.tile = {32, 64, 8}})};
static_assert(planned_as(foreign, Math::simt, Loader::registers));

} // namespace configs
