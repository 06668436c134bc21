// Timing on the GPU, in each of the settings. Large products run into the power limit, so contenders take turns in
// short bursts with equal rests between them, except where that limit is the point.
module;
#include "kernels.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>
export module bench.timing;

import bench.device;
import bench.energy;
import bench.workload;

export namespace bench {

// What comes before each product.
enum class Setting {
  between,  // somebody else's kernel, which does not let it start early, as in a model
  chain,    // another product
  cold,     // a write that empties the L2, after which one launch is timed
  sustained // other products for so long that the power limit sets the clock
};

std::string_view name(Setting setting) {
  constexpr std::array names{"between", "chain", "cold", "sustained"};
  return names.at(static_cast<std::size_t>(setting));
}

// What one product takes. Only the sustained setting runs long enough for the energy to be measured.
struct Cost {
  double us = 0;
  std::optional<double> joules{};
};

// A contender with a rough idea of its time, which sets the lengths of its bursts and rests.
struct Timed {
  Contender contender;
  double us = 0;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

} // namespace bench

namespace bench {

constexpr double race_burst_us = 1000;
constexpr double screen_burst_us = 300;
constexpr double sustained_burst_us = 4000;
constexpr double sustained_us = 500'000;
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

// The GPU's time for the work that `queue` puts on the stream.
double time_us(const Device& device, const std::function<void()>& queue) {
  require(cudaEventRecord(device.start, device.stream));
  queue();
  require(cudaEventRecord(device.stop, device.stream));
  device.finish();
  float milliseconds = 0;
  require(cudaEventElapsedTime(&milliseconds, device.start, device.stop));
  return 1000.0 * milliseconds;
}

void rest_before(double work_us, const Device& device) {
  rest(std::max(shortest_rest_us, rest_per_burst * work_us), device.stream);
}

// A CUDA graph of launches that follow each other, each on the next set of operands. Its figures are for one launch.
class Burst {
public:
  Burst(const Contender& contender, const Workload& workload, const Device& device, int launches)
      : workload_(&workload), device_(&device), launches_(launches),
        graph_(capture(contender, workload, device, launches)) {
    require(cudaGraphUpload(graph_, device.stream));
  }

  // Rests as befits launches of `expected_us`, then times one replay.
  [[nodiscard]] double sample_us(double expected_us) const {
    // A burst that leaves sets out could find its operands in the L2, where the last one left them.
    if (launches_ < std::ssize(workload_->sets)) workload_->empty_l2(*device_);
    rest_before(expected_us * launches_, *device_);
    return replay_us(1);
  }

  // Replays without a rest for about `duration_us`.
  [[nodiscard]] Cost sustain(double expected_us, double duration_us) const {
    const int replays = static_cast<int>(std::ceil(duration_us / (expected_us * launches_)));
    double us = 0;
    const std::optional<double> watts = mean_watts_during([&] { us = replay_us(replays); });
    return {us, watts ? std::optional(*watts * us / 1e6) : std::nullopt};
  }

private:
  const Workload* workload_;
  const Device* device_;
  int launches_;
  Owned<cudaGraphExec_t> graph_;

  [[nodiscard]] double replay_us(int replays) const {
    const auto queue = [&] {
      for (int replay = 0; replay < replays; ++replay) require(cudaGraphLaunch(graph_, device_->stream));
    };
    return time_us(*device_, queue) / replays / launches_;
  }
};

// Whole turns through the sets, so that one burst does not leave the next one's first operands in the L2.
int launches_for(const Workload& workload, double burst_us, double launch_us) {
  const auto sets = static_cast<double>(workload.sets.size());
  return static_cast<int>(sets * std::max(1.0, std::round(burst_us / std::max(launch_us, 1.0) / sets)));
}

// The other kernel of the between setting, with no product after it.
Contender touch_alone(const Device& device) {
  return [&device](const Operands& set) { touch(set.a, device.stream); };
}

// The contender as a burst runs it in this setting.
Contender in_setting(Setting setting, const Contender& contender, const Device& device) {
  if (setting != Setting::between) return contender;
  return [contender, before = touch_alone(device)](const Operands& set) {
    before(set);
    contender(set);
  };
}

// Single launches scatter more than bursts do, so a sample of short ones is the median of three.
double cold_sample_us(const Contender& contender, const Workload& workload, const Device& device, double expected_us) {
  std::vector<double> samples(expected_us < screen_burst_us ? 3 : 1);
  for (double& sample : samples) {
    rest_before(expected_us, device);
    workload.empty_l2(device);
    sample = time_us(device, [&] { contender(workload.sets.front()); });
  }
  return median(samples);
}

// A first idea of a launch's time, from one turn through the sets.
export double probe_us(const Contender& contender, const Workload& workload, const Device& device) {
  return Burst(contender, workload, device, static_cast<int>(workload.sets.size())).sample_us(0);
}

// Quick timings, good enough to sort many contenders, of which the fastest take about `expected_us`.
export class Screen {
public:
  Screen(Setting setting, const Workload& workload, const Device& device, double expected_us)
      : setting_(setting), workload_(&workload), device_(&device), expected_us_(expected_us),
        launches_(
            launches_for(workload, setting == Setting::sustained ? sustained_burst_us : screen_burst_us, expected_us)) {
    // Where a turn through the sets takes long, part of one will do.
    if (setting != Setting::sustained && launches_ * expected_us > 2 * screen_burst_us)
      launches_ = std::max(2, static_cast<int>(screen_burst_us / expected_us));
    if (setting != Setting::between) return;
    const Burst touches(touch_alone(device), workload, device, launches_);
    touch_us_ = median({touches.sample_us(0), touches.sample_us(0), touches.sample_us(0)});
  }

