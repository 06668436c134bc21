// The timings that the cost model is fitted to: those of `gemm-bench --kernels-csv`, or their compact form.
module;
#include <CLI/TypeTools.hpp>

#include <algorithm>
#include <cmath>
#include <format>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>
export module bench.timings_file;

import bench.csv;
import bench.output;
import bench.shape;
import gemm;

export namespace bench {

struct Candidate {
  std::string kernel;
  gemm::Cluster cluster;
  bool swapped = false;
  int split_k = 1;
  gemm::Reduction reduction = gemm::Reduction::automatic;

  bool operator==(const Candidate&) const = default;
};

struct TimedCandidate {
  Candidate way;
  double us;
};

// One problem on one GPU.
struct Recorded {
  Shape shape;
  gemm::Gpu gpu;
  std::vector<TimedCandidate> candidates;
};

// By the cells that name the problem and the GPU.
using Timings = std::map<Cells, Recorded>;

} // namespace bench

namespace bench {

using Row = std::map<std::string, std::string>;

const Cells problem_titles{"input", "output",          "layouts",        "m", "n", "k", "batch", "mode",
                           "sms",   "memory_gb_per_s", "sms_in_clusters"};

void add(Timings& timings, const Row& row) {
  const auto cell = [&](const std::string& title) {
    if (!row.contains(title)) fail("there is no column '{}', which gemm-bench --kernels-csv writes", title);
    return row.at(title);
  };
  const auto is_not = [&](const std::string& title, const char* value) {
    return row.contains(title) && cell(title) != value;
  };
  const auto count = [&](const std::string& title) { return static_cast<int>(parse_count(title, cell(title))); };
  const auto figure = [&](const std::string& title) {
    double value = 0;
    if (!CLI::detail::lexical_cast(cell(title), value) || !(value > 0) || std::isinf(value))
      fail("{} is '{}', but it must be a number above 0, with a decimal point", title, cell(title));
    return value;
  };
  if (is_not("ok", "1") || is_not("repacked", "0")) return;            // a repacking pass is estimated apart
  if (is_not("groups", "") || cell("mode") == "pointer_array") return; // the constants are those of dense products
  if (cell("kernel").starts_with("direct-")) return;                   // they have a model of their own
  if (is_not("setting", "between")) fail("the setting is '{}', but the model is of 'between'", cell("setting"));
  Cells key;
  for (const std::string& title : problem_titles) key.push_back(cell(title));
  Recorded& recorded = timings[key];
  recorded.shape = parse_shape({"", "", key[0], key[1], key[2], key[3], key[4], key[5], key[6], key[7]});
  recorded.gpu = {.sms = count("sms"), .memory_gb_per_s = figure("memory_gb_per_s")};
  std::istringstream in_clusters(cell("sms_in_clusters"));
  for (int& sms : recorded.gpu.sms_in_clusters) in_clusters >> sms;

  using enum gemm::Reduction;
  const Candidate way{cell("kernel"),
                      {count("cluster_m"), count("cluster_n")},
                      cell("swapped") == "1",
                      count("split_k"),
                      cell("reduction") == "none"
                          ? automatic
                          : parse_name("reduction", cell("reduction"), {parallel, serial, cluster, stream_k})};
  const auto known = std::ranges::find(recorded.candidates, way, &TimedCandidate::way);
  if (known == recorded.candidates.end()) recorded.candidates.push_back({way, figure("us")});
  else known->us = std::sqrt(known->us * figure("us")); // it was timed in two runs
}

// A row whose `input` is empty has the problem and the GPU of the row above.
export void read_timings(Timings& timings, const std::string& path) {
  std::ifstream file(path);
  Cells titles;
  Row row;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) try {
      if (line.ends_with('\r')) line.pop_back();
      const Cells cells = split(line, ',').value_or(Cells{line});
      if (std::ranges::all_of(cells, &std::string::empty)) continue;
      if (titles.empty()) {
        if (cells.size() < 2) fail("the first line must be the header, with commas between the titles");
        titles = cells;
        continue;
      }
      if (cells.size() != titles.size()) fail("it has {} cells, and the header {}", cells.size(), titles.size());
      const Row above = std::exchange(row, {});
      for (std::size_t index = 0; index < cells.size(); ++index) row[lower_case(titles[index])] = cells[index];
      if (row.contains("input") && row["input"].empty() && !above.empty())
        for (const std::string& title : problem_titles) row[title] = above.at(title);
      add(timings, row);
    } catch (const std::runtime_error& error) {
      fail("{}, line {}: {}", path, number, error.what());
    }
}

// Names each problem once.
export void write_timings(const Timings& timings, const std::string& path) {
  CsvFile file(path, join(problem_titles) + ",kernel,cluster_m,cluster_n,swapped,split_k,reduction,us");
  for (const auto& [key, recorded] : timings)
    for (const auto& [way, us] : recorded.candidates) {
      Cells cells = &way == &recorded.candidates.front().way ? key : Cells(key.size());
      cells.insert(cells.end(),
                   {way.kernel, std::to_string(way.cluster.m), std::to_string(way.cluster.n), way.swapped ? "1" : "0",
                    std::to_string(way.split_k), reduction_name(way.reduction), std::format("{:.4g}", us)});
      file.write(cells);
    }
}

} // namespace bench
