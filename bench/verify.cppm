// Checking every element of a result against sums that the library had no part in.
module;
#include "kernels.hpp"

#include <cuda_runtime_api.h>

#include <cmath>
#include <format>
#include <functional>
#include <string>
#include <vector>
export module bench.verify;

import bench.cublas;
import bench.device;
import bench.peer;
import bench.shape;
import bench.workload;

namespace bench {

// Half a unit in the last place, relative to the result.
double rounding_limit(const Workload& workload) {
  switch (workload.shape.output) {
  case Type::f16: return 0x1p-11;
  case Type::bf16: return 0x1p-8;
  case Type::e4m3: return 0x1p-4;
  case Type::e5m2: return 0x1p-3;
  case Type::s8: return 0.5 / workload.expected.typical;
  default: return 0; // far below the summing limit
  }
}

// What rounding can do to a sum of K random products, relative to a typical sum. A missing tile of K changes
// a sum by about sqrt(tile / K), which is far more.
double summing_limit(const Shape& shape) {
  const auto k = static_cast<double>(shape.k);
  if (shape.output == Type::s32) return 0;
  if (shape.a == Type::f64 || shape.a == Type::c64) return 0x1p-47 * std::sqrt(k);
  if (shape.a == Type::tf32) return 0x1p-8 + 0x1p-18 * std::sqrt(k);
  if (shape.mode == Mode::fast_accumulation) return 0x1p-7 + 0x1p-16 * k;
  return (is_fp8(shape.a) ? 0x1p-7 : 0) + 0x1p-18 * std::sqrt(k);
}

export double error_limit(const Workload& workload) { return rounding_limit(workload) + summing_limit(workload.shape); }

// Fills in the unrounded, unscaled sums of the first set of operands.
export void compute_expected_sums(const Workload& workload, const Cublas& cublas, const Device& device) {
  const Operands operands{workload.sets.front().a, workload.sets.front().b, workload.expected.sums};
  const auto prepare = [&](const Operands& product) -> Contender {
    const std::vector<Contender> peer = cublas.contenders(product, {}, workload.cublas_workspace, 1);
    if (!peer.empty()) return peer.front();
    return [&](const Operands& set) { multiply_plainly(set.a, set.b, set.d, workload.shape.mode, device.stream); };
  };
  (is_grouped(workload.shape.mode) ? loop_over_groups(workload, device, operands, prepare)
                                   : prepare(operands))(operands);
  device.finish();
}

export struct Verdict {
  double error = 0;
  std::string fault{}; // empty if the result is right
};

// Runs `comparing`, which adds to the workload's Comparison, on a fresh one.
Comparison collect(const Workload& workload, const Device& device, const std::function<void()>& comparing) {
  Comparison found;
  require(cudaMemcpyAsync(workload.comparison, &found, sizeof(found), cudaMemcpyHostToDevice, device.stream));
  comparing();
  require(cudaMemcpyAsync(&found, workload.comparison, sizeof(found), cudaMemcpyDeviceToHost, device.stream));
  device.finish();
  return found;
}

// What is wrong with the mode's other output, given a right D whose largest magnitude is `largest`.
std::string fault_beside_d(const Workload& workload, const Device& device, double limit, double largest) {
  const Operands& set = workload.sets.front();
  const Matrix& tally = workload.request.tally;
  const Mode mode = workload.shape.mode;
  if (mode == Mode::amax) {
    float amax = 0;
    require(cudaMemcpy(&amax, tally.data, sizeof amax, cudaMemcpyDeviceToHost));
    return std::abs(amax - largest) <= limit * (largest + 1) ? "" : std::format("amax is {}, not {}", amax, largest);
  }
  if (!keeps(mode) && mode != Mode::gelu_gradient_sums) return "";
  Expectation before_activation = workload.expected;
  before_activation.mode = Mode::none;
  const Comparison found = collect(workload, device, [&] {
    if (keeps(mode)) compare(set.side, before_activation, limit, workload.comparison, device.stream);
    else compare_sums(tally, set.d, limit, workload.comparison, device.stream);
  });
  if (found.wrong_elements == 0) return "";
  return std::format("{} {} are wrong", found.wrong_elements, keeps(mode) ? "values before the activation" : "sums");
}

export Verdict verify(const Contender& contender, const Workload& workload, const Device& device, double limit) {
  const Operands& set = workload.sets.front();
  const Matrix& d = set.d;
  for (const Matrix& output : {d, workload.request.tally, keeps(workload.shape.mode) ? set.side : Matrix{}})
    if (output.data != nullptr)
      require(
          cudaMemsetAsync(output.data, 0xff, output.bytes(), device.stream)); // a NaN in every floating-point format
  if (workload.shape.mode == Mode::accumulate)
    require(cudaMemcpyAsync(d.data, set.side.data, d.bytes(), cudaMemcpyDeviceToDevice, device.stream));
  contender(set);
  const Comparison found =
      collect(workload, device, [&] { compare(d, workload.expected, limit, workload.comparison, device.stream); });
  if (found.wrong_elements == 0) return {found.error, fault_beside_d(workload, device, limit, found.largest)};
  const auto first = static_cast<std::int64_t>(found.first_wrong);
  const std::int64_t line = first / d.pitch() % d.lines();
  const std::int64_t along = first % d.pitch();
  return {found.error, std::format("{} elements are wrong, the first in row {}, column {}, batch {}: error {:.2g}, "
                                   "limit {:.2g}",
                                   found.wrong_elements, d.by_rows() ? line : along, d.by_rows() ? along : line,
                                   first / d.batch_stride(), found.error, limit)};
}

} // namespace bench
