// Matrices that own their elements.
module;
#include "core/api/library.hpp"
#include "core/api/validate.hpp"

#include <memory>
#include <vector>
export module gemm:matrix;

namespace gemm::detail {

// What host and device matrices share. Self has data().
template <class Self, Element T> class Matrix : public Geometry {
public:
  [[nodiscard]] constexpr View<T> view() { return {static_cast<Self&>(*this).data(), *this}; }
  [[nodiscard]] constexpr View<const T> view() const { return {static_cast<const Self&>(*this).data(), *this}; }
  [[nodiscard]] constexpr auto transposed() { return view().transposed(); }
  [[nodiscard]] constexpr auto transposed() const { return view().transposed(); }
  [[nodiscard]] constexpr auto block(Index row, Index column, Index height, Index width) {
    return view().block(row, column, height, width);
  }
  [[nodiscard]] constexpr auto block(Index row, Index column, Index height, Index width) const {
    return view().block(row, column, height, width);
  }

  // Why the matrix holds no memory, if it does not.
  [[nodiscard]] constexpr Status status() const { return status_; }

private:
  friend Self;
  Status status_;

  constexpr Matrix(Memory where, Index height, Index width, Order layout, Index count, Index leading_dimension)
      : Geometry(make_geometry(type_of<T>, height, width, layout, leading_dimension)) {
    memory = where;
    batches = count;
    const auto validate = [&] { return validate_geometry("the matrix", *this, type_of<T>, Access::write); };
    // One line may have any pitch, but here the pitch also says how much to allocate.
    if (lines() == 1 && (pitch < line_length() || pitch > max_pitch))
      pitch = make_geometry(type_of<T>, height, width, layout, packed_pitch).pitch;
    if (validate().ok()) batch_stride = capacity();
    status_ = validate();
  }

  // In units of T, which holds several packed elements.
  [[nodiscard]] constexpr std::size_t storage() const {
    return status_.ok() ? static_cast<std::size_t>(ceil_div(capacity(), max(1, 8 / bits(type_of<T>)))) : 0;
  }
};

} // namespace gemm::detail

export namespace gemm {

// A matrix of zeros in host memory, or a batch of them.
template <Element T> class HostMatrix : public detail::Matrix<HostMatrix<T>, T> {
public:
  constexpr HostMatrix(std::int64_t height, std::int64_t width, Order layout = Order::row_major,
                       std::int64_t batch_count = 1, std::int64_t leading_dimension = detail::packed_pitch)
      : detail::Matrix<HostMatrix, T>(detail::Memory::host, height, width, layout, batch_count, leading_dimension) {
    if (this->status_.ok()) this->status_ = detail::allocating([&] { elements_.resize(this->storage()); });
  }

  [[nodiscard]] constexpr T* data() { return elements_.data(); }
  [[nodiscard]] constexpr const T* data() const { return elements_.data(); }

  constexpr decltype(auto) operator()(std::int64_t row, std::int64_t column, std::int64_t batch = 0) {
    return this->view()(row, column, batch);
  }
  constexpr decltype(auto) operator()(std::int64_t row, std::int64_t column, std::int64_t batch = 0) const {
    return this->view()(row, column, batch);
  }

  // Sets every element to `value`, or to `value(row, column)`, or to `value(row, column, batch)`.
  constexpr void fill(auto value) {
    if (elements_.empty()) return;
    for (std::int64_t batch = 0; batch < this->batches; ++batch)
      for (std::int64_t row = 0; row < this->rows; ++row)
        for (std::int64_t column = 0; column < this->columns; ++column) {
          if constexpr (requires { value(row, column, batch); })
            (*this)(row, column, batch) = value(row, column, batch);
          else if constexpr (requires { value(row, column); }) (*this)(row, column, batch) = value(row, column);
          else (*this)(row, column, batch) = value;
        }
  }

private:
  std::vector<T> elements_;
};

// A matrix in the current GPU's memory, or a batch of them. Construction can fail: see status().
template <Element T> class DeviceMatrix : public detail::Matrix<DeviceMatrix<T>, T> {
public:
  // The elements are not initialised.
  DeviceMatrix(std::int64_t height, std::int64_t width, Order layout = Order::row_major, std::int64_t batch_count = 1,
               std::int64_t leading_dimension = detail::packed_pitch)
      : detail::Matrix<DeviceMatrix, T>(detail::Memory::device, height, width, layout, batch_count, leading_dimension) {
    void* pointer = nullptr;
    if (this->status_.ok()) this->status_ = detail::device_allocate(pointer, this->storage() * sizeof(T));
    elements_.reset(pointer);
  }

  explicit DeviceMatrix(const HostMatrix<T>& host)
      : DeviceMatrix(host.rows, host.columns, host.order, host.batches, host.pitch) {
    this->status_ = copy_from(host);
  }

  [[nodiscard]] T* data() { return static_cast<T*>(elements_.get()); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(elements_.get()); }

  // Copies run in `stream`, after its earlier work, and return when they are done.
  Status copy_from(const HostMatrix<T>& host, CUstream_st* stream = nullptr) {
    return copy(data(), host.data(), host, stream);
  }
  Status copy_to(HostMatrix<T>& host, CUstream_st* stream = nullptr) const {
    return copy(host.data(), data(), host, stream);
  }

private:
  struct Free {
    void operator()(void* pointer) const { detail::device_free(pointer); }
  };
  std::unique_ptr<void, Free> elements_;

  Status copy(T* to, const T* from, const HostMatrix<T>& host, CUstream_st* stream) const {
    GEMM_TRY(this->status_);
    GEMM_TRY(host.status());
    const auto layout = [](const detail::Geometry& matrix) {
      return detail::text(matrix.batches, " of ", detail::extents(matrix), ", ", matrix.order, ", pitch ",
                          matrix.pitch);
    };
    if (layout(host) != layout(*this))
      return detail::invalid("the host matrix is ", layout(host), ", but the device matrix is ", layout(*this));
    return detail::device_copy(to, from, this->storage() * sizeof(T), stream);
  }
};

// Waits for the work in `stream`, and reports a fault in it.
inline Status synchronize(CUstream_st* stream = nullptr) { return detail::synchronize(stream); }

} // namespace gemm
