// gemm-fit-costs: fits the cost model's constants to the timings that `gemm-bench --kernels-csv` writes.
#include "../runtime/chooser/cost_model.hpp"
#include "../runtime/shape_of.hpp"
#include "kernels.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>
#include <format>
#include <fstream>
#include <iostream>
#include <map>
#include <regex>
#include <sstream>

import bench.commands;
import bench.csv;
import bench.device;
import bench.output;
import bench.timings_file;
import bench.workload;
import gemm;

namespace {

using namespace gemm::detail;
using Constants = std::array<double, sizeof(CostConstants) / sizeof(double)>;

struct Kernel {
  KernelSet set;
  KernelFigures figures{set.build};
};

// A candidate, as the cost model takes it.
struct Timing {
  const Kernel* kernel;
  Shape shape;
  gemm::Gpu gpu;
  Tiling tiling;
  double us;
  bool leads = false; // no other strategy of its kernel and orientation was faster
};
using Problems = std::vector<std::vector<Timing>>;

Problem problem_of(const bench::Recorded& recorded) {
  bench::Arena nowhere;
  const bench::Workload workload(recorded.shape, nowhere, 0);
  return with_views(workload.sets.front(), recorded.shape.mode, [&](const auto&... views) {
    return Problem{views..., workload.options(workload.sets.front(), "")};
  });
}

const Kernel& kernel_named(const std::string& name) {
  static std::map<std::string, Kernel> kernels;
  if (!kernels.contains(name)) kernels.emplace(name, Kernel{{{gemm::plan(bench::built_in_config(name)), true}, {}}});
  return kernels.at(name);
}

std::vector<Timing> timings_of(const bench::Recorded& recorded) {
  const Problem problem = problem_of(recorded);
  std::vector<Timing> timings;
  for (const auto& [way, us] : recorded.candidates) {
    Timing timing{
        &kernel_named(way.kernel), shape_of(way.swapped ? transposed(problem) : problem), recorded.gpu, {}, us};
    const gemm::Plan& plan = timing.kernel->set.build.plan;
    const Strategy strategy{way.cluster, way.split_k, split_of(way.reduction)};
    if (std::max(way.cluster.m, way.cluster.n) > max_cluster_blocks || way.split_k > max_split_k ||
        make_tiling(timing.kernel->set.build, narrowed(plan, strategy, timing.shape, timing.gpu), timing.shape,
                    timing.gpu, timing.tiling) != Obstacle::none)
      bench::fail("{} cannot run {} with the cluster and split of K that were recorded", way.kernel,
                  recorded.shape.name);
    timing.leads = std::ranges::none_of(recorded.candidates, [&](const bench::TimedCandidate& other) {
      return other.way.kernel == way.kernel && other.way.swapped == way.swapped && other.us < us;
    });
    timings.push_back(timing);
  }
  return timings;
}

// The library's own choices, shortlist and all, against the fastest that were recorded.
void score_library(const bench::Timings& timings) {
  double lost = 0;
  int found = 0;
  for (const auto& [key, recorded] : timings) {
    const auto& [a, b, d, options] = problem_of(recorded);
    const gemm::Choice choice = gemm::choose(a, b, d, options, recorded.gpu);
    const bench::Candidate way{choice.kernel, choice.config.cluster, choice.swapped, choice.split_k, choice.reduction};
    const auto chosen = std::ranges::find(recorded.candidates, way, &bench::TimedCandidate::way);
    if (chosen == recorded.candidates.end()) continue;
    lost += chosen->us / std::ranges::min_element(recorded.candidates, {}, &bench::TimedCandidate::us)->us - 1;
    ++found;
  }
  bench::say("matmul's choice was timed for {} of {} problems, and loses {:.1f}% there.", found, timings.size(),
             100 * lost / std::max(found, 1));
}

// The weighted mean and variance of errors, which are logarithms of an estimate over a time.
class Errors {
public:
  // Fast candidates count most, since only they are worth telling apart.
  void add(double error, double slowness) {
    const double weight = 1 / (slowness * slowness * slowness * slowness);
    weights_ += weight;
    sum_ += weight * error;
    squares_ += weight * error * error;
  }
  [[nodiscard]] double mean() const { return sum_ / weights_; }
  [[nodiscard]] double variance() const { return squares_ / weights_ - mean() * mean(); }

private:
  double weights_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

// Means over the problems.
struct Score {
  double loss = 0;          // of the least estimate, against the fastest candidate
  double soft_loss = 0;     // of a chooser that wavers between close estimates, which makes it smooth in the constants
  double scatter = 0;       // the variance of the errors
  double bias = 0;          // their mean, squared
  double rough_scatter = 0; // of the rough estimates that make the shortlist

