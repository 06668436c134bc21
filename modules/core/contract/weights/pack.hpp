// From a checkpoint's tensors to the packed layout, and back to plain weights. The kernels and the host run this same
// code.
#pragma once

#include "../../api/stored_weights.hpp"
#include "layout.hpp"

namespace gemm::detail {

using StoredNumbers = TypeList<f16, bf16, float, e4m3, std::int8_t, std::uint8_t>;

constexpr bool is_dense(WeightFormat format) {
  return format == WeightFormat::dense || format == WeightFormat::dense_with_zero_points;
}

// Whether the scales and zero points are G x N.
constexpr bool has_groups_in_rows(WeightFormat format) {
  return format == WeightFormat::gptq || format == WeightFormat::gptq_v2 || format == WeightFormat::awq;
}

// Reads a checkpoint's tensors, whose extents have been checked.
struct StoredReader {
  StoredWeights stored;
  int group_size = 1; // K, if there is one group
  bool has_one_group = false;
  int batch = 0;

  [[nodiscard]] constexpr bool has_one_scale() const { return has_one_group && !is_fp4(stored.type); }

  [[nodiscard]] constexpr Index offset(const AnyView& view, int row, int column) const {
    return view.offset(row, column, view.batches > 1 ? batch : 0);
  }

  [[nodiscard]] constexpr float number(const AnyView& view, int row, int column) const {
    float value = 0;
    visit(StoredNumbers{}, view.type,
          [&]<class T>(T) { value = static_cast<float>(view.pointer.as<T>()[offset(view, row, column)]); });
    return value;
  }

  // Integer codes and zero points are given unsigned.
  [[nodiscard]] constexpr unsigned code(int column, int k) const {
    const AnyView& codes = stored.codes;
    if (stored.format == WeightFormat::compressed_tensors) return in_word(codes, column, k / per_word(), k);
    if (stored.format == WeightFormat::awq) return in_word(codes, k, column / per_word(), column);
    if (stored.format != WeightFormat::plain) return in_word(codes, k / per_word(), column, k);
    if (codes.type == Type::u8 && per_word() == 8)
      return codes.pointer.as<std::uint8_t>()[offset(codes, column, k / 2)] >> k % 2 * 4 & 15;
    return element(codes, column, k);
  }

  [[nodiscard]] constexpr unsigned zero(int column, int group) const {
    const AnyView& zeros = stored.zero_points;
    if (zeros.type != Type::s32) return element(zeros, column, group);
    if (!has_groups_in_rows(stored.format)) return in_word(zeros, column / per_word(), group, column);
    return (in_word(zeros, group, column / per_word(), column) + (stored.format == WeightFormat::gptq ? 1 : 0)) &
           mask();
  }

  // An e8m0 scale gives its byte.
  [[nodiscard]] constexpr float scale(int column, int group, int n) const {
    const AnyView& scales = stored.scales;
    if (has_groups_in_rows(stored.format)) return number(scales, group, column);
    return number(scales, scales.rows == n ? column : scales.rows == 1 ? 0 : column / 128, group);
  }

  [[nodiscard]] constexpr float global_scale(int column) const {
    const AnyView& global = stored.global_scale;
    if (!global.given()) return 1;
    const float value = number(global, global.rows > 1 ? column : 0, 0);
    return stored.global_scale_divides ? 1 / value : value;
  }

private:
  [[nodiscard]] constexpr int per_word() const { return 32 / code_bits(stored.type); }
  [[nodiscard]] constexpr unsigned mask() const { return (1U << code_bits(stored.type)) - 1; }

  // AWQ puts a word's even codes before its odd ones.
  [[nodiscard]] constexpr unsigned in_word(const AnyView& view, int row, int column, int index) const {
    index %= per_word();
    if (stored.format == WeightFormat::awq) index = index / 2 + index % 2 * per_word() / 2;
    const auto word = static_cast<unsigned>(view.pointer.as<std::int32_t>()[offset(view, row, column)]);
    return word >> index * code_bits(stored.type) & mask();
  }

  [[nodiscard]] constexpr unsigned element(const AnyView& view, int row, int column) const {
    const Index at = offset(view, row, column);
    const int middle = 1 << (code_bits(stored.type) - 1);
    if (view.type == Type::e4m3) return view.pointer.as<e4m3>()[at].bits;
    if (view.type == Type::u8) return view.pointer.as<std::uint8_t>()[at] & mask();
    if (view.type == Type::u4) return view.pointer.as<u4>()[at / 2].get(static_cast<int>(at % 2));
    if (view.type == Type::s4) return view.pointer.as<s4>()[at / 2].get(static_cast<int>(at % 2)) + middle;
    return (view.pointer.as<std::int8_t>()[at] + middle) & mask();
  }
};

// Rounding dense weights to the nearest code.
struct Rounding {
  WeightType type;

