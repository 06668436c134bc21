// The checks on a checkpoint's tensors, and what they decide about the packed form.
#pragma once

#include "../contract/weights/pack.hpp"
#include "addresses.hpp"

#include <vector>

namespace gemm {

constexpr std::string_view name(WeightFormat format) {
  return detail::name_in({"plain", "gptq", "gptq_v2", "awq", "compressed_tensors", "dense", "dense_with_zero_points"},
                         format);
}

namespace detail {

// Calls `check(label, view)` for each tensor that is given, until one fails.
constexpr Status for_each_tensor(const StoredWeights& stored, auto check) {
  GEMM_TRY(check("codes", stored.codes));
  if (stored.scales.given()) GEMM_TRY(check("scales", stored.scales));
  if (stored.zero_points.given()) GEMM_TRY(check("zero_points", stored.zero_points));
  if (stored.group_index.given()) GEMM_TRY(check("group_index", stored.group_index));
  return stored.global_scale.given() ? check("global_scale", stored.global_scale) : Status{};
}

// What the extents and types of a checkpoint's tensors say.
class StoredShape {
public:
  Index k = 0;
  Index n = 0;
  Index groups = 0;
  Index group_size = 0;

  constexpr explicit StoredShape(const StoredWeights& stored) : stored_(stored) {}

  constexpr Status read() {
    GEMM_TRY(check_kinds());
    GEMM_TRY(for_each_tensor(stored_, [&](std::string_view label, const AnyView& view) {
      GEMM_TRY(validate_geometry(label, view, view.type, Access::read));
      if (view.is_pointer_array() || view.is_packed())
        return unsupported(label, " cannot be a pointer array or packed weights");
      if (view.empty()) return invalid(label, " is empty");
      if (view.batches == 1 || view.batches == stored_.codes.batches) return Status{};
      return invalid(label, " has ", view.batches, " batches, but codes has ", stored_.codes.batches);
    }));
    GEMM_TRY(read_codes());
    GEMM_TRY(read_groups());
    if (!is_dense(stored_.format)) GEMM_TRY(check_scales());
    if (stored_.zero_points.given()) GEMM_TRY(check_zero_points());
    return check_vectors();
  }

  [[nodiscard]] constexpr Packing packing(bool permuted) const {
    const WeightType type = stored_.type;
    const StoredReader source = reader();
    const Type stated = (is_dense(stored_.format) ? stored_.codes : stored_.scales).type;
    const Type scale = type == WeightType::mxfp4   ? Type::u8
                       : type == WeightType::nvfp4 ? Type::e4m3
                       : stated == Type::bf16      ? Type::bf16
                                                   : Type::f16;
    // Kernels have no loop for 8-bit codes in groups of 64, so those are kept as two groups of 32.
    const Index size = source.has_one_scale() ? packed_k : group_size;
    const unsigned groups_log2 = size == 16 ? 3 : size >= packed_k ? 0 : size == 64 && type == WeightType::int4 ? 1 : 2;
    const bool zero_points = stored_.zero_points.given() || stored_.format == WeightFormat::dense_with_zero_points;
    return {.k = static_cast<unsigned>(k),
            .weight_type = static_cast<unsigned>(type),
            .scale_type = static_cast<unsigned>(scale),
            .n = static_cast<unsigned>(n),
            .groups_log2 = groups_log2,
            .zero_points = zero_points ? 1U : 0U,
            .permuted = permuted ? 1U : 0U};
  }

  [[nodiscard]] constexpr StoredReader reader() const { return {stored_, static_cast<int>(group_size), groups == 1}; }

private:
  const StoredWeights& stored_;

  [[nodiscard]] constexpr Index per_word() const { return 32 / code_bits(stored_.type); }
  [[nodiscard]] constexpr bool is_in_words() const {
    return stored_.format != WeightFormat::plain && !is_dense(stored_.format);
  }

  [[nodiscard]] constexpr Status check_kinds() const {
    const auto [type, format] = std::pair(stored_.type, stored_.format);
    if (!is_known(type) || type == WeightType::none) return invalid("the type is not one of gemm::WeightType");
    if (!is_known(format)) return invalid("the format is not one of gemm::WeightFormat");
    if (!is_integer(type) && format != WeightFormat::plain && format != WeightFormat::dense)
      return unsupported("the format ", format, " is for int4 and int8 weights, but the type is ", type);
    if (!is_integer(type) && stored_.zero_points.given()) return invalid(type, " weights have no zero_points");
    if (!is_dense(format)) return stored_.scales.given() ? Status{} : invalid("there are no scales");
    return for_each_tensor(stored_, [&](std::string_view label, const AnyView& view) {
      return &view == &stored_.codes ? Status{} : invalid("dense weights take no ", label);
    });
  }

  [[nodiscard]] static constexpr Status require_type(std::string_view label, Type type,
                                                     std::initializer_list<Type> types) {
    for (const Type each : types)
      if (each == type) return {};
    std::string choices;
    for (const Type each : types) choices += text(choices.empty() ? "" : " or ", each);
    return unsupported(label, " is ", type, ": it must be ", choices);
  }

