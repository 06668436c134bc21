#include "kernels.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>

namespace bench {
namespace {

using gemm::Type;
using Index = std::int64_t;

constexpr int block_threads = 256;

unsigned blocks_for(Index threads, Index most = 1 << 14) {
  return static_cast<unsigned>(std::min((threads + block_threads - 1) / block_threads, most));
}

// A failure is left for cudaGetLastError.
template <class Kernel, class... Arguments>
void launch(Kernel kernel, unsigned blocks, unsigned threads, cudaStream_t stream, Arguments... arguments) {
  const cudaLaunchConfig_t config{blocks, threads, 0, stream, nullptr, 0};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

__device__ Index first_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ Index index_step() { return Index{gridDim.x} * blockDim.x; }

__device__ Index offset(const Matrix& matrix, Index row, Index column, Index batch) {
  const Index pitch = matrix.pitch();
  return batch * matrix.lines() * pitch + (matrix.by_rows() ? row * pitch + column : column * pitch + row);
}

template <class T> __device__ T& element(const Matrix& matrix, Index at) { return static_cast<T*>(matrix.data)[at]; }

__device__ double load_real(const Matrix& matrix, Index at) {
  const auto nibble = [&] { return element<std::uint8_t>(matrix, at / 2) >> at % 2 * 4 & 15; };
  switch (matrix.type) {
  case Type::f16: return static_cast<float>(element<__half>(matrix, at));
  case Type::bf16: return static_cast<float>(element<__nv_bfloat16>(matrix, at));
  case Type::e4m3: return static_cast<float>(element<__nv_fp8_e4m3>(matrix, at));
  case Type::e5m2: return static_cast<float>(element<__nv_fp8_e5m2>(matrix, at));
  case Type::s8: return element<std::int8_t>(matrix, at);
  case Type::u8: return element<std::uint8_t>(matrix, at);
  case Type::s32: return element<std::int32_t>(matrix, at);
  case Type::s4: return (nibble() ^ 8) - 8;
  case Type::u4: return nibble();
  case Type::b1: return element<std::uint8_t>(matrix, at / 8) >> at % 8 & 1;
  case Type::f64:
  case Type::c64: return element<double>(matrix, at);
  default: return element<float>(matrix, at);
  }
}

// `at` counts real numbers, of which a complex element has two. Sums in s32 wrap, as the tensor cores' do.
__device__ void store_real(const Matrix& matrix, Index at, double value) {
  const auto narrow = static_cast<float>(value);
  switch (matrix.type) {
  case Type::f16: element<__half>(matrix, at) = narrow; break;
  case Type::bf16: element<__nv_bfloat16>(matrix, at) = narrow; break;
  case Type::e4m3: element<__nv_fp8_e4m3>(matrix, at) = __nv_fp8_e4m3(narrow); break;
  case Type::e5m2: element<__nv_fp8_e5m2>(matrix, at) = __nv_fp8_e5m2(narrow); break;
  case Type::s32: element<std::int32_t>(matrix, at) = static_cast<std::int32_t>(static_cast<Index>(value)); break;
  case Type::f64:
  case Type::c64: element<double>(matrix, at) = value; break;
  default: element<float>(matrix, at) = narrow;
  }
}

__device__ double2 load(const Matrix& matrix, Index at) {
  if (is_complex(matrix.type)) return {load_real(matrix, 2 * at), load_real(matrix, 2 * at + 1)};
  return {load_real(matrix, at), 0};
}

__device__ void store(const Matrix& matrix, Index at, double2 value) {
  if (!is_complex(matrix.type)) return store_real(matrix, at, value.x);
  store_real(matrix, 2 * at, value.x);
  store_real(matrix, 2 * at + 1, value.y);
}

// The finaliser of SplitMix64.
__device__ std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

__global__ void fill_kernel(Matrix matrix, Index count, float deviation, std::uint64_t seed) {
  for (Index at = first_index(); at < count; at += index_step()) {
    const std::uint64_t bits = scramble(scramble(seed) + at * 0x9e3779b97f4a7c15);
    if (is_integer(matrix.type)) {
      element<std::uint8_t>(matrix, at) = static_cast<std::uint8_t>(bits);
      continue;
    }
    // Box and Muller's transform. The angle is a double, so that f64 operands have no idle mantissa bits.
    const float radius = sqrtf(-2 * logf(static_cast<float>((bits >> 40) + 1) * 0x1p-24F));
    const double angle = static_cast<double>(bits & 0xffffffffff) * 0x1p-39;
    store(matrix, at, {deviation * radius * cospi(angle), deviation * radius * sinpi(angle)});
  }
}

constexpr int plain_tile = 16;

__global__ void plain_kernel(Matrix a, Matrix b, Matrix sums, Mode mode) {
  __shared__ double2 left[plain_tile][plain_tile];
  __shared__ double2 right[plain_tile][plain_tile];
  const unsigned y = threadIdx.x / plain_tile;
  const unsigned x = threadIdx.x % plain_tile;
  const Index down = (sums.rows + plain_tile - 1) / plain_tile;
  const Index across = (sums.columns + plain_tile - 1) / plain_tile;
  for (Index tile = blockIdx.x; tile < down * across * sums.batches; tile += gridDim.x) {
    const Index column = tile % across * plain_tile + x;
    const Index row = tile / across % down * plain_tile + y;
    const Index batch = tile / across / down;
    double2 sum{};
    for (Index k = 0; k < a.columns; k += plain_tile) {
      left[y][x] = row < a.rows && k + x < a.columns ? load(a, offset(a, row, k + x, batch)) : double2{};
      right[y][x] = k + y < b.rows && column < b.columns ? load(b, offset(b, k + y, column, batch)) : double2{};
      __syncthreads();
      for (int i = 0; i < plain_tile; ++i) {
        const double2 p = left[y][i];
        const double2 q = right[i][x];
        sum.x += mode == Mode::popcount_xor ? fabs(p.x - q.x) : p.x * q.x - p.y * q.y;
        sum.y += p.x * q.y + p.y * q.x;
      }
      __syncthreads();
    }
    if (row < sums.rows && column < sums.columns) store(sums, offset(sums, row, column, batch), sum);
  }
}

__device__ double saturated(double value, Type type) {
  if (type == Type::s8) return fmin(fmax(value, -128.0), 127.0);
  const double largest = type == Type::e4m3 ? 448 : 57344;
  return is_fp8(type) ? fmin(fmax(value, -largest), largest) : value;
}

__device__ double gelu(double x) { return 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))); }
__device__ double silu(double x) { return x / (1 + exp(-x)); }