  Score(const Problems& problems, const Constants& values) {
    constexpr double wavering = 0.015;
    const auto constants = std::bit_cast<CostConstants>(values);
    const double share = 1.0 / static_cast<double>(problems.size());
    std::vector<double> estimates;
    for (const std::vector<Timing>& timings : problems) {
      const double best_us = std::ranges::min_element(timings, {}, &Timing::us)->us;
      Errors errors;
      Errors rough_errors;
      estimates.clear();
      for (const Timing& t : timings) {
        const ProductFigures product{t.shape, t.gpu};
        const CostModel model(t.kernel->set, t.kernel->figures, product, constants);
        estimates.push_back(model.us(t.tiling));
        errors.add(std::log(estimates.back() / t.us), t.us / best_us);
        if (t.leads) rough_errors.add(std::log(model.rough_us(true) / t.us), t.us / best_us);
      }
      const auto least = std::ranges::min_element(estimates);
      double all_odds = 0;
      double lost = 0;
      for (std::size_t index = 0; index < timings.size(); ++index) {
        const double odds = std::exp((*least / estimates[index] - 1) / wavering);
        all_odds += odds;
        lost += odds * (timings[index].us / best_us - 1);
      }
      loss += share * (timings[least - estimates.begin()].us / best_us - 1);
      soft_loss += share * lost / all_odds;
      scatter += share * errors.variance();
      bias += share * errors.mean() * errors.mean();
      rough_scatter += share * rough_errors.variance();
    }
  }
};

// Coordinate descent, in ever smaller factors. A constant that the timings say little about stays near its old value.
Constants fit(const Problems& problems, const Constants& old) {
  const auto cost = [&](const Constants& constants) {
    const Score score(problems, constants);
    double drift = 0;
    for (std::size_t index = 0; index < old.size(); ++index)
      drift += std::pow(std::log(constants[index] / old[index]), 2);
    return score.soft_loss + 4 * score.scatter + 0.3 * score.bias + 0.5 * score.rough_scatter + 3e-5 * drift;
  };
  Constants best = old;
  double least = cost(best);
  for (const double step : {1.5, 1.2, 1.08, 1.03, 1.01})
    for (double before = INFINITY; least < 0.9995 * before;) {
      before = least;
      for (std::size_t index = 0; index < best.size(); ++index)
        for (const double factor : {step, 1 / step}) {
          Constants tried = best;
          tried[index] *= factor;
          if (const double now = cost(tried); now < least) std::tie(best, least) = std::tie(tried, now);
        }
    }
  return best;
}

// The header's text around its constants' values.
std::vector<std::string> read_header(const std::string& path) {
  std::ostringstream file;
  file << std::ifstream(path).rdbuf();
  const std::string text = file.str();
  const std::regex value(" = [0-9.e+-]+;");
  const std::vector<std::string> parts(std::sregex_token_iterator(text.begin(), text.end(), value, -1), {});
  if (parts.size() != Constants().size() + 1)
    bench::fail("{} does not hold the {} constants that this program was built with", path, Constants().size());
  return parts;
}

void report(std::string_view label, const Score& score) {
  bench::say("{}: the choice loses {:.1f}%, and estimates scatter by {:.1f}%.", label, 100 * score.loss,
             100 * std::sqrt(score.scatter));
}

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Scores the cost model on timings from gemm-bench --kernels-csv, and fits it to them.",
               "gemm-fit-costs");
  std::vector<std::string> paths;
  std::string header_path;
  std::string compact_path;
  app.add_option("timings", paths, "CSV files")->required()->check(CLI::ExistingFile);
  app.add_option("--rewrite", header_path, "Fit, and put the result into this cost_constants.hpp")
      ->check(CLI::ExistingFile);
  app.add_option("--compact", compact_path, "Write the timings into this one file, which names each problem once");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  bench::Timings timings;
  for (const std::string& path : paths) bench::read_timings(timings, path);
  Problems problems;
  for (const auto& [key, recorded] : timings) problems.push_back(timings_of(recorded));
  if (problems.empty()) bench::fail("the files hold no timing that is ok and not repacked");
  const auto old = std::bit_cast<Constants>(CostConstants{});
  report(std::format("{} problems", problems.size()), Score(problems, old));
  score_library(timings);
  if (!compact_path.empty()) bench::write_timings(timings, compact_path);
  if (header_path.empty()) return 0;

  const std::vector<std::string> parts = read_header(header_path);
  const Constants fitted = fit(problems, old);
  report("Fitted", Score(problems, fitted));
  std::ofstream header(header_path);
  for (std::size_t index = 0; index < fitted.size(); ++index)
    header << std::format("{} = {:.3g};", parts[index], fitted[index]);
  if (!(header << parts.back() << std::flush)) bench::fail("cannot write to {}", header_path);
} catch (const std::exception& error) {
  std::cerr << "gemm-fit-costs: " << error.what() << '\n';
  return 2;
}