  constexpr Status read_codes() {
    using enum Type;
    const AnyView& codes = stored_.codes;
    const WeightFormat format = stored_.format;
    GEMM_TRY(is_dense(format)                   ? require_type("codes", codes.type, {Type::f16, Type::bf16, f32})
             : is_in_words()                    ? require_type("codes", codes.type, {s32})
             : is_fp4(stored_.type)             ? require_type("codes", codes.type, {u8, Type::u4})
             : stored_.type == WeightType::int4 ? require_type("codes", codes.type, {u8, Type::u4, Type::s4})
             : stored_.type == WeightType::int8 ? require_type("codes", codes.type, {s8, u8})
                                                : require_type("codes", codes.type, {Type::e4m3}));
    const Index together = is_dense(format) ? 1 : bits(codes.type) / code_bits(stored_.type);
    const bool is_awq = format == WeightFormat::awq;
    n = is_awq ? codes.columns * together : has_groups_in_rows(format) ? codes.columns : codes.rows;
    k = is_awq ? codes.rows : (has_groups_in_rows(format) ? codes.rows : codes.columns) * together;
    if (stored_.k != 0 && (stored_.k > k || stored_.k <= k - (is_awq ? 1 : together)))
      return invalid("K is given as ", stored_.k, ", but codes is ", extents(codes), ", which holds a K of ", k);
    if (stored_.k != 0) k = stored_.k;
    if (max(k, n) <= max_packed_extent) return {};
    return invalid("N is ", n, " and K is ", k, ": the limit for packed weights is ", max_packed_extent);
  }

  constexpr Status read_groups() {
    const Index stated = stored_.group_size;
    const Index given = has_groups_in_rows(stored_.format) ? stored_.scales.rows : stored_.scales.columns;
    if (is_fp4(stored_.type)) {
      group_size = stored_.type == WeightType::mxfp4 ? 32 : 16;
      if (stated != 0 && stated != group_size)
        return invalid("group_size is ", stated, ", but ", stored_.type, " has groups of ", group_size);
    } else if (stated == 0 && !is_dense(stored_.format)) {
      group_size = 32;
      while (ceil_div(k, group_size) > given) group_size *= 2;
      const Index even = k % (given * packed_k) == 0 ? k / given : group_size;
      if (given > 1 && even != group_size && ceil_div(k, group_size) == given)
        return invalid("scales is ", extents(stored_.scales), ", which fits groups of ", even, " and of ", group_size,
                       ": give group_size");
      group_size = even;
      if (ceil_div(k, group_size) != given)
        return invalid("scales is ", extents(stored_.scales),
                       ", but no group size of 32, 64 or a multiple of 128 cuts ", "a K of ", k, " into ", given,
                       " groups");
    } else {
      group_size = stated == 0 ? packed_k : stated == -1 ? k : min(stated, k);
      if (group_size < k && group_size != 32 && group_size != 64 && (group_size <= 0 || group_size % packed_k != 0))
        return invalid("group_size is ", stated, ": it must be 32, 64, a multiple of 128, or -1 for all of K");
    }
    groups = ceil_div(k, group_size);
    return {};
  }

  [[nodiscard]] constexpr Status require_extents(std::string_view label, const AnyView& view, Index outputs) const {
    const auto [rows, columns] =
        has_groups_in_rows(stored_.format) ? std::pair(groups, outputs) : std::pair(outputs, groups);
    if (view.rows == rows && view.columns == columns) return {};
    return invalid(label, " is ", extents(view), ", but must be ", rows, " x ", columns, ": codes is ",
                   extents(stored_.codes), ", so N is ", n, " and K is ", k, ", in groups of ", group_size);
  }

  // One scale may also hold for all outputs, or for each 128 of them.
  [[nodiscard]] constexpr Status check_scales() const {
    const AnyView& scales = stored_.scales;
    GEMM_TRY(stored_.type == WeightType::mxfp4 ? require_type("scales", scales.type, {Type::u8})
             : stored_.type == WeightType::nvfp4
                 ? require_type("scales", scales.type, {Type::e4m3})
                 : require_type("scales", scales.type, {Type::f16, Type::bf16, Type::f32}));
    const bool is_shared = !has_groups_in_rows(stored_.format) && !is_fp4(stored_.type) &&
                           (scales.rows == 1 || scales.rows == ceil_div(n, 128));
    return require_extents("scales", scales, is_shared ? scales.rows : n);
  }

  [[nodiscard]] constexpr Status check_zero_points() const {
    const AnyView& zeros = stored_.zero_points;
    const Type codes = stored_.codes.type;
    GEMM_TRY(has_groups_in_rows(stored_.format)       ? require_type("zero_points", zeros.type, {Type::s32})
             : is_in_words()                          ? require_type("zero_points", zeros.type, {Type::s32, Type::s8})
             : codes == Type::s8 || codes == Type::s4 ? require_type("zero_points", zeros.type, {Type::s8})
                                                      : require_type("zero_points", zeros.type, {Type::u8}));
    return require_extents("zero_points", zeros, zeros.type == Type::s32 ? ceil_div(n, per_word()) : n);
  }