// A difference quotient of the fourth order, which is good to about 1e-12.
__device__ double slope(double (*function)(double), double x) {
  constexpr double step = 0x1p-10;
  const auto rise = [&](double by) { return function(x + by) - function(x - by); };
  return (8 * rise(step) - rise(2 * step)) / (12 * step);
}

__device__ double error_at(const Matrix& d, const Expectation& expected, Index at) {
  const Index along = at % d.line_length();
  const Index line = at / d.line_length() % d.lines();
  const Index batch = at / d.line_length() / d.lines();
  const Index row = d.by_rows() ? line : along;
  const Index column = d.by_rows() ? along : line;
  const Mode mode = expected.mode;
  const Index half = expected.sums.columns; // of a SwiGLU's gradient
  const double2 sum = load(expected.sums, offset(expected.sums, row, column % half, batch));
  const auto input = [&](Index index) { return load_real(expected.input, offset(expected.input, row, index, batch)); };
  double value = expected.factor * sum.x + (expected.bias.data != nullptr ? load_real(expected.bias, column) : 0);
  double size = fabs(value) + fabs(sum.y) + expected.typical;
  if (applies_bias_gelu(mode)) {
    value = gelu(value);
    size = fabs(value) + expected.typical;
  } else if (applies_swiglu(mode)) { // an error in either factor is magnified by the other
    const double up = expected.factor * load_real(expected.sums, offset(expected.sums, row, column + d.columns, batch));
    value = silu(value) * up;
    size *= fabs(up) + expected.typical;
  } else if (adds(mode)) {
    value += input(column);
    size += fabs(input(column));
  } else if (differentiates(mode)) {
    const double factor = mode != Mode::swiglu_gradient ? slope(gelu, input(column))
                          : column < half               ? slope(silu, input(column)) * input(column + half)
                                                        : silu(input(column - half));
    value *= factor;
    size *= fmax(fabs(factor), 1.0);
  }
  const double2 result = load(d, at);
  const double error = (fabs(result.x - saturated(value, d.type)) + fabs(result.y - sum.y)) / size;
  return isnan(error) ? INFINITY : error;
}

