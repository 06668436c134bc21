// The benchmark's own GPU code. It shares no arithmetic with the library, so that it can judge the library's results.
#pragma once

#include <gemm/config.hpp>

#include <cstddef>
#include <cstdint>

struct CUstream_st;

namespace bench {

// What a row asks for besides the plain product.
enum class Mode {
  none,
  bias_gelu,
  swiglu,
  fast_accumulation,
  popcount_xor,
  residual,
  accumulate, // into D, with a beta of 1
  bias_gelu_keep,
  swiglu_keep,
  gelu_gradient,
  gelu_gradient_sums,
  swiglu_gradient,
  amax,
  groups_m,
  gather, // groups along M, with A's rows read through an index
  gather_swiglu,
  groups_k,
  pointer_array,
  bias,
  split_precision,
};

constexpr bool applies_bias_gelu(Mode mode) { return mode == Mode::bias_gelu || mode == Mode::bias_gelu_keep; }
constexpr bool has_bias(Mode mode) { return mode == Mode::bias || applies_bias_gelu(mode); }
constexpr bool applies_swiglu(Mode mode) {
  return mode == Mode::swiglu || mode == Mode::swiglu_keep || mode == Mode::gather_swiglu;
}
constexpr bool keeps(Mode mode) { return mode == Mode::bias_gelu_keep || mode == Mode::swiglu_keep; }
constexpr bool adds(Mode mode) { return mode == Mode::residual || mode == Mode::accumulate; }
constexpr bool differentiates_gelu(Mode mode) {
  return mode == Mode::gelu_gradient || mode == Mode::gelu_gradient_sums;
}
constexpr bool differentiates(Mode mode) { return differentiates_gelu(mode) || mode == Mode::swiglu_gradient; }
constexpr bool gathers(Mode mode) { return mode == Mode::gather || mode == Mode::gather_swiglu; }
constexpr bool groups_rows(Mode mode) { return mode == Mode::groups_m || gathers(mode); }
constexpr bool is_grouped(Mode mode) { return groups_rows(mode) || mode == Mode::groups_k; }

// A batch of matrices in device memory, with no padding but that which fills a line's last byte, or a block of one.
struct Matrix {
  gemm::Type type = gemm::Type::f32;
  gemm::Order order = gemm::Order::row_major;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t batches = 1;
  void* data = nullptr;
  std::int64_t outer_pitch = 0; // of a block
  void** pointers = nullptr;    // to each batch, in device memory, in the mode pointer_array

  [[nodiscard]] constexpr bool by_rows() const { return order == gemm::Order::row_major; }
  [[nodiscard]] constexpr std::int64_t lines() const { return by_rows() ? rows : columns; }
  [[nodiscard]] constexpr std::int64_t line_length() const { return by_rows() ? columns : rows; }
  [[nodiscard]] constexpr std::int64_t pitch() const {
    const std::int64_t spare = gemm::bits(type) < 8 ? 8 / gemm::bits(type) - 1 : 0;
    return outer_pitch != 0 ? outer_pitch : (line_length() + spare) & ~spare;
  }
  [[nodiscard]] constexpr std::int64_t batch_stride() const { return lines() * pitch(); }
  [[nodiscard]] constexpr std::size_t bytes() const { return batches * batch_stride() * gemm::bits(type) / 8; }
  [[nodiscard]] constexpr Matrix transposed() const {
    const gemm::Order opposite = by_rows() ? gemm::Order::column_major : gemm::Order::row_major;
    return {type, opposite, columns, rows, batches, data, outer_pitch, pointers};
  }
  // These two are for elements of a byte or more.
  [[nodiscard]] Matrix batch(std::int64_t index) const {
    return {type, order, rows, columns, 1, address(index * batch_stride())};
  }
  [[nodiscard]] Matrix rows_between(std::int64_t begin, std::int64_t end) const {
    return {type, order, end - begin, columns, 1, address(by_rows() ? begin * pitch() : begin), pitch()};
  }
  [[nodiscard]] void* address(std::int64_t element) const {
    return static_cast<std::byte*>(data) + element * gemm::bits(type) / 8;
  }
};

constexpr bool is_integer(gemm::Type type) {
  using gemm::Type;
  return type == Type::s8 || type == Type::u8 || type == Type::s32 || gemm::bits(type) < 8;
}
constexpr bool is_fp8(gemm::Type type) { return type == gemm::Type::e4m3 || type == gemm::Type::e5m2; }
constexpr bool is_complex(gemm::Type type) { return type == gemm::Type::c32 || type == gemm::Type::c64; }

// What D should hold: the mode's epilogue of `factor * sums`, and of the bias if there is one.
struct Expectation {
  Matrix sums{};
  Matrix bias{};
  Matrix input{}; // what is added, or where a derivative is taken
  Mode mode = Mode::none;
  double factor = 1;
  double typical = 1; // the size of a scaled sum
};

struct Comparison {
  double error = 0;   // the largest |result - expected| / (|expected| + typical); infinite for a NaN
  double largest = 0; // magnitude
  unsigned long long wrong_elements = 0;
  unsigned long long first_wrong = ~0ULL; // counted in memory order
};

// Normal values with this standard deviation. Integers get random bits.
void fill_random(const Matrix& matrix, float deviation, std::uint64_t seed, CUstream_st* stream);

// The product by its definition, in double precision, which is exact for the integer types.
void multiply_plainly(const Matrix& a, const Matrix& b, const Matrix& sums, Mode mode, CUstream_st* stream);

// Adds every element of `d` to a Comparison in device memory. An element is wrong if its error is over `limit`.
void compare(const Matrix& d, const Expectation& expected, double limit, Comparison* out, CUstream_st* stream);

// Adds the sums of the columns of `d` in the same way. They are judged against `d` itself.
void compare_sums(const Matrix& sums, const Matrix& d, double limit, Comparison* out, CUstream_st* stream);

// The elementwise kernels that follow cuBLASLt for SwiGLU, whose wide matrices hold gate columns and then up columns.
bool can_apply_swiglu(const Matrix& narrow);
void apply_swiglu(const Matrix& wide, const Matrix& d, CUstream_st* stream);
void differentiate_swiglu(const Matrix& gradient, const Matrix& wide, const Matrix& d, CUstream_st* stream);

// The kernel that comes before cuBLASLt for gathered rows: row i of `to` is row indices[i] of `from`.
void gather_rows(const Matrix& from, const std::int32_t* indices, const Matrix& to, CUstream_st* stream);

// An ordinary kernel of one block, which sets the matrix's first few bytes to a pattern that is a modest number in
// every type. It reads nothing, so its time does not depend on what the L2 holds.
void touch(const Matrix& matrix, CUstream_st* stream);

// Holds the stream up while the GPU does next to nothing.
void rest(double microseconds, CUstream_st* stream);

} // namespace bench
