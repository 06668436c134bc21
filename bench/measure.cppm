// One row, from its operands to its figures.
module;
#include "kernels.hpp"

#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <vector>
export module bench.measure;

import bench.csv;
import bench.cublas;
import bench.device;
import bench.shape;
import bench.timing;
import bench.verify;
import bench.workload;
import gemm;

export namespace bench {

struct Settings {
  int rounds = 10;
  int top = 0; // how many of cuBLASLt's algorithms compete for its best time
  std::string kernel;
  bool all_kernels = false;
  std::size_t max_candidates = 0; // all

  [[nodiscard]] std::size_t candidates() const {
    return !all_kernels ? 1 : max_candidates == 0 ? SIZE_MAX : max_candidates;
  }
};

// A candidate after the quick screen. cuBLASLt's time is from the same screen.
struct Screened {
  gemm::Choice choice;
  std::optional<double> us{};
  std::optional<double> cublas_us{};
  std::string fault{};
};

struct Result {
  Shape shape;
  gemm::Choice choice{};
  gemm::Choice best{}; // the fastest candidate
  std::optional<double> gemm_us{};
  std::optional<double> best_us{};
  std::optional<double> cublas_us{};
  std::optional<double> cublas_best_us{};
  std::optional<double> error{};
  std::string fault{}; // empty if the row is ok
};

using Observer = std::function<void(const Shape&, const Screened&)>;

// Such as "f16-pingpong-128x192 2x1 swapped serial/4".
std::string describe(const gemm::Choice& choice) {
  const gemm::Cluster cluster = gemm::plan(choice.config).cluster;
  std::string text = std::format("{} {}x{}{}", choice.kernel, cluster.m, cluster.n, choice.swapped ? " swapped" : "");
  if (choice.reduction != gemm::Reduction::automatic) text += std::format(" {}", name(choice.reduction));
  if (choice.split_k > 1) text += std::format("/{}", choice.split_k);
  return text + (choice.repacks_a || choice.repacks_b ? " repacked" : "");
}

std::size_t memory_needed(const Shape& shape, const Device& device) {
  Arena counter;
  const Workload workload(shape, counter, device.properties.l2CacheSize);
  return counter.used_bytes();
}

} // namespace bench

namespace bench {

constexpr std::size_t finalists = 3; // of the candidates, and of cuBLASLt's algorithms, after the screen

struct Entrant : Timed {
  const gemm::Choice* choice = nullptr;
};

// Keeps the first entrant, which is its library's own choice, and the fastest few.
void keep_finalists(std::vector<Entrant>& entrants) {
  if (entrants.size() <= finalists) return;
  std::ranges::sort(entrants.begin() + 1, entrants.end(), {}, &Timed::us);
  entrants.resize(finalists + 1);
}

// cuBLASLt's first choice, then the best of its others.
std::vector<Entrant> enter_cublas(const Workload& workload, const Cublas& cublas, const Device& device, int top) {
  std::vector<Entrant> entrants;
  for (const Contender& contender :
       cublas.contenders(workload.sets.front(), workload.request, workload.cublas_workspace, std::max(top, 1))) {
    // This shows only that it was asked for the same thing. Its accuracy is its own affair.
    const Verdict verdict = verify(contender, workload, device, 0.5);
    if (entrants.empty() && !verdict.fault.empty()) fail("cuBLASLt's own result: {}", verdict.fault);
    if (!verdict.fault.empty()) continue;
    const double expected_us = entrants.empty() ? probe_us(contender, workload, device) : entrants.front().us;
    entrants.push_back({{contender, screen_us(contender, workload, device, expected_us)}});
  }
  keep_finalists(entrants);
  return entrants;
}

// Verifies and screens one candidate. A refusal is its own failure, but a fault on the GPU ends the row.
Screened screen(const gemm::Choice& choice, const Contender& contender, const Workload& workload, const Device& device,
                double expected_us) {
  Screened screened{choice};
  try {
    screened.fault = verify(contender, workload, device, error_limit(workload)).fault;
    screened.us = screen_us(contender, workload, device, expected_us);
  } catch (const std::runtime_error& error) {
    if (!device.recover()) fail("{}: {}", describe(choice), error.what());
    screened.fault = error.what();
  }
  return screened;
}

void fill_in(Result& result, const Settings& settings, const Cublas& cublas, Device& device, const Observer& observe) {
  const std::vector<gemm::Choice> ways = ways_to_run(result.shape, settings.kernel, settings.candidates());
  result.choice = ways.front();
  Arena arena = device.arena(memory_needed(result.shape, device));
  const Workload workload(result.shape, arena, device.properties.l2CacheSize);
  workload.fill(device);
  compute_expected_sums(workload, cublas, device);

  const Contender chosen = gemm_contender(workload, device, settings.kernel);
  const Verdict verdict = verify(chosen, workload, device, error_limit(workload));
  result.error = verdict.error;
  result.fault = verdict.fault;
  std::vector<Entrant> ours{{{chosen, probe_us(chosen, workload, device)}, &ways.front()}};
  std::vector<Entrant> theirs = enter_cublas(workload, cublas, device, settings.top);

  if (settings.all_kernels) {
    for (const gemm::Choice& way : ways) {
      const Contender forced = gemm_contender(workload, device, settings.kernel, &way);
      Screened screened = screen(way, forced, workload, device, ours.front().us);
      if (!theirs.empty()) screened.cublas_us = theirs.front().us;
      observe(result.shape, screened);
      if (screened.fault.empty() && &way != &ways.front()) ours.push_back({{forced, screened.us.value()}, &way});
      if (!screened.fault.empty() && result.fault.empty()) result.fault = describe(way) + ": " + screened.fault;
    }
    keep_finalists(ours);
  }

  std::vector<Timed*> field;
  for (std::vector<Entrant>* side : {&ours, &theirs})
    for (Entrant& entrant : *side) field.push_back(&entrant);
  race(field, workload, device, settings.rounds);

  result.gemm_us = ours.front().us;
  const Entrant& best = *std::ranges::min_element(ours, {}, &Timed::us);
  result.best = *best.choice;
  if (settings.all_kernels) result.best_us = best.us;
  if (theirs.empty()) return;
  result.cublas_us = theirs.front().us;
  if (settings.top > 0) result.cublas_best_us = std::ranges::min_element(theirs, {}, &Timed::us)->us;
}

// A row that cannot run is a Result with a fault.
export Result measure(const Shape& shape, const Settings& settings, const Cublas& cublas, Device& device,
                      const Observer& observe) {
  Result result{shape};
  try {
    fill_in(result, settings, cublas, device, observe);
  } catch (const std::runtime_error& error) {
    result.fault = error.what();
  }
  return result;
}

} // namespace bench
