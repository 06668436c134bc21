// What the models of time have in common.
#pragma once

#include "../tiling.hpp"

namespace gemm::detail {

// What a model needs to know of a product on a GPU, whatever the kernel.
struct ProductFigures {
  const Shape& shape;
  const Gpu& gpu;
  double per_sm = 1.0 / gpu.sms;
  double us_per_byte = 1e-3 / gpu.memory_gb_per_s;
  double batches = static_cast<double>(shape.batches);
  double results = static_cast<double>(shape.m * shape.n) * batches;
  double d_bytes = bytes(shape.d_type);                         // of one result
  double outputs = shape.halves_of_d() + (shape.keeps ? 1 : 0); // elements for each result
  double inputs = shape.whole_inputs * shape.halves_of_d();
  double a_elements = static_cast<double>(shape.m * shape.k) * (shape.a_batched ? batches : 1);
  double b_elements = static_cast<double>(shape.n * shape.k) * (shape.b_batched ? batches : 1);
};

// The larger of two times that overlap, and more when they are close, since the overlap is never perfect.
constexpr double overlapped(double a, double b, double excess) {
  const double longer = max(a, b);
  const double ratio = min(a, b) / max(longer, 1e-9);
  return longer * (1 + excess * ratio * ratio * ratio);
}

// Rounds up, but not what rounding errors have pushed just past a whole number.
constexpr double whole(double count) { return static_cast<double>(static_cast<Index>(count + 0.9999)); }

// Exact at powers of two, and straight between them.
constexpr double rough_log2(int value) {
  const int whole = static_cast<int>(std::bit_width(static_cast<unsigned>(value))) - 1;
  return whole - 1 + 1.0 * value / (1 << whole);
}

} // namespace gemm::detail