  // The largest magnitude of a code that has no zero point.
  [[nodiscard]] constexpr float largest() const {
    return is_fp4(type) ? 6 : type == WeightType::int4 ? 7 : type == WeightType::int8 ? 127 : 448;
  }
  [[nodiscard]] constexpr float steps() const { return static_cast<float>((1 << code_bits(type)) - 1); }

  // Ties go to the even code.
  [[nodiscard]] constexpr unsigned code(float value, unsigned zero) const {
    if (type == WeightType::e4m3) return e4m3(value).bits;
    if (is_integer(type)) {
      const auto offset = static_cast<float>(zero);
      const float inside = value > -offset ? min(value, steps() - offset) : -offset;
      return std::bit_cast<unsigned>(inside + 0x1.8p23F) - std::bit_cast<unsigned>(0x1.8p23F) + zero;
    }
    const float magnitude = max(value, -value);
    unsigned nearest = 0;
    for (unsigned next = 1; next < 8; ++next) {
      const float middle = (e2m1_value(next - 1) + e2m1_value(next)) / 2;
      if (magnitude > middle || (magnitude == middle && next % 2 == 0)) nearest = next;
    }
    return nearest | (value < 0 ? 8 : 0);
  }
};

// Packs one matrix of a batch in two steps. Each call of a step is independent of the others.
class Packer {
public:
  constexpr Packer(const StoredReader& reader, Packing packing, std::uint8_t* memory)
      : reader_(reader), layout_(packing), permuted_(packing.permuted != 0), data_(memory) {}

  [[nodiscard]] constexpr const PackedLayout& layout() const { return layout_; }

  [[nodiscard]] constexpr Packer of_batch(int batch) const {
    Packer packer = *this;
    packer.reader_.batch = batch;
    packer.data_ += batch * layout_.matrix_bytes;
    return packer;
  }

  // First, a column's factor, scales and zero points. The columns that fill the last strip repeat the last one.
  constexpr void pack_scales(int column) const {
    const int source = min(column, layout_.n - 1);
    const int last_group = (layout_.k - 1) / reader_.group_size;
    const float unit = scale_unit(source, last_group);
    write_packed(data_ + layout_.factors_offset + Index{4} * column,
                 reader_.global_scale(source) * unit / (layout_.type == WeightType::nvfp4 ? nvfp4_scale_unit : 1));

    Group current;
    for (int k = 0, index = -1; k < layout_.k_tiles * packed_k; k += layout_.group_size()) {
      if (const int wanted = min(k / reader_.group_size, last_group); wanted != index)
        current = group(source, index = wanted);
      std::uint8_t* k_tile = data_ + k / packed_k * layout_.k_tile_bytes();
      write_scale(k_tile + layout_.scale_of(column, matrix().group(k)), reader_.has_one_scale() ? 1 : current.scale,
                  reader_.has_one_scale() ? 1 : unit);
      if (layout_.zero_points)
        k_tile[layout_.zero_of(column, matrix().group(k))] = static_cast<std::uint8_t>(current.zero);
    }
  }

  // Then the codes of a column's k-tile that one of four lanes reads. Those past K stand for 0.
  constexpr void pack_codes(int column, int k_tile, int quarter) const {
    const int bits = code_bits(layout_.type);
    std::uint8_t* codes = data_ + k_tile * layout_.k_tile_bytes() + layout_.codes_of(column);
    for (int first = 2 * quarter; first < packed_k; first += 128 / bits) {
      std::uint32_t word = 0;
      for (int i = 0; i < 32 / bits; ++i) {
        const int k = first + i / 2 * 8 + i % 2;
        word |= CodePlace(bits, k).insert(layout_.type, code(column, k_tile * packed_k + k));
      }
      write_packed(codes + CodePlace(bits, first).byte, word);
    }
  }

private:
  StoredReader reader_;
  PackedLayout layout_;
  bool permuted_;
  std::uint8_t* data_;

  struct Group {
    float scale = 1;
    unsigned zero = 0;
  };

