// gemm-bench: verifies gemm::matmul, times it beside cuBLASLt, and explains configs. This file is its flags.
#include <CLI/CLI.hpp>
#include <unistd.h>

#include <filesystem>
#include <format>
#include <iostream>
#include <sstream>

import bench.commands;
import bench.csv;
import bench.output;
import bench.shape;
import bench.shapes_file;
import bench.survey;
import bench.timing;

namespace {

constexpr auto examples = R"(Examples:
  gemm-bench --shapes bench/shapes.csv --csv results.csv
  gemm-bench --shapes bench/shapes.csv --group decode --top 8 --setting between chain
  gemm-bench --shapes bench/shapes.csv --group medium --all-kernels --kernels-csv kernels.csv
  gemm-bench --m 777 --n 4096 --k 14336 --input bf16 --all-kernels
  gemm-bench --m 4096 --n 4096 --k 4096 --kernel f16-pingpong-128x192
  gemm-bench --m 1024 --n 1536 --k 2048 --input bf16 --mode groups_m --groups 128
  gemm-bench --survey 450 --rounds 3
  gemm-bench --explain --tile 128x256x64 --cluster 2x1 --stages 4

A setting says what comes before each product. --all-kernels screens in the first.
  between    An ordinary kernel that writes to its A, as in a model. That
             kernel's own time is taken off.
  chain      Another product, so that launches can overlap.
  cold       A write of 256 MB. One launch is timed.
  sustained  Half a second of products, with no rest. The energy is given too.

A shapes file is CSV with the columns group,name,input,output,layouts,m,n,k,batch
and, if wanted, mode and groups. Their values are those of the flags with the
same names.
It may have up to {} bytes, and up to {} cells (columns times rows).

The exit status is 1 if a row fails or a config is invalid, and 2 if the
command cannot be carried out or its output cannot be written.)";

// Leaves out which flags need or exclude each other: that drowns the help, and an error says it when it matters.
struct BriefHelp : CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string form = option->get_type_name();
    const std::string preset = option->get_default_str();
    return std::format(" {}{}", form.substr(0, form.find(':')), preset.empty() ? "" : " [" + preset + "]");
  }
};

struct Flags {
  bench::Run run;
  std::string shapes_path;
  std::vector<std::string> groups;
  std::vector<std::string> names;
  std::vector<std::string> settings{"between"};
  bench::ShapeText problem;
  bench::ConfigText config;
  int survey = 0;
  std::uint64_t seed = 1;
  bool dry_run = false;
  bool list = false;
  bool explain = false;
};

