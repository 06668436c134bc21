// Shorthand for tables of Configs. CMakeLists.txt compiles each table, and must be told its length.
#pragma once

#include <gemm/config.hpp>

namespace configs {

using gemm::Arch, gemm::Cluster, gemm::Config, gemm::Loader, gemm::Math, gemm::Plan, gemm::Schedule, gemm::Tile;
using gemm::Type;

template <class T> struct ForABD {
  T a{};
  T b{};
  T d{};
};

inline constexpr ForABD<Type> f16_to_f16{Type::f16, Type::f16, Type::f16};
inline constexpr ForABD<Type> f16_to_f32{Type::f16, Type::f16, Type::f32};
inline constexpr ForABD<Type> bf16_to_bf16{Type::bf16, Type::bf16, Type::bf16};
inline constexpr ForABD<Type> bf16_to_f32{Type::bf16, Type::bf16, Type::f32};
inline constexpr ForABD<Type> s8_to_s32{Type::s8, Type::s8, Type::s32};
inline constexpr ForABD<Type> u8_to_s32{Type::u8, Type::u8, Type::s32};
constexpr ForABD<Type> all(Type type) { return {type, type, type}; }

// `layouts` has a letter for each of A, B and D: T is row-major and N column-major.
constexpr Config make(Arch arch, const char* layouts, ForABD<Type> types, Config rest = {},
                      ForABD<int> alignments = {}) {
  const auto order = [](char letter) { return letter == 'T' ? gemm::Order::row_major : gemm::Order::column_major; };
  rest.arch = arch;
  rest.a = {types.a, order(layouts[0]), alignments.a};
  rest.b = {types.b, order(layouts[1]), alignments.b};
  rest.d = {types.d, order(layouts[2]), alignments.d};
  return rest;
}

// Whether every Config of a table is valid, and is planned with this math and this loader.
template <std::size_t count> constexpr bool planned_as(const Config (&table)[count], Math math, Loader loader) {
  for (const Config& config : table)
    if (!gemm::check(config).ok() || gemm::plan(config).math != math || gemm::plan(config).loader != loader)
      return false;
  return true;
}

} // namespace configs
