// Views: a pointer, extents and a layout. They own nothing.
#pragma once

#include "type.hpp"

namespace gemm {

enum class Order { row_major = 0, column_major = 1 };

namespace detail {

constexpr Order opposite(Order order) { return order == Order::row_major ? Order::column_major : Order::row_major; }

// Where the elements live, if known. Owning matrices say so, which turns a mix-up into an error.
enum class Memory { unknown, host, device };

// Everything about a view but its pointer. A line is a row of a row-major matrix, or a column of a
// column-major one. Distances are in elements.
struct Geometry {
  Index rows = 0;
  Index columns = 0;
  Order order = Order::row_major;
  Index pitch = 0; // from one line to the next: BLAS's leading dimension
  Index batches = 1;
  Index batch_stride = 0;
  int interleave = 1;    // this many lines alternate element by element, and share one pitch
  int first_line = 0;    // of its interleaved group, after block()
  int first_element = 0; // of its byte, after block() of packed elements
  bool conjugate = false;
  Memory memory = Memory::unknown;

  [[nodiscard]] constexpr Index lines() const { return order == Order::row_major ? rows : columns; }
  [[nodiscard]] constexpr Index line_length() const { return order == Order::row_major ? columns : rows; }
  [[nodiscard]] constexpr bool empty() const { return rows <= 0 || columns <= 0 || batches <= 0; }
  [[nodiscard]] constexpr Index size() const { return rows * columns * batches; }

  // The elements that a buffer for this view holds, with padding.
  [[nodiscard]] constexpr Index capacity() const {
    if (empty()) return 0;
    const Index last_line = (first_line + lines() - 1) / interleave * pitch;
    return (batches - 1) * batch_stride + last_line + max(pitch, line_length() * interleave);
  }

  [[nodiscard]] constexpr bool contains(Index row, Index column, Index batch = 0) const {
    return row >= 0 && row < rows && column >= 0 && column < columns && batch >= 0 && batch < batches;
  }

  [[nodiscard]] constexpr Index offset(Index row, Index column, Index batch = 0) const {
    const Index line = order == Order::row_major ? row : column;
    const Index along = order == Order::row_major ? column : row;
    const Index start = first_element + batch * batch_stride;
    if (interleave == 1) return start + line * pitch + along;
    const Index shifted = first_line + line;
    return start + shifted / interleave * pitch + along * interleave + shifted % interleave;
  }
};

// Whether its batches are different matrices.
constexpr bool is_batched(const Geometry& view) { return view.batches > 1 && view.batch_stride != 0; }

// Asks for the smallest pitch.
inline constexpr Index packed_pitch = INT64_MIN;

constexpr Geometry make_geometry(Type type, Index rows, Index columns, Order order, Index pitch) {
  Geometry geometry{.rows = rows, .columns = columns, .order = order, .pitch = pitch};
  const Index length = min(geometry.line_length(), INT64_MAX - 8); // any size must survive until it is validated
  if (pitch == packed_pitch) geometry.pitch = round_up(length, max(1, 8 / bits(type)));
  return geometry;
}

// The ways to derive one view from another, for typed and type-erased views alike.
template <class Self> struct ViewOperations : Geometry {
  [[nodiscard]] constexpr Self transposed() const {
    Self view = self();
    view.rows = columns;
    view.columns = rows;
    view.order = opposite(order);
    return view;
  }

  [[nodiscard]] constexpr Self conjugated() const {
    Self view = self();
    view.conjugate = !conjugate;
    return view;
  }

  // The `height` x `width` part of every batch whose first element is (row, column).
  [[nodiscard]] constexpr Self block(Index row, Index column, Index height, Index width) const {
    Self view = self();
    view.rows = height;
    view.columns = width;
    view.first_line = static_cast<int>((first_line + (order == Order::row_major ? row : column)) % interleave);
    return view.empty() ? view : starting_at(view, offset(row, column) - view.first_line);
  }

  // `count` matrices, `stride` elements apart. A stride of 0 repeats one matrix.
  [[nodiscard]] constexpr Self batched(Index count, Index stride) const {
    Self view = self();
    view.batches = count;
    view.batch_stride = stride;
    return view;
  }

  // `count` batches, from `first` on.
  [[nodiscard]] constexpr Self batch(Index first, Index count = 1) const {
    const Self view = batched(count, batch_stride);
    return view.empty() ? view : starting_at(view, first_element + first * batch_stride);
  }

  // The same buffer with `count` lines interleaved. The pitch then spans such a group.
  [[nodiscard]] constexpr Self interleaved(int count) const {
    Self view = self();
    view.pitch = pitch / interleave * count;
    view.interleave = count;
    return view;
  }

private:
  [[nodiscard]] constexpr const Self& self() const { return static_cast<const Self&>(*this); }

  static constexpr Self starting_at(Self view, Index element) {
    const int per_byte = max(1, 8 / bits(view.type));
    view.advance(element / per_byte);
    view.first_element = static_cast<int>(element % per_byte);
    return view;
  }
};

// Stands in for a reference to an element that shares its byte.
template <class T> struct PackedReference {
  T& byte;
  int position;

  constexpr operator int() const { return byte.get(position); }
  constexpr const PackedReference& operator=(int value) const {
    byte.set(position, value);
    return *this;
  }
  constexpr const PackedReference& operator=(const PackedReference& other) const { return *this = int{other}; }
};

} // namespace detail

template <Element T> struct View : detail::ViewOperations<View<T>> {
  static constexpr Type type = type_of<T>;
  T* data = nullptr;

  constexpr View() = default;
  constexpr View(T* pointer, const detail::Geometry& geometry)
      : detail::ViewOperations<View>{geometry}, data(pointer) {}
  constexpr View(T* pointer, std::int64_t height, std::int64_t width, Order layout = Order::row_major,
                 std::int64_t leading_dimension = detail::packed_pitch)
      : View(pointer, detail::make_geometry(type, height, width, layout, leading_dimension)) {}
  template <class Mutable>
    requires std::same_as<const Mutable, T>
  constexpr View(const View<Mutable>& other) : View(other.data, other) {}

  // The stored element. Conjugation applies only when the view is multiplied.
  constexpr decltype(auto) operator()(std::int64_t row, std::int64_t column, std::int64_t in_batch = 0) const {
    const auto at = this->offset(row, column, in_batch);
    if constexpr (detail::IsPacked<T>) {
      constexpr int per_byte = 8 / T::element_bits;
      return detail::PackedReference<T>{data[at / per_byte], static_cast<int>(at % per_byte)};
    } else {
      return (data[at]);
    }
  }

private:
  friend detail::ViewOperations<View>;
  // A part of a null view stays null, so that validation still refuses it.
  constexpr void advance(std::int64_t count) { data += data == nullptr ? 0 : count; }
};

} // namespace gemm