void declare(CLI::App& app, Flags& flags) {
  const auto heading = [&](const std::string& title) { app.option_defaults()->group(title); };
  const auto with_default = [&](const std::string& name, auto& value, const std::string& help, const char* form) {
    return app.add_option(name, value, help)->capture_default_str()->type_name(form);
  };

  heading("A file of problems");
  auto* shapes = with_default("--shapes", flags.shapes_path, "The problems to measure", "FILE");
  shapes->check(CLI::ExistingFile);
  app.add_option("--group", flags.groups, "Only the rows of these groups")->needs(shapes)->type_name("NAME");
  app.add_option("--name", flags.names, "Only the rows with these names")->needs(shapes)->type_name("NAME");

  heading("One problem");
  bench::ShapeText& problem = flags.problem;
  problem.group = "flags";
  problem.input = "f16";
  problem.layouts = "TNT";
  auto* m = with_default("--m", problem.m, "Rows of A and D", "N");
  auto* n = with_default("--n", problem.n, "Columns of B and D; swiglu halves D's", "N")->needs(m);
  auto* k = with_default("--k", problem.k, "Columns of A and rows of B", "N")->needs(m);
  m->needs(n, k)->excludes(shapes);
  with_default("--batch", problem.batch, "Products in the batch; 1 if not given", "N")->needs(m);
  with_default("--groups", problem.groups, "For a grouped mode: how many share M, or K, unevenly", "N")->needs(m);
  const std::array formats{
      with_default("--input", problem.input,
                   "f16, bf16, e4m3, e5m2, tf32, f32, f64, c32, c64, s8, u8, s4, u4, b1, or a pair such as s8xu8",
                   "TYPE"),
      with_default("--output", problem.output, "The input's type if not given; bf16 for fp8, s32 for integers", "TYPE"),
      with_default("--layouts", problem.layouts, "T (row-major) or N (column-major) for A, B and D", "ABD"),
      with_default("--mode,--epilogue", problem.mode,
                   "none, bias, bias_gelu, swiglu, fast_accumulation (fp8), popcount_xor (b1), residual, accumulate, "
                   "bias_gelu_keep, swiglu_keep, gelu_gradient, gelu_gradient_sums, swiglu_gradient, amax, "
                   "split_precision (f32 and c32), pointer_array, "
                   "or with --groups: groups_m, gather, gather_swiglu or groups_k",
                   "MODE")};
  for (auto* format : formats) format->excludes(shapes);

  heading("A survey");
  auto* survey = app.add_option("--survey", flags.survey,
                                "Draw N problems of all types, orders and sizes, and print the worst ratios");
  survey->check(CLI::Range(1, 100000))->type_name("N")->excludes(shapes, m);
  for (auto* format : formats) format->excludes(survey);
  with_default("--seed", flags.seed, "Of the draw", "N")->check(CLI::NonNegativeNumber)->needs(survey);

  heading("Measuring");
  auto& method = flags.run.method;
  app.add_option("--setting", flags.settings, "One or more of between, chain, cold and sustained")
      ->delimiter(',')
      ->default_str("between")
      ->type_name("NAME");
  auto* csv = with_default("--csv", flags.run.results_path, "Write a line for each problem and setting", "OUT");
  with_default("--rounds", method.rounds, "Samples for each median", "N")->check(CLI::Range(1, 1000));
  app.add_option("--top", method.top, "Also time the best of cuBLASLt's first N algorithms")
      ->check(CLI::Range(1, 64))
      ->type_name("N");
  app.add_flag("--no-workspace", method.no_workspace, "Also time gemm without a workspace");
  auto* kernel = with_default("--kernel", method.kernel, "Use, or explain, this built-in kernel", "NAME");
  auto* all = app.add_flag("--all-kernels", method.all_kernels, "Time the candidates, and say what the choice loses");
  with_default("--max-candidates", method.max_candidates, "Only the best N by estimate; 0 is all", "N")
      ->check(CLI::Range(0, 100000))
      ->needs(all);
  auto* kernels_csv = with_default("--kernels-csv", flags.run.kernels_path, "Write a line for each candidate", "OUT");
  kernels_csv->needs(all);
  auto* host_cost = app.add_flag(
      "--host-cost", flags.run.shows_host_cost,
      "Time calls on the host, with a repeated shape and with unseen ones; a run of a whole file does so too");

  heading("Without a GPU");
  auto* dry_run = app.add_flag("--dry-run", flags.dry_run, "Print each problem and the choice for an H100, as CSV");
  dry_run->excludes(csv, kernels_csv, host_cost);
  auto* list = app.add_flag("--list", flags.list, "List the built-in kernels");
  auto* explain = app.add_flag("--explain", flags.explain, "Print a config's plan, or the rule that it breaks");
  for (auto* alone : {list, explain}) alone->excludes(shapes, m, survey, csv, all, host_cost, dry_run);
  list->excludes(explain);

  heading("A config, with --input, --output, --layouts and --mode; 0 is automatic");
  bench::ConfigText& config = flags.config;
  for (auto* field : {with_default("--arch", config.arch, "sm75, sm80, sm86, sm89 or sm90", "ARCH"),
                      with_default("--alignments", config.alignments, "In elements", "AxBxD"),
                      with_default("--accumulator", config.accumulator, "The type of the sums", "TYPE"),
                      with_default("--math", config.math, "wgmma, mma, wmma or simt", "MATH"),
                      with_default("--tile", config.tile, "A block's part of the product", "MxNxK"),
                      with_default("--cluster", config.cluster, "Blocks that share their loads", "MxN"),
                      with_default("--stages", config.stages, "Tiles of K in shared memory", "N"),
                      with_default("--schedule", config.schedule, "cooperative, cooperative_n or pingpong", "NAME"),
                      with_default("--warp-tile", config.warp_tile, "A warp's part of the tile", "MxNxK"),
                      with_default("--instruction", config.instruction, "For wmma", "MxNxK")})
    field->needs(explain)->excludes(kernel);
}

