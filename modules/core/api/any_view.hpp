// Views whose element type is a run-time value. Calls take these; typed views and matrices convert to them.
#pragma once

#include "view.hpp"

namespace gemm {

template <bool writable> struct BasicAnyView : detail::ViewOperations<BasicAnyView<writable>> {
  using Void = std::conditional_t<writable, void, const void>;

  Type type = Type::automatic; // until the view is given
  detail::AnyPointer pointer;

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
      : detail::ViewOperations<BasicAnyView>{other}, type(other.type), pointer(other.pointer) {}

  BasicAnyView(Type element, Void* address, std::int64_t height, std::int64_t width, Order layout = Order::row_major,
               std::int64_t leading_dimension = detail::packed_pitch)
      : detail::ViewOperations<BasicAnyView>{detail::make_geometry(element, height, width, layout, leading_dimension)},
        type(detail::stored_as(element)), pointer(std::bit_cast<detail::AnyPointer>(address)) {}

  [[nodiscard]] constexpr bool given() const { return type != Type::automatic; }
  [[nodiscard]] Void* data() const { return std::bit_cast<Void*>(pointer); }

  // The typed view. T must be the element type.
  template <Element T> [[nodiscard]] constexpr auto as() const {
    if constexpr (writable) return View<T>(const_cast<T*>(pointer.as<T>()), *this);
    else return View<const T>(pointer.as<T>(), *this);
  }

private:
  friend detail::ViewOperations<BasicAnyView>;
  constexpr void advance(std::int64_t count) {
    if (count == 0) return;
    detail::visit(detail::Elements{}, type, [&]<class T>(T) {
      if (pointer.as<T>() != nullptr) pointer = detail::AnyPointer(pointer.as<T>() + count);
    });
  }
};

using AnyView = BasicAnyView<false>;
using AnyMutableView = BasicAnyView<true>;

} // namespace gemm
