// Results as a table for people and as CSV.
module;
#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>
export module bench.report;

import bench.csv;
import bench.device;
import bench.measure;
export import bench.output;
import bench.shape;
import bench.timing;
import gemm;

namespace bench {

using Figure = std::optional<double>;

std::string fixed(Figure value, int decimals) { return value ? std::format("{:.{}f}", *value, decimals) : ""; }
std::string rough(Figure value) { return value ? std::format("{:.1e}", *value) : ""; }
std::string precise(Figure value) { return fixed(value, 7); }
std::string percent(Figure value) { return value ? std::format("{:.1f}%", 100 * *value) : ""; }
std::string change(Figure ratio) { return ratio ? std::format("{:+.1f}%", 100 * (*ratio - 1)) : ""; }
std::string flag(bool value) { return value ? "1" : "0"; }

Figure over_gemm(Figure value, const Result& row) { return value && row.gemm_us ? *value / *row.gemm_us : Figure{}; }
Figure ratio(const Result& row) { return over_gemm(row.cublas_us, row); }
Figure ratio_best(const Result& row) { return over_gemm(row.cublas_best_us, row); }
Figure no_workspace_ratio(const Result& row) { return over_gemm(row.no_workspace_us, row); }
Figure tflops(const Result& row) { return over_gemm(row.shape.operations() / 1e6, row); }
Figure loss(const Result& row) { return row.gemm_us && row.best_us ? *row.gemm_us / *row.best_us - 1 : Figure{}; }

// The figures of the rows that are ok and have one.
std::vector<double> figures(const std::vector<Result>& rows, Figure (*figure)(const Result&)) {
  std::vector<double> values;
  for (const Result& row : rows)
    if (const Figure value = figure(row); value && row.fault.empty()) values.push_back(*value);
  return values;
}

Figure mean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return values.empty() ? Figure{} : sum / static_cast<double>(values.size());
}

Figure geometric_mean(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  const Figure logarithm = mean(values);
  return logarithm ? std::exp(*logarithm) : Figure{};
}

export std::string choice_header() {
  return std::format("{},kernel,cluster_m,cluster_n,swapped,split_k,reduction,estimated_us", shape_header);
}

export Cells to_cells(const Shape& shape, const gemm::Choice& choice) {
  const gemm::Cluster cluster = gemm::plan(choice.config).cluster;
  Cells cells = to_cells(shape);
  cells.insert(cells.end(),
               {choice.kernel, std::to_string(cluster.m), std::to_string(cluster.n), flag(choice.swapped),
                std::to_string(choice.split_k), reduction_name(choice.reduction), fixed(choice.estimated_us, 3)});
  return cells;
}

// The config as C++, under comments that say how it is run.
export void print_choice(std::string_view label, const gemm::Choice& choice) {
  say("\n// {}: {}", label, describe(choice));
  for (const auto line : std::views::split(choice.why, '\n')) say("// {}", std::string_view(line.begin(), line.end()));
  if (choice.swapped) say("// Swapped: run<config>(b.transposed(), a.transposed(), d.transposed()).");
  if (choice.repacks_a || choice.repacks_b)
    say("// matmul first copies {} into the type, order and alignment below; run does not.", !choice.repacks_b ? "A"
                                                                                             : choice.repacks_a
                                                                                                 ? "A and B"
                                                                                                 : "B");
  if (choice.kernel.starts_with("direct"))
    say("// To run it, give matmul the option {{.kernel = \"{}\"}}, and not the Config below.", choice.kernel);
  if (choice.transposes) say("// This kernel reads a column-major A; run needs it in the order below.");
  if (choice.reduction != gemm::Reduction::automatic)
    say("// Options: {{{}.reduction = gemm::Reduction::{}}}",
        choice.reduction == gemm::Reduction::stream_k ? "" : std::format(".split_k = {}, ", choice.split_k),
        name(choice.reduction));
  say("inline constexpr auto config = {};", gemm::to_string(choice.config));
}

// What the cost model knows of the current GPU.
Cells describe_gpu() {
  gemm::Gpu gpu;
  require(gemm::current_gpu(gpu));
  std::string in_clusters;
  for (const int sms : gpu.sms_in_clusters) in_clusters += std::format("{}{}", in_clusters.empty() ? "" : " ", sms);
  return {std::to_string(gpu.sms), fixed(gpu.memory_gb_per_s, 0), in_clusters};
}