  [[nodiscard]] Cost operator()(const Contender& contender) const {
    if (setting_ == Setting::cold) return {cold_sample_us(contender, *workload_, *device_, expected_us_)};
    const Burst burst(in_setting(setting_, contender, *device_), *workload_, *device_, launches_);
    const double first = burst.sample_us(expected_us_) - touch_us_;
    if (setting_ == Setting::sustained) return burst.sustain(first, sustained_us);
    return {first > 2 * expected_us_ ? first : std::min(first, burst.sample_us(expected_us_) - touch_us_)};
  }

private:
  Setting setting_;
  const Workload* workload_;
  const Device* device_;
  double expected_us_;
  int launches_;
  double touch_us_ = 0;
};

using Sampler = std::function<Cost()>;

// Each sampler's medians. Every other round runs backwards, so that a drift of the clock favours nobody.
std::vector<Cost> take_turns(const std::vector<Sampler>& samplers, int rounds) {
  std::vector<std::vector<double>> us(samplers.size());
  std::vector<std::vector<double>> joules(samplers.size());
  for (int round = 0; round < rounds; ++round)
    for (std::size_t turn = 0; turn < samplers.size(); ++turn) {
      const std::size_t index = round % 2 == 0 ? turn : samplers.size() - 1 - turn;
      const Cost sample = samplers[index]();
      us[index].push_back(sample.us);
      if (sample.joules) joules[index].push_back(*sample.joules);
    }
  std::vector<Cost> costs;
  costs.reserve(samplers.size());
  for (std::size_t index = 0; index < samplers.size(); ++index)
    costs.push_back({median(us[index]), joules[index].empty() ? std::nullopt : std::optional(median(joules[index]))});
  return costs;
}

// Each contender's cost: the median of `rounds` samples, or of two in the sustained setting.
export std::vector<Cost> race(Setting setting, const std::vector<Timed>& field, const Workload& workload,
                              const Device& device, int rounds) {
  const auto [fastest, slowest] = std::ranges::minmax(field, {}, &Timed::us);
  const double expected_us = std::sqrt(fastest.us * slowest.us);
  const bool sustained = setting == Setting::sustained;
  const int launches = launches_for(workload, sustained ? sustained_burst_us : race_burst_us, expected_us);

  std::vector<Sampler> samplers;
  for (const Timed& timed : field) {
    if (setting == Setting::cold) {
      samplers.emplace_back([&] { return Cost{cold_sample_us(timed.contender, workload, device, expected_us)}; });
      continue;
    }
    const Burst burst(in_setting(setting, timed.contender, device), workload, device, launches);
    samplers.emplace_back([=, us = timed.us] {
      return sustained ? burst.sustain(us, sustained_us) : Cost{burst.sample_us(expected_us)};
    });
  }
  if (sustained) {
    // Without this, the first contender would start on a rested GPU.
    const Burst warm_up(field.back().contender, workload, device, launches);
    static_cast<void>(warm_up.sustain(field.back().us, sustained_us / 2));
    return take_turns(samplers, 2);
  }
  if (setting != Setting::between) return take_turns(samplers, rounds);

  const Burst touches(touch_alone(device), workload, device, launches);
  samplers.emplace_back([&] { return Cost{touches.sample_us(0)}; });
  std::vector<Cost> costs = take_turns(samplers, rounds);
  const double touch_us = costs.back().us;
  costs.pop_back();
  for (Cost& cost : costs) cost.us -= touch_us;
  return costs;
}

} // namespace bench