  static constexpr bool is_finite(float value) { return (std::bit_cast<unsigned>(value) >> 23 & 255) != 255; }

  [[nodiscard]] constexpr PackedMatrix matrix() const { return {layout_, data_}; }

  [[nodiscard]] constexpr Group group(int column, int index) const {
    if (is_dense(reader_.stored.format)) return measure(column, index);
    const float scale = reader_.scale(column, index, layout_.n);
    return {layout_.type == WeightType::mxfp4 ? e8m0_value(static_cast<unsigned>(scale)) : scale,
            layout_.zero_points ? reader_.zero(column, index) : 0};
  }

  // What moves from a column's scales into its factor: the whole of an only scale, and otherwise what brings the
  // largest near 1, so that the weights are in range for an f16.
  [[nodiscard]] constexpr float scale_unit(int column, int last_group) const {
    if (reader_.has_one_scale()) return group(column, 0).scale;
    if (layout_.type == WeightType::nvfp4 && !is_dense(reader_.stored.format)) return 1;
    float largest = 0;
    for (int index = 0; index <= last_group; ++index) {
      const float scale = group(column, index).scale;
      if (is_finite(scale)) largest = max(largest, max(scale, -scale));
    }
    if (largest == 0) return 1;
    if (layout_.type == WeightType::nvfp4) return largest / 448;
    return e8m0_value(std::bit_cast<unsigned>(largest) >> 23);
  }

  // The scale that lets the codes reach every weight of a group. It is NaN if one of them is not finite.
  [[nodiscard]] constexpr Group measure(int column, int index) const {
    const Rounding rounding{layout_.type};
    float low = 0;
    float high = 0;
    for (int k = index * reader_.group_size; k < min((index + 1) * reader_.group_size, layout_.k); ++k) {
      const float weight = reader_.number(reader_.stored.codes, column, k);
      if (!is_finite(weight)) return {e8m0_value(255)};
      low = min(low, weight);
      high = max(high, weight);
    }
    if (layout_.zero_points) {
      const float scale = high / rounding.steps() - low / rounding.steps();
      return {scale, scale > 0 ? rounding.code(-low / scale, 0) : 0};
    }
    const float scale = max(high, -low) / rounding.largest();
    if (layout_.type != WeightType::mxfp4) return {scale};
    return {e8m0_value((std::bit_cast<unsigned>(scale) + 0x7fffff) >> 23)}; // the next power of two
  }

  constexpr void write_scale(std::uint8_t* to, float scale, float unit) const {
    const auto exponent = [](float value) { return static_cast<int>(std::bit_cast<unsigned>(value) >> 23 & 255); };
    if (layout_.type == WeightType::mxfp4)
      *to = static_cast<std::uint8_t>(
          exponent(scale) == 255 ? 255 : max(exponent(scale) - exponent(unit) + mxfp4_unit_scale, 0));
    else visit(TypeList<f16, bf16, e4m3>{}, layout_.scale_type, [&]<class T>(T) { write_packed(to, T(scale / unit)); });
  }

  [[nodiscard]] constexpr unsigned code(int column, int k) const {
    const PackedMatrix packed = matrix();
    if (k >= layout_.k || column >= layout_.n) return packed.zero(k, column);
    if (!is_dense(reader_.stored.format)) return reader_.code(column, permuted_ ? packed.k_of_a(k) : k);
    const float scale = packed.scale(k, column) * packed.factor(column);
    const float weight = reader_.number(reader_.stored.codes, column, k);
    return Rounding{layout_.type}.code(scale > 0 ? weight / scale : 0, packed.zero(k, column));
  }
};

// Writes packed weights to a plain K x N view of f16, bf16 or f32.
struct Dequantizer {
  PackedLayout layout;
  bool permuted;
  AnyView packed;
  AnyMutableView to;

  constexpr Dequantizer(const AnyView& from, const AnyMutableView& plain)
      : layout(from.packing), permuted(from.packing.permuted != 0), packed(from), to(plain) {}

  constexpr void write(int k, int column, int batch) const {
    const PackedMatrix matrix{layout, packed.pointer.as<std::uint8_t>() + batch * packed.batch_stride};
    visit(TypeList<f16, bf16, float>{}, to.type, [&]<class T>(T) {
      const_cast<T*>(to.pointer.as<T>())[to.offset(permuted ? matrix.k_of_a(k) : k, column, batch)] =
          T(matrix.weight(k, column) * matrix.factor(column));
    });
  }
};

} // namespace gemm::detail