export class Report {
public:
  Report(const std::vector<Shape>& shapes, const Method& method, std::string card, const std::string& results_path,
         const std::string& kernels_path)
      : method_(method), card_(std::move(card)),
        results_(results_path, "group,name,gemm_us,cublas_us,ratio,error,ok,cublas_best_us,ratio_best,kernel,cluster,"
                               "swapped,split_k,reduction,tflops,card,best_kernel,best_us,loss,fault,setting,"
                               "gemm_joules,cublas_joules,no_workspace_us"),
        kernels_(kernels_path,
                 choice_header() +
                     ",us,ok,cublas_us,repacked,sms,memory_gb_per_s,sms_in_clusters,setting,joules,groups"),
        total_(shapes.size() * method.settings.size()) {
    for (const Shape& shape : shapes) {
      group_width_ = std::clamp(shape.group.size(), group_width_, widest);
      name_width_ = std::clamp(shape.name.size(), name_width_, widest);
    }
    print_line("", "group", "name", "setting", {"gemm_us", "cublas_us", "ratio", "top", "TFLOP/s", "error"}, "kernel");
  }

  void add(const Shape& shape, const Screened& candidate) {
    Cells cells = to_cells(shape, candidate.choice);
    cells.insert(cells.end(), {fixed(candidate.us, 3), flag(candidate.fault.empty()), fixed(candidate.cublas_us, 3),
                               flag(candidate.choice.repacks_a || candidate.choice.repacks_b)});
    cells.insert(cells.end(), gpu_.begin(), gpu_.end());
    cells.insert(cells.end(),
                 {std::string(name(method_.settings.front())), precise(candidate.joules), groups_cell(shape)});
    kernels_.write(cells);
    if (!candidate.fault.empty()) say("FAILED {}, {}: {}", shape.name, describe(candidate.choice), candidate.fault);
  }

  void add(const Result& row) {
    rows_.push_back(row);
    const gemm::Choice& choice = row.choice;
    const bool chose = !choice.kernel.empty();
    const gemm::Cluster cluster = gemm::plan(choice.config).cluster;
    const auto if_chosen = [&](const std::string& text) { return chose ? text : ""; };
    results_.write({row.shape.group,
                    row.shape.name,
                    fixed(row.gemm_us, 3),
                    fixed(row.cublas_us, 3),
                    fixed(ratio(row), 4),
                    rough(row.error),
                    flag(row.fault.empty()),
                    fixed(row.cublas_best_us, 3),
                    fixed(ratio_best(row), 4),
                    choice.kernel,
                    if_chosen(std::format("{}x{}", cluster.m, cluster.n)),
                    if_chosen(flag(choice.swapped)),
                    if_chosen(std::to_string(choice.split_k)),
                    if_chosen(reduction_name(choice.reduction)),
                    fixed(tflops(row), 2),
                    card_,
                    row.best_us ? describe(row.best) : "",
                    fixed(row.best_us, 3),
                    fixed(loss(row), 4),
                    row.fault,
                    std::string(name(row.setting)),
                    precise(row.gemm_joules),
                    precise(row.cublas_joules),
                    fixed(row.no_workspace_us, 3)});

    std::string remarks = if_chosen(describe(choice));
    if (loss(row) > 0) remarks += std::format("; loses {} to {}", percent(loss(row)), describe(row.best));
    if (row.no_workspace_us) remarks += std::format("; {} without a workspace", change(no_workspace_ratio(row)));
    if (row.gemm_joules) remarks += std::format("; {:.4g} J", *row.gemm_joules);
    if (row.cublas_joules) remarks += std::format(", cuBLASLt {:.4g} J", *row.cublas_joules);
    if (!row.fault.empty()) remarks += std::format("{}FAILED: {}", if_chosen("; "), row.fault);
    print_line(std::format("{}/{}", rows_.size(), total_), row.shape.group, row.shape.name, name(row.setting),
               {fixed(row.gemm_us, 2), row.gemm_us && !row.cublas_us ? "refused" : fixed(row.cublas_us, 2),
                fixed(ratio(row), 3), fixed(ratio_best(row), 3), fixed(tflops(row), 1), rough(row.error)},
               remarks);
  }

  void print_groups() const {
    for (const Setting setting : method_.settings) print_groups(setting);
    if (!all_ok()) say("{} of {} rows FAILED, and are not in the means.", total_ - count_ok(rows_), total_);
  }