__global__ void compare_kernel(Matrix d, Expectation expected, double limit, Comparison* out) {
  Comparison own;
  for (Index at = first_index(); at < d.batches * d.batch_stride(); at += index_step()) {
    const double error = error_at(d, expected, at);
    own.error = fmax(own.error, error);
    own.largest = fmax(own.largest, fabs(load_real(d, at)));
    if (error > limit && own.wrong_elements++ == 0) own.first_wrong = at;
  }
  // Doubles that are not negative sort as their bits do.
  if (own.error > out->error) atomicMax(reinterpret_cast<long long*>(&out->error), __double_as_longlong(own.error));
  if (own.largest > out->largest)
    atomicMax(reinterpret_cast<long long*>(&out->largest), __double_as_longlong(own.largest));
  if (own.wrong_elements == 0) return;
  atomicAdd(&out->wrong_elements, own.wrong_elements);
  atomicMin(&out->first_wrong, own.first_wrong);
}

__global__ void compare_sums_kernel(Matrix sums, Matrix d, double limit, Comparison* out) {
  for (Index at = first_index(); at < d.batches * d.columns; at += index_step()) {
    double sum = 0;
    double squares = 0;
    for (Index row = 0; row < d.rows; ++row) {
      const double value = load_real(d, offset(d, row, at % d.columns, at / d.columns));
      sum += value;
      squares += value * value;
    }
    // D's roundings add up as a random walk does.
    if (!(fabs(load_real(sums, at) - sum) <= limit * (fabs(sum) + 4 * sqrt(squares))))
      atomicAdd(&out->wrong_elements, 1ULL);
  }
}

// Each warp copies a row at a time.
__global__ void gather_vectors_kernel(const uint4* from, const std::int32_t* indices, uint4* to, Index rows,
                                      Index length) {
  for (Index row = first_index() / warpSize; row < rows; row += index_step() / warpSize) {
    const uint4* const source = from + indices[row] * length;
#pragma unroll 4
    for (Index at = threadIdx.x % warpSize; at < length; at += warpSize) to[row * length + at] = __ldg(source + at);
  }
}

__global__ void gather_kernel(Matrix from, const std::int32_t* indices, Matrix to) {
  for (Index at = first_index(); at < to.rows * to.columns; at += index_step()) {
    const Index row = to.by_rows() ? at / to.columns : at % to.rows;
    const Index column = to.by_rows() ? at % to.columns : at / to.rows;
    store(to, at, load(from, offset(from, indices[row], column, 0)));
  }
}

__global__ void touch_kernel(std::uint8_t* bytes) { bytes[threadIdx.x] = 0x3f; }

__device__ std::uint64_t now_ns() {
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void rest_kernel(std::uint64_t duration_ns) {
  const std::uint64_t start = now_ns();
  while (now_ns() - start < duration_ns) __nanosleep(2000);
}

} // namespace

void fill_random(const Matrix& matrix, float deviation, std::uint64_t seed, cudaStream_t stream) {
  const Index count = is_integer(matrix.type) ? Index(matrix.bytes()) : matrix.batches * matrix.batch_stride();
  if (count > 0) launch(fill_kernel, blocks_for(count), block_threads, stream, matrix, count, deviation, seed);
}

void multiply_plainly(const Matrix& a, const Matrix& b, const Matrix& sums, Mode mode, cudaStream_t stream) {
  launch(plain_kernel, 1 << 12, plain_tile * plain_tile, stream, a, b, sums, mode);
}

void compare(const Matrix& d, const Expectation& expected, double limit, Comparison* out, cudaStream_t stream) {
  const unsigned blocks = blocks_for(d.batches * d.batch_stride(), 1 << 10);
  launch(compare_kernel, blocks, block_threads, stream, d, expected, limit, out);
}

void compare_sums(const Matrix& sums, const Matrix& d, double limit, Comparison* out, cudaStream_t stream) {
  launch(compare_sums_kernel, blocks_for(d.batches * d.columns), block_threads, stream, sums, d, limit, out);
}

void gather_rows(const Matrix& from, const std::int32_t* indices, const Matrix& to, cudaStream_t stream) {
  const Index row_bits = to.columns * gemm::bits(to.type);
  if (!to.by_rows() || row_bits % 128 != 0)
    return launch(gather_kernel, blocks_for(to.rows * to.columns), block_threads, stream, from, indices, to);
  launch(gather_vectors_kernel, blocks_for(32 * to.rows), block_threads, stream, static_cast<const uint4*>(from.data),
         indices, static_cast<uint4*>(to.data), to.rows, row_bits / 128);
}

void touch(const Matrix& matrix, cudaStream_t stream) {
  const auto bytes = static_cast<unsigned>(std::clamp<std::size_t>(matrix.bytes() / 2, 1, 8));
  launch(touch_kernel, 1, bytes, stream, static_cast<std::uint8_t*>(matrix.data));
}

void rest(double microseconds, cudaStream_t stream) {
  launch(rest_kernel, 1, 1, stream, static_cast<std::uint64_t>(microseconds * 1000));
}

} // namespace bench
