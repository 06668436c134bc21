// What a user of cuBLAS would run for a row. For groups it is a loop of products, whose sizes the host is given.
module;
#include "kernels.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>
export module bench.peer;

import bench.cublas;
import bench.device;
import bench.routing;
import bench.shape;
import bench.workload;

export namespace bench {

// A group, as an ordinary product.
struct Part {
  Mode mode;
  std::int64_t group;
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] Operands of(const Operands& whole) const {
    const auto& [a, b, d, side] = whole;
    if (groups_rows(mode)) return {a.rows_between(begin, end), b.batch(group), d.rows_between(begin, end)};
    return {a.transposed().rows_between(begin, end).transposed(), b.rows_between(begin, end), d.batch(group)};
  }
};

// Calls `prepare` for each group that is not empty, and gives a contender that runs all that it returned. That also
// gathers the rows first, and clears the results of empty groups along K.
Contender loop_over_groups(const Workload& workload, const Device& device, const Operands& first,
                           const std::function<Contender(const Operands&)>& prepare) {
  const auto gathered = [&request = workload.request](Operands set) {
    if (gathers(request.mode)) set.a = request.gathered;
    return set;
  };
  const Contender clear = [&device](const Operands& set) {
    require(cudaMemsetAsync(set.d.data, 0, set.d.bytes(), device.stream));
  };
  std::vector<std::pair<Part, Contender>> steps;
  Part part{workload.shape.mode, -1, 0, 0};
  for (const std::int32_t end : draw_ends(workload.shape)) {
    part = {part.mode, part.group + 1, part.end, end};
    if (part.begin < part.end) steps.emplace_back(part, prepare(part.of(gathered(first))));
    else if (part.mode == Mode::groups_k) steps.emplace_back(part, clear);
  }
  return [=, &request = workload.request, &device](const Operands& set) {
    if (gathers(request.mode))
      gather_rows(set.a, static_cast<const std::int32_t*>(request.indices.data), request.gathered, device.stream);
    for (const auto& [one, contender] : steps) contender(one.of(gathered(set)));
  };
}

// The peer with each of cuBLASLt's first `most` algorithms; none if it cannot run the row.
std::vector<Contender> peers(const Workload& workload, const Cublas& cublas, const Device& device, int most) {
  const Request& request = workload.request;
  const Operands& first = workload.sets.front();
  if (request.mode == Mode::pointer_array) return cublas.batched(first, request);
  if (!is_grouped(request.mode)) return cublas.contenders(first, request, workload.cublas_workspace, most);

  const bool gated = applies_swiglu(request.mode);
  if (gated && !can_apply_swiglu(first.d)) return {};
  const auto ungated = [=](const Operands& set) { return Operands{set.a, set.b, gated ? request.unfused : set.d}; };
  const Request plain{.tf32 = request.tf32, .alpha = request.alpha, .scales = request.scales};
  std::vector<Contender> loops;
  for (int rank = 0; rank < most; ++rank) {
    bool refused = false;
    const Contender loop = loop_over_groups(workload, device, ungated(first), [&](const Operands& part) {
      const std::vector<Contender> ways = cublas.contenders(part, plain, workload.cublas_workspace, rank + 1);
      refused = refused || ways.empty();
      return ways.empty() ? Contender{} : ways.back();
    });
    if (refused) break;
    loops.emplace_back([=, &device](const Operands& set) {
      loop(ungated(set));
      if (gated) apply_swiglu(ungated(set).d, set.d, device.stream);
    });
  }
  return loops;
}

} // namespace bench