  [[nodiscard]] constexpr Status check_vectors() const {
    if (const AnyView& index = stored_.group_index; index.given()) {
      GEMM_TRY(validate_indices("group_index", index));
      if (index.size() != k) return invalid("group_index has ", index.size(), " entries, but K is ", k);
    }
    const AnyView& global = stored_.global_scale;
    if (!global.given()) return {};
    GEMM_TRY(require_type("global_scale", global.type, {Type::f32}));
    if (global.columns == 1 && (global.rows == 1 || global.rows == n)) return {};
    return invalid("global_scale is ", extents(global), ": it must be 1 x 1 or ", n, " x 1");
  }
};

// Sorts K by group. `order` is left empty if it is sorted already.
constexpr Status sort_by_group(const StoredShape& shape, const std::int32_t* group_index,
                               std::vector<std::int32_t>& order) {
  std::vector<Index> counts(static_cast<std::size_t>(shape.groups));
  order.resize(static_cast<std::size_t>(shape.k));
  bool is_sorted = true;
  for (int k = 0; k < shape.k; ++k) {
    const Index group = group_index[k];
    if (group < 0 || group >= shape.groups)
      return invalid("group_index[", k, "] is ", group, ", but there are ", shape.groups, " groups");
    const Index size = min(shape.group_size, shape.k - group * shape.group_size);
    if (counts[group] == size) return invalid("group_index puts more than ", size, " of K into group ", group);
    const Index place = group * shape.group_size + counts[group]++;
    order[place] = k;
    is_sorted = is_sorted && place == k;
  }
  if (is_sorted) order.clear();
  return {};
}

constexpr Status packed_bytes(const StoredWeights& stored, std::size_t& bytes) {
  StoredShape shape(stored);
  GEMM_TRY(shape.read());
  const Index matrix_bytes = PackedLayout(shape.packing(stored.group_index.given())).matrix_bytes;
  if (stored.codes.batches > max_span_bytes / matrix_bytes)
    return invalid("the packed weights span more than the limit of ", max_span_bytes, " bytes");
  bytes = static_cast<std::size_t>(matrix_bytes * stored.codes.batches);
  return {};
}

// All that packing needs before it reads a tensor. The pointers must be in `memory`.
constexpr Status validate_pack(const StoredWeights& stored, const std::uint8_t* to, std::size_t room, Memory memory) {
  std::size_t bytes = 0;
  GEMM_TRY(packed_bytes(stored, bytes));
  if (to == nullptr) return invalid("the memory for the packed weights is a null pointer");
  if (room < bytes) return invalid("the memory has ", room, " bytes, but the packed weights need ", bytes);
  if (std::is_constant_evaluated()) return {};
  if (std::bit_cast<std::uintptr_t>(to) % 16 != 0)
    return invalid("the memory for the packed weights is not aligned to 16 bytes");
  return for_each_tensor(stored, [&](std::string_view label, const AnyView& view) {
    GEMM_TRY(validate_location(label, view, memory));
    if (!may_overlap(View<const std::uint8_t>(to, 1, static_cast<Index>(bytes)), view)) return Status{};
    return invalid("the memory for the packed weights overlaps ", label);
  });
}

constexpr AnyView packed_view(Packing packing, const std::uint8_t* data, Index batches, Memory memory) {
  AnyView view = View<const std::uint8_t>(data, packing.k, packing.n, Order::column_major, 0)
                     .batched(batches, PackedLayout(packing).matrix_bytes);
  view.packing = packing;
  view.memory = memory;
  return view;
}

constexpr Status validate_dequantize(const AnyView& packed, const AnyMutableView& to, Memory memory) {
  if (!packed.is_packed()) return invalid("the weights are not a view that pack has made");
  GEMM_TRY(validate_geometry("the weights", packed, packed.type, Access::read));
  GEMM_TRY(validate_packed_view("the weights", packed));
  GEMM_TRY(validate_geometry("the output", to, to.type, Access::write));
  if (to.type != Type::f16 && to.type != Type::bf16 && to.type != Type::f32)
    return unsupported("the output is ", to.type, ": it must be f16, bf16 or f32");
  if (to.rows != packed.rows || to.columns != packed.columns || to.batches != packed.batches)
    return invalid("the output has ", to.batches, " of ", extents(to), ", but the weights are ", packed.batches, " of ",
                   extents(packed));
  if (to.is_pointer_array() || batches_overlap(to))
    return invalid("the output cannot be a pointer array, or have batches that overlap");
  if (std::is_constant_evaluated() || to.empty()) return {};
  GEMM_TRY(validate_location("the weights", packed, memory));
  GEMM_TRY(validate_location("the output", to, memory));
  return may_overlap(packed, to) ? invalid("the output overlaps the weights") : Status{};
}

} // namespace detail
} // namespace gemm
