// gemm-fit-costs: fits the cost model's constants to the timings that `gemm-bench --kernels-csv` writes.
#include "../runtime/chooser/cost_model.hpp"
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
import bench.report;
import bench.shape;

namespace {

using gemm::detail::CostConstants, gemm::detail::Estimate, gemm::detail::Strategy, gemm::detail::Tiling;
using Constants = std::array<double, sizeof(CostConstants) / sizeof(double)>;
using Row = std::map<std::string, std::string>;

struct Timing {
  gemm::Plan plan;
  Strategy strategy;
  gemm::detail::Shape shape;
  gemm::Gpu gpu;
  Tiling tiling;
  double us;
};
using Problems = std::map<std::string, std::vector<Timing>>;

gemm::detail::Shape as_kernel_sees(const bench::Shape& shape, bool swapped) {
  const bool a_k_major = gemm::detail::is_k_major_a(shape.orders[0]);
  const bool b_k_major = gemm::detail::is_k_major_b(shape.orders[1]);
  const bool d_row_major = shape.orders[2] == gemm::Order::row_major;
  const bool biased = shape.mode == bench::Mode::bias_gelu;
  const bool gated = shape.mode == bench::Mode::swiglu;
  const gemm::detail::Shape seen{
      .m = shape.m,
      .n = shape.n,
      .k = shape.k,
      .batches = shape.batch,
      .a_k_major = a_k_major,
      .b_k_major = b_k_major,
      .a_batched = shape.batch > 1,
      .b_batched = shape.batch > 1,
      .a_splits_lines = (a_k_major ? shape.k : shape.m) * gemm::bits(shape.a) % 1024 != 0,
      .b_splits_lines = (b_k_major ? shape.k : shape.n) * gemm::bits(shape.b) % 1024 != 0,
      .d_row_major = d_row_major,
      .d_aligned = (d_row_major ? shape.n / (gated ? 2 : 1) : shape.m) * gemm::bits(shape.output) % 128 == 0,
      .d_type = shape.output,
      .activation = biased  ? gemm::Activation::gelu_tanh
                    : gated ? gemm::Activation::swiglu
                            : gemm::Activation::none,
      .terms = biased ? 1 : 0};
  return swapped ? seen.transposed() : seen;
}

void add(Problems& problems, const Row& row) {
  const auto cell = [&](const std::string& title) {
    if (!row.contains(title)) bench::fail("there is no column '{}', which gemm-bench --kernels-csv writes", title);
    return row.at(title);
  };
  const auto count = [&](const std::string& title) { return static_cast<int>(bench::parse_count(title, cell(title))); };
  const auto figure = [&](const std::string& title) {
    double value = 0;
    if (!CLI::detail::lexical_cast(cell(title), value) || !(value > 0) || std::isinf(value))
      bench::fail("{} is '{}', but it must be a number above 0, with a decimal point", title, cell(title));
    return value;
  };
  if (cell("ok") != "1" || cell("repacked") != "0") return; // a repacking pass is estimated apart
  const bench::Shape problem = bench::parse_shape({"", "", cell("input"), cell("output"), cell("layouts"), cell("m"),
                                                   cell("n"), cell("k"), cell("batch"), cell("mode")});
  gemm::Gpu gpu{.sms = count("sms"), .memory_gb_per_s = figure("memory_gb_per_s")};
  std::istringstream in_clusters(cell("sms_in_clusters"));
  for (int& sms : gpu.sms_in_clusters) in_clusters >> sms;

  if (std::max(count("cluster_m"), count("cluster_n")) > gemm::detail::max_cluster_blocks)
    bench::fail("a cluster has at most {} blocks", gemm::detail::max_cluster_blocks);

  using enum gemm::Reduction;
  const gemm::Plan plan = gemm::plan(bench::built_in_config(cell("kernel")));
  const gemm::detail::Shape shape = as_kernel_sees(problem, cell("swapped") == "1");
  const gemm::Reduction reduction =
      cell("reduction") == "none"
          ? automatic
          : bench::parse_name("reduction", cell("reduction"), {parallel, serial, cluster, stream_k});
  const Strategy strategy =
      narrowed(plan, Strategy{{count("cluster_m"), count("cluster_n")}, count("split_k"), reduction}, shape, gpu);
  const Tiling tiling(plan, strategy, shape, gpu);
  if (tiling.obstacle != gemm::detail::Obstacle::none) bench::fail("this cluster and split of K cannot run");
  const std::string on_gpu = bench::join({cell("sms"), cell("memory_gb_per_s"), cell("sms_in_clusters")});
  problems[bench::join(to_cells(problem)) + on_gpu].push_back({plan, strategy, shape, gpu, tiling, figure("us")});
}

void read(Problems& problems, const std::string& path) {
  std::ifstream file(path);
  bench::Cells titles;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) try {
      if (line.ends_with('\r')) line.pop_back();
      const bench::Cells cells = bench::split(line, ',').value_or(bench::Cells{line});
      if (std::ranges::all_of(cells, &std::string::empty)) continue;
      if (titles.empty()) {
        if (cells.size() < 2) bench::fail("the first line must be the header, with commas between the titles");
        titles = cells;
        continue;
      }
      if (cells.size() != titles.size()) bench::fail("it has {} cells, and the header {}", cells.size(), titles.size());
      Row row;
      for (std::size_t index = 0; index < cells.size(); ++index) row[bench::lower_case(titles[index])] = cells[index];
      add(problems, row);
    } catch (const std::runtime_error& error) {
      bench::fail("{}, line {}: {}", path, number, error.what());
    }
}

