// Where pack() puts things. The layout is private: it may change with any version, and never reaches a file.
//
// A matrix is cut into k-tiles of 128, and each of those into strips of 16 columns, so that a stage's weights are one
// contiguous copy. A strip holds its codes, then its scales, then its zero points. After the last strip come an f32
// factor for each column, and then, for act-order, the k of A that each packed k belongs to. A weight is
// scale * (code - zero point) * factor, and kernels apply the factor to the sums.
#pragma once

#include "../../api/packing.hpp"

namespace gemm::detail {

inline constexpr int packed_k = 128;
inline constexpr int strip_columns = 16;
inline constexpr int packed_row_bytes = 64; // of a column's codes, which 8-bit ones have two of
inline constexpr int plane_bytes = strip_columns * packed_row_bytes;

// Moved into a bf16 as they are, the bits of an e2m1 code are worth 2^-126 of its value. So that one multiplication
// can restore that and apply the scale, fp4 scales are kept below 2, and the factor makes up for it.
inline constexpr int mxfp4_unit_scale = 253; // the byte of a column's largest scale, which stands for 1
inline constexpr float nvfp4_scale_unit = 0x1p-8F;

// Where the bits of a 4-bit code lie in a half of its word: its three low ones together, and its high one.
struct CodeBits {
  int low;
  int high;
};

// `pair` is from 0 to 3. For fp4, most codes reach their place in a bf16 with one shift.
constexpr CodeBits bits_of_pair(WeightType type, int pair) {
  if (!is_fp4(type)) return {4 * pair, 4 * pair + 3};
  return pair == 0 ? CodeBits{6, 15} : pair == 1 ? CodeBits{3, 12} : pair == 2 ? CodeBits{0, 14} : CodeBits{9, 13};
}

constexpr float e2m1_value(unsigned code) {
  return std::bit_cast<float>((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
}

// 2^(byte - 127), or NaN for 255.
constexpr float e8m0_value(unsigned byte) {
  return std::bit_cast<float>(byte == 255 ? 0x7fc00000 : byte == 0 ? 1U << 22 : byte << 23);
}

// Where a code lies among its column's: in which word, and as which half of which of that word's pairs. Lane q of a
// row of wgmma's A needs k = 2q and 2q + 1 of every 8, and finds 16 bytes of them together.
struct CodePlace {
  int byte;
  int pair;
  int half;

  constexpr CodePlace(int bits, int k)
      : byte(k % 8 / 2 * 16 + (bits == 4 ? k / 32 * 4 : k / 64 * plane_bytes + k / 16 % 4 * 4)),
        pair(k / 8 % (bits == 4 ? 4 : 2)), half(k % 2) {}

  [[nodiscard]] constexpr unsigned extract(WeightType type, std::uint32_t word) const {
    if (code_bits(type) == 8) return word >> (16 * pair + 8 * half) & 255;
    const CodeBits at = bits_of_pair(type, pair);
    return (word >> (16 * half + at.low) & 7) | (word >> (16 * half + at.high) & 1) << 3;
  }

  [[nodiscard]] constexpr std::uint32_t insert(WeightType type, unsigned code) const {
    if (code_bits(type) == 8) return code << (16 * pair + 8 * half);
    const CodeBits at = bits_of_pair(type, pair);
    return ((code & 7) << at.low | code >> 3 << at.high) << 16 * half;
  }
};

struct PackedLayout {
  WeightType type;
  Type scale_type;
  int k;
  int n;
  int groups_log2;
  int scale_bytes;
  bool zero_points;
  int k_tiles;
  int strips;
  int scales_offset; // in a strip
  int zeros_offset;
  int strip_bytes;
  Index factors_offset; // in a matrix
  Index order_offset;
  Index matrix_bytes;

  constexpr explicit PackedLayout(Packing packing)
      : type(packing.type()), scale_type(static_cast<Type>(packing.scale_type)), k(static_cast<int>(packing.k)),
        n(static_cast<int>(packing.n)), groups_log2(static_cast<int>(packing.groups_log2)),
        scale_bytes(bytes(scale_type)), zero_points(packing.zero_points != 0), k_tiles(ceil_div(k, packed_k)),
        strips(ceil_div(n, strip_columns)), scales_offset(plane_bytes * code_bits(type) / 4),
        zeros_offset(scales_offset + (strip_columns * scale_bytes << groups_log2)),
        strip_bytes(zeros_offset + (zero_points ? strip_columns << groups_log2 : 0)),
        factors_offset(Index{k_tiles} * strips * strip_bytes),
        order_offset(factors_offset + Index{4} * strips * strip_columns),
        matrix_bytes(round_up(order_offset + (packing.permuted != 0 ? Index{4} * k : 0), 256)) {}

  [[nodiscard]] constexpr int group_size() const { return packed_k >> groups_log2; }
  [[nodiscard]] constexpr unsigned default_zero() const { return is_integer(type) ? 1U << (code_bits(type) - 1) : 0; }
  [[nodiscard]] constexpr Index k_tile_bytes() const { return Index{strips} * strip_bytes; }

  // These three count from the start of a k-tile, or of any strip. Columns that are one or two apart lie in different
  // banks of shared memory, since neighbouring lanes read such columns.
  [[nodiscard]] constexpr Index codes_of(int column) const {
    return strip_of(column) + (column % strip_columns ^ (column >> 1 & 1)) * packed_row_bytes;
  }
  [[nodiscard]] constexpr Index scale_of(int column, int group) const {
    return strip_of(column) + scales_offset + ((column % strip_columns << groups_log2) + group) * scale_bytes;
  }
  [[nodiscard]] constexpr Index zero_of(int column, int group) const {
    return strip_of(column) + zeros_offset + (column % strip_columns << groups_log2) + group;
  }

private:
  [[nodiscard]] constexpr Index strip_of(int column) const { return Index{column / strip_columns} * strip_bytes; }
};

// Constant evaluation cannot cast a pointer, so it goes byte by byte.
template <class T> constexpr T read_packed(const std::uint8_t* from) {
  if (!std::is_constant_evaluated()) return *reinterpret_cast<const T*>(from);
  struct {
    std::uint8_t bytes[sizeof(T)];
  } all{};
  for (unsigned i = 0; i < sizeof(T); ++i) all.bytes[i] = from[i];
  return std::bit_cast<T>(all);
}

template <class T> constexpr void write_packed(std::uint8_t* to, T value) {
  struct Bytes {
    std::uint8_t bytes[sizeof(T)];
  };
  if (!std::is_constant_evaluated()) *reinterpret_cast<T*>(to) = value;
  else
    for (unsigned i = 0; i < sizeof(T); ++i) to[i] = std::bit_cast<Bytes>(value).bytes[i];
}

constexpr float code_value(WeightType type, unsigned code, unsigned zero) {
  if (is_fp4(type)) return e2m1_value(code);
  if (type == WeightType::e4m3) return e4m3::from_bits(static_cast<std::uint8_t>(code));
  return std::bit_cast<float>(0x4b000000 | code) - std::bit_cast<float>(0x4b000000 | zero); // 2^23 + each
}

// One packed matrix. Its k is the packed one.
struct PackedMatrix {
  const PackedLayout& layout;
  const std::uint8_t* data;

  [[nodiscard]] constexpr const std::uint8_t* k_tile(int k) const {
    return data + k / packed_k * layout.k_tile_bytes();
  }
  [[nodiscard]] constexpr int group(int k) const { return k % packed_k >> (7 - layout.groups_log2); }

  [[nodiscard]] constexpr float scale(int k, int column) const {
    const std::uint8_t* from = k_tile(k) + layout.scale_of(column, group(k));
    switch (layout.scale_type) {
    case Type::f16: return read_packed<f16>(from);
    case Type::bf16: return read_packed<bf16>(from);
    case Type::e4m3: return read_packed<e4m3>(from) * nvfp4_scale_unit;
    default: return e8m0_value(*from) * e8m0_value(254 - mxfp4_unit_scale);
    }
  }

  [[nodiscard]] constexpr unsigned zero(int k, int column) const {
    return layout.zero_points ? k_tile(k)[layout.zero_of(column, group(k))] : layout.default_zero();
  }

  [[nodiscard]] constexpr float factor(int column) const {
    return read_packed<float>(data + layout.factors_offset + Index{4} * column);
  }

  [[nodiscard]] constexpr int k_of_a(int k) const {
    return read_packed<std::int32_t>(data + layout.order_offset + Index{4} * k);
  }

  // Without its column's factor.
  [[nodiscard]] constexpr float weight(int k, int column) const {
    const CodePlace place(code_bits(layout.type), k % packed_k);
    const auto word = read_packed<std::uint32_t>(k_tile(k) + layout.codes_of(column) + place.byte);
    return scale(k, column) * code_value(layout.type, place.extract(layout.type, word), zero(k, column));
  }
};

} // namespace gemm::detail
