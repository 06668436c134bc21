module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <format>
#include <limits>
#include <vector>
module harness;

namespace harness {
namespace {

template <class... Types> void visit_among(const AnyMutableView& view, auto visitor) {
  static_cast<void>(((view.type == type_of<Types> && (visitor(view.as<Types>()), true)) || ...));
}
void visit_output(const AnyMutableView& view, auto visitor) {
  visit_among<f16, bf16, float, double, c32, c64, e4m3, e5m2, std::int8_t, std::int32_t>(view, visitor);
}
void visit(const AnyMutableView& view, auto visitor) {
  visit_output(view, visitor);
  visit_among<std::uint8_t, s4, u4, b1>(view, visitor);
}

template <class T> auto narrow(c64 value) {
  if constexpr (bits(type_of<T>) < 8) return static_cast<int>(value.real);
  else if constexpr (is_complex(type_of<T>)) return T(value);
  else return static_cast<T>(value.real);
}

template <class T> c64 widen(T element) {
  if constexpr (is_complex(type_of<T>)) return c64(element);
  // Infinity is the number after the largest, so that a tolerance reaches across the border.
  else if constexpr (type_of<T> == Type::f16) return std::clamp<float>(element, -65536, 65536);
  else return static_cast<double>(element);
}

template <class T> bool is_poison(T element) {
  return std::ranges::count(std::bit_cast<std::array<std::byte, sizeof(T)>>(element), poison) == sizeof(T);
}

// Calls `action(row, column, batch)` for each element, in the order of memory.
void for_each_element(const AnyMutableView& view, auto action) {
  if (view.empty()) return;
  const auto [batches, lines, length] =
      std::array{view.batch_stride == 0 ? 1 : view.batches, view.lines(), view.line_length()};
  const bool by_rows = view.order == Order::row_major;
  for (Index batch = 0; batch < batches; ++batch)
    for (Index line = 0; line < lines; ++line)
      for (Index along = 0; along < length; ++along) action(by_rows ? line : along, by_rows ? along : line, batch);
}

// No floating-point value is zero or tiny, so every product counts and none underflows.
double draw(Type type, Spread spread, std::uint64_t random, bool odd) {
  const double fraction = static_cast<double>(random >> 11) * 0x1p-53;
  const double sign = odd && !is_unsigned(type) ? -1 : 1;
  if (type == Type::b1) return odd ? 1 : 0;
  if (spread.small_integers) return sign * (1 + std::floor(fraction * spread.largest));
  if (is_unsigned(type)) return std::floor(fraction * (spread.largest + 1));
  if (is_integer(type)) return std::floor(fraction * 2 * spread.largest) - spread.largest;
  return sign * (1 + 7 * fraction) / 8;
}

std::size_t image_bytes(const Layout& layout, Index rows, Index columns, Index batches, std::size_t guard_bytes) {
  const AnyMutableView view = place(layout, rows, columns, batches);
  Index elements = view.empty() ? 1 : view.offset(rows - 1, columns - 1, view.batches - 1) - view.first_element + 1;
  if (guard_bytes != 0 && rows > 1 && columns > 1) elements += view.pitch; // where one line too many would land
  // memcheck takes cp.async to read a whole aligned chunk, even when it is told to stop at the operand's end.
  if (guard_bytes == 0 && layout.alignment != 1)
    elements += -elements & ((layout.alignment == 0 ? 128 / bits(layout.type) : layout.alignment) - 1);
  const Index bytes = ((layout.offset + elements) * bits(layout.type) + 7) / 8;
  return static_cast<std::size_t>(bytes + (layout.read_in_chunks ? -bytes & 15 : 0)) + 2 * guard_bytes;
}

// The least and the greatest of some coordinates.
struct Range {
  Index least = std::numeric_limits<Index>::max();
  Index greatest = std::numeric_limits<Index>::min();

  void include(Index value) {
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  [[nodiscard]] std::string text() const { return std::format("{}..{}", least, greatest); }
};

struct WrongElements {
  Index count = 0;
  Range rows{};
  Range columns{};
  Range batches{};
  std::string first{};

