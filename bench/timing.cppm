// Timing on the GPU. Large products run into the power limit, so contenders take turns in short bursts, with
// equal rests between them.
module;
#include "kernels.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <vector>
export module bench.timing;

import bench.device;
import bench.workload;

namespace bench {

constexpr double full_burst_us = 2000;
constexpr double screen_burst_us = 500;
constexpr double rest_per_burst = 3;
constexpr double shortest_rest_us = 500; // the host queues the burst meanwhile, so its own delays are not timed

Owned<cudaGraphExec_t> capture(const Contender& contender, const Workload& workload, const Device& device,
                               int launches) {
  const auto end_capture = [&](cudaGraph_t* graph) { return cudaStreamEndCapture(device.stream, graph); };
  require(cudaStreamBeginCapture(device.stream, cudaStreamCaptureModeRelaxed));
  try {
    for (int launch = 0; launch < launches; ++launch) contender(workload.sets[launch % workload.sets.size()]);
  } catch (...) {
    cudaGraph_t unfinished = nullptr;
    if (end_capture(&unfinished) == cudaSuccess) cudaGraphDestroy(unfinished);
    throw;
  }
  const Owned<cudaGraph_t> graph(end_capture, cudaGraphDestroy);
  return {cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, cudaGraph_t{graph}, 0};
}

// A CUDA graph of launches that follow each other, each on the next set of operands.
class Burst {
public:
  Burst(const Contender& contender, const Workload& workload, const Device& device, int launches)
      : device_(&device), launches_(launches), graph_(capture(contender, workload, device, launches)) {
    require(cudaGraphUpload(graph_, device.stream));
  }

  // Rests as befits launches of `expected_us`, then times one replay. The result is for one launch.
  [[nodiscard]] double sample_us(double expected_us) const {
    rest(std::max(shortest_rest_us, rest_per_burst * expected_us * launches_), device_->stream);
    require(cudaEventRecord(device_->start, device_->stream));
    require(cudaGraphLaunch(graph_, device_->stream));
    require(cudaEventRecord(device_->stop, device_->stream));
    device_->finish();
    float milliseconds = 0;
    require(cudaEventElapsedTime(&milliseconds, device_->start, device_->stop));
    return 1000.0 * milliseconds / launches_;
  }

private:
  const Device* device_;
  int launches_;
  Owned<cudaGraphExec_t> graph_;
};

// Whole turns through the sets, so that one burst does not leave the next one's first operands in the L2.
int launches_for(const Workload& workload, double burst_us, double launch_us) {
  const auto sets = static_cast<double>(workload.sets.size());
  return static_cast<int>(sets * std::max(1.0, std::round(burst_us / std::max(launch_us, 1.0) / sets)));
}

export double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// A first idea of a launch's time, from one turn through the sets.
export double probe_us(const Contender& contender, const Workload& workload, const Device& device) {
  return Burst(contender, workload, device, static_cast<int>(workload.sets.size())).sample_us(0);
}

// Good enough to sort many contenders, of which the fastest take about `expected_us`.
export double screen_us(const Contender& contender, const Workload& workload, const Device& device,
                        double expected_us) {
  const Burst burst(contender, workload, device, launches_for(workload, screen_burst_us, expected_us));
  const double first = burst.sample_us(expected_us);
  return first > 2 * expected_us ? first : std::min(first, burst.sample_us(expected_us));
}

export struct Timed {
  Contender contender;
  double us = 0;
};

// Replaces each rough time with the median of `rounds` samples.
export void race(const std::vector<Timed*>& field, const Workload& workload, const Device& device, int rounds) {
  const auto [fastest, slowest] = std::ranges::minmax(field, {}, &Timed::us);
  const double expected_us = std::sqrt(fastest->us * slowest->us);
  const int launches = std::max(3, launches_for(workload, full_burst_us, expected_us));
  std::vector<Burst> bursts;
  bursts.reserve(field.size());
  for (const Timed* timed : field) bursts.emplace_back(timed->contender, workload, device, launches);
  std::vector<std::vector<double>> samples(field.size());
  for (int round = 0; round < rounds; ++round)
    for (std::size_t turn = 0; turn < field.size(); ++turn) {
      const std::size_t index = round % 2 == 0 ? turn : field.size() - 1 - turn;
      samples[index].push_back(bursts[index].sample_us(expected_us));
    }
  for (std::size_t index = 0; index < field.size(); ++index) field[index]->us = median(samples[index]);
}

} // namespace bench
