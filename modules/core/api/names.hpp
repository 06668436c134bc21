// The names of the enumerations' values. They stand apart, so that kernels need no strings.
#pragma once

#include "../contract/plan.hpp"
#include "../support/text.hpp"
#include "modes.hpp"

namespace gemm {

constexpr std::string_view name(Type type) { return detail::format(type).name; }
constexpr std::string_view name(Order order) { return detail::name_in({"row_major", "column_major"}, order); }
constexpr std::string_view name(Arch arch) { return detail::limits(arch).name; }
constexpr std::string_view name(Math math) {
  return detail::name_in({"automatic", "wgmma", "mma", "wmma", "simt"}, math);
}
constexpr std::string_view name(Schedule schedule) {
  return detail::name_in({"automatic", "cooperative", "pingpong", "cooperative_n"}, schedule);
}
constexpr std::string_view name(BlockScales scales) {
  return detail::name_in({"none", "per_block", "per_column"}, scales);
}
constexpr std::string_view name(Loader loader) { return detail::name_in({"tma", "cp_async", "registers"}, loader); }
constexpr std::string_view name(Store store) { return detail::name_in({"tma", "registers"}, store); }
constexpr std::string_view name(Activation activation) {
  return detail::name_in(
      {"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"}, activation);
}
constexpr std::string_view name(Groups groups) { return detail::name_in({"none", "along_m", "along_k"}, groups); }
constexpr std::string_view name(Reduction reduction) {
  return detail::name_in({"automatic", "parallel", "serial", "cluster", "stream_k"}, reduction);
}
constexpr std::string_view name(WeightType type) {
  return detail::name_in({"none", "int4", "mxfp4", "nvfp4", "int8", "e4m3"}, type);
}
constexpr std::string_view name(Popcount popcount) { return detail::name_in({"of_and", "of_xor"}, popcount); }

} // namespace gemm
