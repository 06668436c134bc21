// One row, from its operands to its figures.
module;
#include "kernels.hpp"

#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>
export module bench.measure;

import bench.csv;
import bench.cublas;
import bench.device;
import bench.peer;
import bench.shape;
import bench.timing;
import bench.verify;
import bench.workload;
import gemm;

export namespace bench {

// How each row is measured.
struct Method {
  std::vector<Setting> settings{Setting::between}; // candidates are screened in the first
  int rounds = 10;
  int top = 0; // how many of cuBLASLt's algorithms compete for its best time
  std::string kernel;
  bool all_kernels = false;
  std::size_t max_candidates = 0; // all
  bool no_workspace = false;      // whether gemm is also timed without one

  [[nodiscard]] std::size_t candidates() const {
    return !all_kernels ? 1 : max_candidates == 0 ? SIZE_MAX : max_candidates;
  }
};

// A candidate after the quick screen. cuBLASLt's time is from the same screen.
struct Screened {
  gemm::Choice choice;
  std::optional<double> us{};
  std::optional<double> joules{};
  std::optional<double> cublas_us{};
  std::string fault{};
};

// A row in one setting.
struct Result {
  Shape shape;
  Setting setting = Setting::between;
  gemm::Choice choice{};
  gemm::Choice best{}; // the fastest candidate
  std::optional<double> gemm_us{};
  std::optional<double> best_us{};
  std::optional<double> no_workspace_us{};
  std::optional<double> cublas_us{};
  std::optional<double> cublas_best_us{};
  std::optional<double> gemm_joules{};
  std::optional<double> cublas_joules{};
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
constexpr double hopeless = 1.05;    // a screened time this many times the fastest does not win the race

struct Entrant : Timed {
  const gemm::Choice* choice = nullptr;
};

// Keeps the first entrant, which is its library's own choice, and the fastest few.
void keep_finalists(std::vector<Entrant>& entrants) {
  if (entrants.empty()) return;
  const double limit_us = hopeless * std::ranges::min(entrants, {}, &Timed::us).us;
  std::ranges::sort(entrants.begin() + 1, entrants.end(), {}, &Timed::us);
  while (entrants.size() > finalists + 1 || (entrants.size() > 1 && entrants.back().us > limit_us)) entrants.pop_back();
}

// cuBLASLt's first choice, then the best of its others.
std::vector<Entrant> enter_cublas(const Workload& workload, const Cublas& cublas, const Device& device,
                                  const Method& method) {
  std::vector<Entrant> entrants;
  for (const Contender& contender : peers(workload, cublas, device, std::max(method.top, 1))) {
    // This shows only that it was asked for the same thing. Its accuracy is its own affair.
    const Verdict verdict = verify(contender, workload, device, 0.5);
    if (entrants.empty() && !verdict.fault.empty()) fail("cuBLASLt's own result: {}", verdict.fault);
    if (verdict.fault.empty()) entrants.push_back({{contender}});
  }
  if (entrants.empty()) return entrants;
  entrants.front().us = probe_us(entrants.front().contender, workload, device);
  if (entrants.size() == 1) return entrants;
  // Half a second for each algorithm would be too long just to find the finalists.
  const Setting setting = method.settings.front() == Setting::sustained ? Setting::chain : method.settings.front();
  const Screen screen(setting, workload, device, entrants.front().us);
  for (Entrant& entrant : entrants) entrant.us = screen(entrant.contender).us;
  keep_finalists(entrants);
  return entrants;
}

// Verifies and screens one candidate. A refusal is its own failure, but a fault on the GPU ends the row.
Screened try_out(const gemm::Choice& choice, const Contender& contender, const Workload& workload, const Device& device,
                 const Screen& screen) {
  Screened screened{choice};
  try {
    screened.fault = verify(contender, workload, device, error_limit(workload)).fault;
    const Cost cost = screen(contender);
    screened.us = cost.us;
    screened.joules = cost.joules;
  } catch (const std::runtime_error& error) {
    if (!device.recover()) fail("{}: {}", describe(choice), error.what());
    screened.fault = error.what();
  }
  return screened;
}

Contender without_workspace(const Workload& workload, const Device& device, const Method& method) {
  return gemm_contender(workload, device, method.kernel, nullptr, Scratch::its_own);
}

// Races both sides' entrants in the result's setting, and fills in its figures.
void time_row(Result& result, const std::vector<Entrant>& ours, const std::vector<Entrant>& theirs,
              const Method& method, const Workload& workload, const Device& device) {
  std::vector<Timed> field(ours.begin(), ours.end());
  field.insert(field.end(), theirs.begin(), theirs.end());
  if (method.no_workspace) field.push_back({without_workspace(workload, device, method), ours.front().us});
  const std::vector<Cost> costs = race(result.setting, field, workload, device, method.rounds);
  const auto our_costs = std::span(costs).first(ours.size());
  const auto their_costs = std::span(costs).subspan(ours.size(), theirs.size());

  result.gemm_us = our_costs.front().us;
  result.gemm_joules = our_costs.front().joules;
  const auto best = std::ranges::min_element(our_costs, {}, &Cost::us);
  result.best = *ours[best - our_costs.begin()].choice;
  if (method.all_kernels) result.best_us = best->us;
  if (method.no_workspace) result.no_workspace_us = costs.back().us;
  if (theirs.empty()) return;
  result.cublas_us = their_costs.front().us;
  result.cublas_joules = their_costs.front().joules;
  if (method.top > 0) result.cublas_best_us = std::ranges::min(their_costs, {}, &Cost::us).us;
}

// `row` takes what holds in every setting, and `results` a copy of it for each setting that has been timed.
void fill_in(Result& row, std::vector<Result>& results, const Method& method, const Cublas& cublas, Device& device,
             const Observer& observe) {
  const std::vector<gemm::Choice> ways = ways_to_run(row.shape, method.kernel, method.candidates());
  row.choice = ways.front();
  Arena arena = device.arena(memory_needed(row.shape, device));
  const Workload workload(row.shape, arena, device.properties.l2CacheSize);
  workload.fill(device);
  compute_expected_sums(workload, cublas, device);

  const Contender chosen = gemm_contender(workload, device, method.kernel);
  const Verdict verdict = verify(chosen, workload, device, error_limit(workload));
  row.error = verdict.error;
  row.fault = verdict.fault;
  if (method.no_workspace) {
    const Verdict without =
        verify(without_workspace(workload, device, method), workload, device, error_limit(workload));
    if (row.fault.empty() && !without.fault.empty()) row.fault = "without a workspace: " + without.fault;
  }
  std::vector<Entrant> ours{{{chosen, probe_us(chosen, workload, device)}, &ways.front()}};
  const std::vector<Entrant> theirs = enter_cublas(workload, cublas, device, method);

  if (method.all_kernels) {
    const Screen screen(method.settings.front(), workload, device, ours.front().us);
    const auto cublas_us = theirs.empty() ? std::nullopt : std::optional(screen(theirs.front().contender).us);
    for (const gemm::Choice& way : ways) {
      const Contender forced = gemm_contender(workload, device, method.kernel, &way);
      Screened screened = try_out(way, forced, workload, device, screen);
      screened.cublas_us = cublas_us;
      observe(row.shape, screened);
      if (!screened.fault.empty() && row.fault.empty()) row.fault = describe(way) + ": " + screened.fault;
      if (!screened.fault.empty() || !screened.us) continue;
      if (&way == &ways.front()) ours.front().us = *screened.us;
      else ours.push_back({{forced, *screened.us}, &way});
    }
    keep_finalists(ours);
  }

  for (const Setting setting : method.settings) {
    Result result = row;
    result.setting = setting;
    time_row(result, ours, theirs, method, workload, device);
    results.push_back(result);
  }
}

// Verifies a shape once, and gives a Result for each setting. One that could not be timed has a fault.
export std::vector<Result> measure(const Shape& shape, const Method& method, const Cublas& cublas, Device& device,
                                   const Observer& observe) {
  Result row{shape};
  std::vector<Result> results;
  try {
    fill_in(row, results, method, cublas, device, observe);
  } catch (const std::runtime_error& error) {
    row.fault = error.what();
  }
  while (results.size() < method.settings.size()) {
    row.setting = method.settings[results.size()];
    results.push_back(row);
  }
  return results;
}

} // namespace bench