  void add(Index row, Index column, Index batch, c64 got, c64 expected, double allowed) {
    const auto text = [](c64 value) {
      return value.imag == 0 ? std::format("{:.9}", value.real) : std::format("{:.9}{:+.9}i", value.real, value.imag);
    };
    if (count++ == 0)
      first =
          std::format("({},{},{}) got {} want {} within {:.2}", row, column, batch, text(got), text(expected), allowed);
    rows.include(row);
    columns.include(column);
    batches.include(batch);
  }
  [[nodiscard]] std::string text() const {
    if (count == 0) return "";
    return std::format("{} WRONG in rows {} columns {} batches {}, first {}", count, rows.text(), columns.text(),
                       batches.text(), first);
  }
};

} // namespace

AnyMutableView place(const Layout& layout, Index rows, Index columns, Index batches, std::byte* origin) {
  const int size = bits(layout.type);
  const Index alignment = layout.alignment == 0 ? 128 / size : layout.alignment;
  const auto address = std::bit_cast<std::uintptr_t>(origin) + static_cast<std::uintptr_t>(layout.offset * size / 8);
  AnyMutableView view(layout.type, std::bit_cast<void*>(address), rows, columns, layout.order);
  view.first_element = static_cast<int>(layout.offset * size % 8 / size);
  view.conjugate = layout.conjugate;
  const Index units = (view.line_length() + layout.padding + alignment - 1) / alignment;
  view.pitch = (layout.odd_pitch ? units | 1 : units) * alignment;
  const Index gap = layout.batch_gap * alignment;
  const Index batch_stride = view.lines() * std::max(view.pitch, layout.pitch.value_or(0)) + gap;
  view.pitch = layout.pitch.value_or(view.pitch);
  switch (layout.batches) {
  case Batches::consecutive: return view.batched(batches, batch_stride);
  case Batches::side_by_side:
    view = view.batched(batches, view.pitch + gap);
    view.pitch = view.batch_stride * std::max<Index>(batches, 1);
    return view;
  case Batches::repeated: return view.batched(batches, 0);
  case Batches::single: break;
  }
  return view;
}

AnyMutableView behind(const void* pointers, const AnyMutableView& view) {
  AnyMutableView array = pointer_array(static_cast<float* const*>(pointers), view.batches, view.rows, view.columns,
                                       view.order, view.pitch);
  array.type = view.type;
  array.conjugate = view.conjugate;
  return array;
}

Spread spread(Type type, Values values, int largest_small_integer) {
  if (type == Type::b1) return {};
  if (values == Values::integers) return {static_cast<double>(largest_small_integer), true};
  if (!is_integer(type)) return {};
  if (type == Type::s32) return {0x1p20};
  return {is_unsigned(type) ? std::ldexp(1, bits(type)) - 1 : std::ldexp(1, bits(type) - 1)};
}

void fill(const AnyMutableView& view, Spread spread, std::uint64_t seed) {
  visit(view, [&]<class T>(const View<T> typed) {
    // Rounding every element would cost more than the test. Opposite pairs make the mean exactly zero.
    std::array<decltype(narrow<T>(0)), 256> palette{};
    for (std::size_t i = 0; i < palette.size(); ++i) {
      const std::uint64_t random = scramble(seed + i / 2);
      palette[i] = narrow<T>({draw(view.type, spread, random, i % 2 != 0),
                              draw(view.type, spread, scramble(random), (i + i / 2) % 2 != 0)});
    }
    for_each_element(view, [&](Index row, Index column, Index batch) {
      const auto position = static_cast<std::uint64_t>(batch << 46 ^ row << 23 ^ column);
      typed(row, column, batch) = palette[scramble(seed + position) >> 56];
    });
  });
}

void fill(const AnyMutableView& view, const Formula& formula) {
  visit(view, [&]<class T>(const View<T> typed) {
    for_each_element(view, [&](Index row, Index column, Index batch) {
      typed(row, column, batch) = narrow<T>(formula(row, column, batch));
    });
  });
}

void set(const AnyMutableView& view, Index row, Index column, c64 value) {
  visit(view, [&]<class T>(const View<T> typed) { typed(row, column) = narrow<T>(value); });
}

c64 get(const AnyMutableView& view, Index row, Index column, Index batch) {
  c64 value = 0;
  visit_output(view, [&]<class T>(const View<T> typed) { value = widen(typed(row, column, batch)); });
  return value;
}

double rounded(Type type, double value) {
  if (type == Type::s8) return std::clamp(std::nearbyint(value), -128.0, 127.0);
  c64 storage = 0;
  const AnyMutableView cell(type, &storage, 1, 1);
  set(cell, 0, 0, value);
  return get(cell, 0, 0, 0).real;
}

Scalar scalar_at(const AnyMutableView& view) {
  Scalar scalar = 0;
  visit_output(view, [&]<class T>(const View<T> typed) { scalar = static_cast<const T*>(typed.data); });
  return scalar;
}

Tensor::Tensor(const Layout& layout, Index rows, Index columns, Index batches, bool tight, std::byte junk)
    : layout_(layout), rows_(rows), columns_(columns), batches_(batches), guard_bytes_(tight ? 0 : 2048),
      image_(image_bytes(layout, rows, columns, batches, guard_bytes_), junk), buffer_(image_.size(), tight) {}

void Tensor::upload() const {
  must(cudaMemcpyAsync(buffer_.data(), image_.data(), image_.size(), cudaMemcpyHostToDevice, stream()));
}

Bytes Tensor::download() const {
  Bytes copy(image_.size());
  must(cudaMemcpyAsync(copy.data(), buffer_.data(), copy.size(), cudaMemcpyDeviceToHost, stream()));
  must(cudaStreamSynchronize(stream()));
  return copy;
}

std::string wrong_elements(const AnyMutableView& got, const AnyMutableView& expected, const Tolerance& tolerance) {
  WrongElements wrong;
  visit_output(got, [&]<class T>(const View<T> results) {
    const View<T> wanted = expected.as<T>();
    for_each_element(results, [&](Index row, Index column, Index batch) {
      const c64 result = widen(results(row, column, batch));
      const c64 want = widen(wanted(row, column, batch));
      if (std::isnan(want.real) && std::isnan(result.real) &&
          is_poison(wanted(row, column, batch)) == is_poison(results(row, column, batch)))
        return;
      const double allowed =
          tolerance.each ? tolerance.each(row, column, batch)
                         : tolerance.absolute + tolerance.relative * (std::abs(want.real) + std::abs(want.imag));
      if (!(std::abs(result.real - want.real) <= allowed && std::abs(result.imag - want.imag) <= allowed))
        wrong.add(row, column, batch, result, want, allowed);
    });
  });
  return wrong.text();
}

std::string Tensor::difference(Bytes got, Bytes& expected, const Tolerance& tolerance) const {
  if (same(got, expected)) return "";
  const std::string wrong = wrong_elements(in(got), in(expected), tolerance);
  const std::string strays = stray_writes(std::move(got));
  return wrong + (!wrong.empty() && !strays.empty() ? "; " : "") + strays;
}

std::string Tensor::stray_writes(Bytes got) const {
  const AnyMutableView view = in(got);
  const Index size = bits(view.type) / 8;
  const Index start = static_cast<std::byte*>(view.data()) - got.data();
  for (Index batch = 0; !view.empty() && batch < view.batches; ++batch)
    for (Index line = 0; line < view.lines(); ++line) {
      const Index at = start + (batch * view.batch_stride + line * view.pitch) * size;
      std::copy_n(image_.begin() + at, view.line_length() * size, got.begin() + at);
    }
  if (same(got, image_)) return "";
  Index count = 0;
  Range offsets;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == image_[i]) continue;
    ++count;
    offsets.include(static_cast<Index>(i) - start);
  }
  return std::format("{} STRAY bytes at offsets {}, with a pitch of {} bytes", count, offsets.text(),
                     view.pitch * size);
}

bool same(const Bytes& first, const Bytes& second) {
  return first.size() == second.size() && std::memcmp(first.data(), second.data(), first.size()) == 0;
}

} // namespace harness