// Means over the problems. An error is the logarithm of an estimate over a time.
struct Score {
  double loss = 0;      // of the choice, against the fastest candidate
  double soft_loss = 0; // of a chooser that wavers between close estimates, which makes it smooth in the constants
  double scatter = 0;   // the variance of the errors, mainly of the fast candidates
  double bias = 0;      // their mean, squared

  Score(const Problems& problems, const Constants& constants) {
    constexpr double wavering = 0.015;
    const double share = 1.0 / static_cast<double>(problems.size());
    std::vector<double> estimates;
    for (const auto& [name, timings] : problems) {
      estimates.clear();
      for (const Timing& t : timings)
        estimates.push_back(std::log(
            Estimate(t.plan, t.strategy, t.shape, t.tiling, t.gpu, std::bit_cast<CostConstants>(constants)).us()));
      const double best_us = std::ranges::min_element(timings, {}, &Timing::us)->us;
      const auto least = std::ranges::min_element(estimates);
      double odds = 0, lost = 0, weight = 0, error = 0, square = 0; // NOLINT(readability-isolate-declaration)
      for (std::size_t index = 0; index < timings.size(); ++index) {
        const double slowness = timings[index].us / best_us;
        const double own_odds = std::exp((*least - estimates[index]) / wavering);
        const double own_error = estimates[index] - std::log(timings[index].us);
        const double own_weight = 1 / (slowness * slowness * slowness * slowness);
        odds += own_odds;
        lost += own_odds * (slowness - 1);
        weight += own_weight;
        error += own_weight * own_error;
        square += own_weight * own_error * own_error;
      }
      error /= weight;
      loss += share * (timings[least - estimates.begin()].us / best_us - 1);
      soft_loss += share * lost / odds;
      scatter += share * (square / weight - error * error);
      bias += share * error * error;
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
    return score.soft_loss + 4 * score.scatter + 0.3 * score.bias + 1e-4 * drift;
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
  app.add_option("timings", paths, "CSV files")->required()->check(CLI::ExistingFile);
  app.add_option("--rewrite", header_path, "Fit, and put the result into this cost_constants.hpp")
      ->check(CLI::ExistingFile);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  Problems problems;
  for (const std::string& path : paths) read(problems, path);
  if (problems.empty()) bench::fail("the files hold no timing that is ok and not repacked");
  const auto old = std::bit_cast<Constants>(CostConstants{});
  report(std::format("{} problems", problems.size()), Score(problems, old));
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