// Before either is opened, so that a mistake in one path costs no file its contents.
void check_outputs(const Flags& flags) {
  namespace fs = std::filesystem;
  std::vector<fs::path> taken;
  if (!flags.shapes_path.empty()) taken.push_back(fs::weakly_canonical(fs::absolute(flags.shapes_path)));
  for (const std::string& text : {flags.run.results_path, flags.run.kernels_path}) {
    if (text.empty()) continue;
    const fs::path path = fs::weakly_canonical(fs::absolute(text));
    if (fs::is_directory(path)) bench::fail("cannot write to {}: it is a folder", text);
    if (!fs::is_directory(path.parent_path())) bench::fail("cannot write to {}: its folder does not exist", text);
    if (access((fs::exists(text) ? fs::path(text) : path.parent_path()).c_str(), W_OK) != 0)
      bench::fail("cannot write to {}: it is read-only", text);
    if (std::ranges::count(taken, path) > 0) bench::fail("cannot write to {}: another flag names that file", text);
    taken.push_back(path);
  }
}

std::vector<bench::Setting> parse_settings(const std::vector<std::string>& names) {
  using enum bench::Setting;
  std::vector<bench::Setting> settings;
  for (const std::string& name : names) {
    const bench::Setting setting = bench::parse_name("--setting", name, {between, chain, cold, sustained});
    if (std::ranges::count(settings, setting) == 0) settings.push_back(setting);
  }
  if (settings.empty()) bench::fail("--setting names no setting");
  return settings;
}

bool carry_out(Flags& flags) {
  bench::Run& run = flags.run;
  run.method.settings = parse_settings(flags.settings);
  if (flags.list) return bench::list_kernels();
  if (!run.method.kernel.empty()) {
    const auto config = bench::built_in_config(run.method.kernel);
    if (flags.explain) return bench::explain(config);
  }
  if (flags.explain) return bench::explain(bench::parse_config(bench::parse_formats(flags.problem), flags.config));

  if (!flags.shapes_path.empty()) {
    run.shapes = bench::read_shapes(flags.shapes_path);
    bench::select(run.shapes, "group", &bench::Shape::group, flags.groups);
    bench::select(run.shapes, "name", &bench::Shape::name, flags.names);
    if (flags.groups.empty() && flags.names.empty()) run.shows_host_cost = true;
  } else if (flags.survey > 0) {
    run.shapes = bench::draw_survey(flags.survey, flags.seed);
    run.shows_distribution = true;
  } else if (!flags.problem.m.empty()) {
    run.shapes = {bench::parse_shape(flags.problem)};
    run.shows_configs = true;
  } else if (!run.shows_host_cost || !run.results_path.empty() || run.method.all_kernels) {
    bench::fail("there is nothing to measure: give --shapes, --survey, or --m, --n and --k; --help has examples");
  }
  check_outputs(flags);
  return flags.dry_run ? bench::dry_run(run) : bench::benchmark(run);
}

} // namespace

int main(int argc, char** argv) try {
  bench::guard_output();
  CLI::App app("Verifies gemm::matmul and times it beside cuBLASLt.", "gemm-bench");
  app.footer(std::format(examples, bench::most_file_bytes, bench::most_file_cells));
  app.formatter(std::make_shared<BriefHelp>());
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->column_width(36);
  Flags flags;
  declare(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    if (app.exit(error, help) != 0) return 2;
    bench::say_line(help.str());
    return 0;
  }
  return carry_out(flags) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "gemm-bench: " << error.what() << '\n';
  return 2;
}
