// What the program can be asked to do. Each command returns whether all went well.
module;
#include "kernels.hpp"

#include <algorithm>
#include <format>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <vector>
export module bench.commands;

import bench.csv;
import bench.cublas;
import bench.device;
import bench.host_cost;
import bench.measure;
import bench.output;
import bench.report;
import bench.shape;
import bench.workload;
import gemm;

export namespace bench {

// The fields of a Config that a shape does not give, as they were typed.
struct ConfigText {
  std::string arch{name(gemm::build_arch)};
  std::string alignments = "0x0x0";
  std::string accumulator = "automatic";
  std::string math = "automatic";
  std::string tile = "0x0x0";
  std::string cluster = "0x0";
  int stages = 0;
  std::string schedule = "automatic";
  std::string warp_tile = "0x0x0";
  std::string instruction = "0x0x0";
};

} // namespace bench

namespace bench {

// Such as 128x256x64, or 8,8,4.
std::vector<int> parse_numbers(std::string_view flag, const std::string& text, std::size_t count) {
  const Cells cells = split(lower_case(text), text.find(',') == std::string::npos ? 'x' : ',').value_or(Cells{});
  if (cells.size() != count) fail("{} is '{}', but it must be {} numbers joined by x or by commas", flag, text, count);
  std::vector<int> numbers;
  for (const std::string& cell : cells)
    numbers.push_back(static_cast<int>(parse_count(std::format("a part of {}", flag), cell, 0)));
  return numbers;
}

gemm::Tile parse_tile(std::string_view flag, const std::string& text) {
  const std::vector<int> sides = parse_numbers(flag, text, 3);
  return {sides[0], sides[1], sides[2]};
}

export gemm::Config parse_config(const Shape& formats, const ConfigText& text) {
  using gemm::Arch, gemm::Math, gemm::Schedule;
  const std::vector<int> alignments = parse_numbers("--alignments", text.alignments, 3);
  const std::vector<int> cluster = parse_numbers("--cluster", text.cluster, 2);
  return {
      .arch = parse_name("--arch", text.arch, {Arch::sm75, Arch::sm80, Arch::sm86, Arch::sm89, Arch::sm90}),
      .a = {formats.a, formats.orders[0], alignments[0]},
      .b = {formats.b, formats.orders[1], alignments[1]},
      .d = {formats.output, formats.orders[2], alignments[2]},
      .accumulator = parse_name("--accumulator", text.accumulator,
                                {Type::automatic, Type::f16, Type::f32, Type::f64, Type::c32, Type::c64, Type::s32}),
      .math = parse_name("--math", text.math, {Math::automatic, Math::wgmma, Math::mma, Math::wmma, Math::simt}),
      .tile = parse_tile("--tile", text.tile),
      .cluster = {cluster[0], cluster[1]},
      .stages = text.stages,
      .schedule = parse_name("--schedule", text.schedule,
                             {Schedule::automatic, Schedule::cooperative, Schedule::pingpong, Schedule::cooperative_n}),
      .warp_tile = parse_tile("--warp-tile", text.warp_tile),
      .instruction = parse_tile("--instruction", text.instruction),
      .fast_accumulation = formats.mode == Mode::fast_accumulation,
      .groups = groups_of(formats.mode),
      .gather = gathers(formats.mode),
      .split_precision = formats.mode == Mode::split_precision};
}

export gemm::Config built_in_config(const std::string& kernel) {
  for (const gemm::BuiltIn& built_in : gemm::built_in_kernels())
    if (built_in.name == kernel) return built_in.config;
  fail("no built-in kernel is called '{}'; --list shows them", kernel);
}

export bool explain(const gemm::Config& config) {
  const gemm::Check verdict = gemm::check(config);
  say("{}\n\n{}", gemm::to_string(config),
      verdict.ok() ? gemm::to_string(gemm::plan(config)) : "invalid: " + verdict.message());
  return verdict.ok();
}

export bool list_kernels() {
  const auto print = [](const auto&... cells) { say("{:<40} {:<5} {:<6} {:<13} {:<10} {:<12} {:>6} {:>7}", cells...); };
  print("name", "input", "math", "schedule", "loader", "tile", "stages", "shared");
  for (const gemm::BuiltIn& kernel : gemm::built_in_kernels()) {
    const gemm::Plan plan = gemm::plan(kernel.config);
    print(kernel.name, name(plan.a.type), name(plan.math), plan.math == gemm::Math::wgmma ? name(plan.schedule) : "",
          name(plan.loader), std::format("{}x{}x{}", plan.tile.m, plan.tile.n, plan.tile.k), plan.stages,
          plan.shared.total_bytes);
  }
  return true;
}

export struct Run {
  std::vector<Shape> shapes;
  Method method;
  std::string results_path;
  std::string kernels_path;
  bool shows_configs = false;
  bool shows_host_cost = false;
  bool shows_distribution = false;
};

// Prints, as CSV, what would be chosen on an H100.
export bool dry_run(const Run& run) {
  bool all_ok = true;
  say("{},groups", choice_header());
  for (const Shape& shape : run.shapes) {
    try {
      const auto ways = ways_to_run(shape, run.method.kernel, run.method.candidates(), gemm::Gpu{});
      for (const gemm::Choice& way : ways) say("{},{}", join(to_cells(shape, way)), groups_cell(shape));
      if (run.shows_configs) print_choice("The choice", ways.front());
    } catch (const std::runtime_error& error) {
      std::cerr << std::format("gemm-bench: {} cannot run: {}\n", shape.name, error.what());
      all_ok = false;
    }
  }
  return all_ok;
}

bool measure_shapes(const Run& run, Device& device) {
  const Cublas cublas(device);
  std::size_t most_bytes = 0;
  for (const Shape& shape : run.shapes)
    if (const std::size_t bytes = memory_needed(shape, device); bytes < device.properties.totalGlobalMem / 4)
      most_bytes = std::max(most_bytes, bytes); // a larger row allocates for itself, and fails alone
  device.arena(most_bytes);

  // This comes before the files are opened, so that they keep their contents if it cannot be written.
  say("{}. A ratio is cuBLASLt's time over gemm's: above 1, gemm is faster.", device.properties.name);
  Report report(run.shapes, run.method, device.properties.name, run.results_path, run.kernels_path);
  const Observer observe = [&](const Shape& shape, const Screened& candidate) { report.add(shape, candidate); };
  for (const Shape& shape : run.shapes) {
    const std::vector<Result> results = measure(shape, run.method, cublas, device, observe);
    for (const Result& result : results) report.add(result);
    if (!device.recover()) fail("a kernel faulted in {}, and the GPU takes no more work from this process", shape.name);
    const Result& first = results.front();
    if (run.shows_configs && first.gemm_us) print_choice("The choice", first.choice);
    if (run.shows_configs && first.best_us && first.best_us < first.gemm_us) print_choice("The fastest", first.best);
  }
  if (!run.shows_configs) report.print_groups();
  if (run.shows_distribution) report.print_distribution();
  return report.all_ok();
}

void print_host_cost(const HostCosts& costs) {
  const auto print = [](std::string_view label, const HostCost& cost) {
    say("Host time for {}: gemm::matmul {:.2f} us, cublasGemmEx {:.2f} us; gemm takes {:.2f} of cuBLAS's.", label,
        cost.gemm_us, cost.cublas_us, cost.gemm_us / cost.cublas_us);
  };
  print("a call", costs.repeated);
  print("a call with an unseen shape", costs.unseen);
  say("Host time for gemm::workspace_bytes: {:.2f} us with a repeated shape, {:.2f} us with an unseen one.",
      costs.repeated.workspace_bytes_us, costs.unseen.workspace_bytes_us);
}

export bool benchmark(const Run& run) {
  Device device;
  const bool all_ok = run.shapes.empty() || measure_shapes(run, device);
  if (run.shows_host_cost) print_host_cost(measure_host_cost(device));
  return all_ok;
}

} // namespace bench
