// Views whose element type is a run-time value. Calls take these; typed views and matrices convert to them.
#pragma once

#include "packing.hpp"
#include "view.hpp"

namespace gemm {

template <bool writable> struct BasicAnyView : detail::ViewOperations<BasicAnyView<writable>> {
  using Void = std::conditional_t<writable, void, const void>;

  Type type = Type::automatic; // until the view is given
  detail::AnyPointer pointer;
  // In a pointer array, batch i starts this many stored elements after entry i * batch_stride. Otherwise it is -1.
  std::int64_t past_pointers = -1;
  detail::Packing packing{}; // of a view that pack() has made, which can only be a product's B

  constexpr BasicAnyView() = default;

  template <class T>
    requires(!writable || !std::is_const_v<T>)
  constexpr BasicAnyView(const View<T>& view)
      : detail::ViewOperations<BasicAnyView>{view}, type(type_of<T>), pointer(static_cast<const T*>(view.data)) {}

  template <class Matrix>
    requires requires(Matrix& matrix) { static_cast<Void*>(matrix.view().data); }
  constexpr BasicAnyView(Matrix&& matrix) : BasicAnyView(matrix.view()) {}

  template <bool other_writable>
    requires(other_writable && !writable)
  constexpr BasicAnyView(const BasicAnyView<other_writable>& other)
      : detail::ViewOperations<BasicAnyView>{other}, type(other.type), pointer(other.pointer),
        past_pointers(other.past_pointers), packing(other.packing) {}

  BasicAnyView(Type element, Void* address, std::int64_t height, std::int64_t width, Order layout = Order::row_major,
               std::int64_t leading_dimension = detail::packed_pitch)
      : detail::ViewOperations<BasicAnyView>{detail::make_geometry(element, height, width, layout, leading_dimension)},
        type(detail::stored_as(element)), pointer(std::bit_cast<detail::AnyPointer>(address)) {}

  [[nodiscard]] constexpr bool given() const { return type != Type::automatic; }
  [[nodiscard]] Void* data() const { return std::bit_cast<Void*>(pointer); }
  [[nodiscard]] constexpr bool is_pointer_array() const { return past_pointers >= 0; }
  [[nodiscard]] constexpr bool is_packed() const { return static_cast<bool>(packing); }

  // `count` batches, from `first` on.
  [[nodiscard]] constexpr BasicAnyView batch(std::int64_t first, std::int64_t count = 1) const {
    if (!is_pointer_array()) return detail::ViewOperations<BasicAnyView>::batch(first, count);
    BasicAnyView view = this->batched(count, this->batch_stride);
    view.pointer = std::bit_cast<detail::AnyPointer>(std::bit_cast<Void* const*>(pointer) + first * this->batch_stride);
    return view;
  }

  // The typed view. T must be the element type, and this cannot be a pointer array.
  template <Element T> [[nodiscard]] constexpr auto as() const {
    if constexpr (writable) return View<T>(const_cast<T*>(pointer.as<T>()), *this);
    else return View<const T>(pointer.as<T>(), *this);
  }

private:
  friend detail::ViewOperations<BasicAnyView>;
  constexpr void advance(std::int64_t count) {
    if (is_pointer_array()) past_pointers += count;
    if (count == 0 || is_pointer_array()) return;
    detail::visit(detail::Elements{}, type, [&]<class T>(T) {
      if (pointer.as<T>() != nullptr) pointer = detail::AnyPointer(pointer.as<T>() + count);
    });
  }
};

using AnyView = BasicAnyView<false>;
using AnyMutableView = BasicAnyView<true>;

// A batch whose matrix i starts at pointers[i]. The array lies in the same memory as the matrices.
template <class Void>
  requires std::is_void_v<Void>
auto pointer_array(Type type, Void* const* pointers, std::int64_t count, std::int64_t rows, std::int64_t columns,
                   Order order = Order::row_major, std::int64_t pitch = detail::packed_pitch) {
  Void* array = static_cast<Void*>(const_cast<Void**>(pointers));
  BasicAnyView<!std::is_const_v<Void>> view(type, array, rows, columns, order, pitch);
  view.past_pointers = 0;
  return view.batched(count, 1);
}

template <Element T>
auto pointer_array(T* const* pointers, std::int64_t count, std::int64_t rows, std::int64_t columns,
                   Order order = Order::row_major, std::int64_t pitch = detail::packed_pitch) {
  using Void = BasicAnyView<!std::is_const_v<T>>::Void;
  return pointer_array(type_of<T>, reinterpret_cast<Void* const*>(pointers), count, rows, columns, order, pitch);
}

} // namespace gemm