  // Of the first setting's ratios.
  void print_distribution() const {
    constexpr std::size_t most_named = 15;
    std::vector<Result> rows;
    std::ranges::copy_if(rows_, std::back_inserter(rows), [&](const Result& row) {
      return row.setting == method_.settings.front() && row.fault.empty() && ratio(row);
    });
    if (rows.empty()) return;
    std::ranges::sort(rows, {}, ratio);
    const std::vector<double> ratios = figures(rows, ratio);
    say("\n{} problems have a ratio, and their geometric mean is {}.", rows.size(), fixed(geometric_mean(ratios), 3));
    for (const double bound : {0.6, 0.8, 0.9, 1.0, 1.25, 1.5, 2.0, 4.0}) {
      const auto below = std::ranges::lower_bound(ratios, bound) - ratios.begin();
      say("  below {:<4} {:>6} {:>7}", bound, below,
          percent(static_cast<double>(below) / static_cast<double>(rows.size())));
    }
    say("The worst:");
    for (const Result& row : rows | std::views::take(most_named))
      say("  {} {:<{}} {:<{}} {:>8} us  {}", fixed(ratio(row), 3), row.shape.group, group_width_, row.shape.name,
          name_width_, fixed(row.gemm_us, 2), describe(row.choice));
  }

  [[nodiscard]] bool all_ok() const { return count_ok(rows_) == total_; }

private:
  static constexpr std::size_t widest = 60; // a longer name sticks out, rather than padding every other row

  Method method_;
  std::string card_;
  Cells gpu_ = describe_gpu();
  CsvFile results_;
  CsvFile kernels_;
  std::size_t total_;
  std::size_t group_width_ = 5;
  std::size_t name_width_ = 4;
  std::vector<Result> rows_;

  static std::size_t count_ok(const std::vector<Result>& rows) {
    return std::ranges::count(rows, std::string(), &Result::fault);
  }

  void print_groups(Setting setting) const {
    std::vector<Result> rows;
    std::ranges::copy_if(rows_, std::back_inserter(rows), [&](const Result& row) { return row.setting == setting; });
    const auto print = [&](const Cells& cells) {
      say("{:<{}} {:>5} {:>8} {:>8}{}{}{}", cells[0], group_width_, cells[1], cells[2], cells[3],
          method_.top > 0 ? std::format(" {:>8}", cells[4]) : "",
          method_.all_kernels ? std::format(" {:>10}", cells[5]) : "",
          method_.no_workspace ? std::format(" {:>13} {:>7}", cells[6], cells[7]) : "");
    };
    say("\nIn the {} setting:", name(setting));
    print({"group", "ok", "geomean", "minimum", std::format("top {}", method_.top), "mean loss", "no workspace",
           "worst"});
    std::map<std::string, std::vector<Result>> groups;
    for (const Result& row : rows) groups[row.shape.group].push_back(row);
    for (const Result& first : rows) {
      const std::vector<Result> group = std::exchange(groups[first.shape.group], {});
      if (group.empty()) continue; // an earlier row has printed it
      const std::vector<double> without = figures(group, no_workspace_ratio);
      const std::vector<double> ratios = figures(group, ratio);
      print({first.shape.group, std::format("{}/{}", count_ok(group), group.size()), fixed(geometric_mean(ratios), 3),
             fixed(ratios.empty() ? Figure{} : std::ranges::min(ratios), 3),
             fixed(geometric_mean(figures(group, ratio_best)), 3), percent(mean(figures(group, loss))),
             change(geometric_mean(without)), change(without.empty() ? Figure{} : std::ranges::max(without))});
    }
    if (const Figure lost = mean(figures(rows, loss)))
      say("The choice loses {} to the best candidate, on average.", percent(lost));
  }

  void print_line(std::string_view progress, std::string_view group, std::string_view name, std::string_view setting,
                  const Cells& numbers, std::string_view remarks) const {
    say("{:>7} {:<{}} {:<{}} {:<9} {:>8} {:>9} {:>6}{} {:>7} {:>7}  {}", progress, group, group_width_, name,
        name_width_, setting, numbers[0], numbers[1], numbers[2],
        method_.top > 0 ? std::format(" {:>6}", numbers[3]) : "", numbers[4], numbers[5], remarks);
  }
};

} // namespace bench
