// The fields of a Config by name, for all that prints, parses or compiles one.
#pragma once

#include "names.hpp"

namespace gemm::detail {

// `labels` are the fields' names, with ", " between them.
constexpr void visit_labelled(std::string_view labels, auto visit, auto&... fields) {
  const auto next = [&] {
    const std::string_view label = labels.substr(0, labels.find(','));
    labels.remove_prefix(min(label.size() + 2, labels.size()));
    return label;
  };
  (visit(next(), fields), ...);
}

// The binding does not compile unless the list has as many names as the struct has fields.
#define GEMM_FIELDS(Struct, ...)                                                                                       \
  template <class T>                                                                                                   \
    requires std::same_as<const T, const Struct>                                                                       \
  constexpr void for_each_field(T& value, auto visit) {                                                                \
    auto& [__VA_ARGS__] = value;                                                                                       \
    visit_labelled(#__VA_ARGS__, visit, __VA_ARGS__);                                                                  \
  }

// for_each_field(value, visit) calls `visit(name, field)` for each field, in order.
GEMM_FIELDS(Config, arch, a, b, d, accumulator, math, tile, cluster, stages, schedule, warp_tile, instruction,
            fast_accumulation, groups, gather, split_precision, block_scales, weights)
GEMM_FIELDS(Operand, type, order, alignment)
GEMM_FIELDS(Tile, m, n, k)
GEMM_FIELDS(Cluster, m, n)
#undef GEMM_FIELDS

// The enumerations that those fields have.
constexpr std::string_view enumeration(Arch /*value*/) { return "Arch"; }
constexpr std::string_view enumeration(Type /*value*/) { return "Type"; }
constexpr std::string_view enumeration(Order /*value*/) { return "Order"; }
constexpr std::string_view enumeration(Math /*value*/) { return "Math"; }
constexpr std::string_view enumeration(Schedule /*value*/) { return "Schedule"; }
constexpr std::string_view enumeration(Groups /*value*/) { return "Groups"; }
constexpr std::string_view enumeration(BlockScales /*value*/) { return "BlockScales"; }
constexpr std::string_view enumeration(WeightType /*value*/) { return "WeightType"; }

// A field's value as C++.
template <class Field> constexpr std::string spelled(const Field& field) {
  if constexpr (std::same_as<Field, bool>) {
    return text(field ? "true" : "false");
  } else if constexpr (std::integral<Field>) {
    return text(field);
  } else if constexpr (std::is_enum_v<Field>) {
    return text("gemm::", enumeration(field), "::", field);
  } else {
    std::string out;
    for_each_field(field,
                   [&](auto /*label*/, const auto& part) { out += text(out.empty() ? "{" : ", ", spelled(part)); });
    return out + "}";
  }
}

// An initialiser, with the architecture and the fields that are not left to their defaults.
constexpr std::string initialiser(const Config& config) {
  std::string fields;
  for_each_field(config, [&]<class Field>(std::string_view label, const Field& field) {
    Field usual{};
    if constexpr (std::same_as<Field, Type>) usual = Type::automatic;
    if (field != usual) fields += text(fields.empty() ? "" : ",", "\n    .", label, " = ", spelled(field));
  });
  return text("gemm::Config{", fields, "}");
}

} // namespace gemm::detail
