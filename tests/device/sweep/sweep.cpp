// Every Config that check() accepts must give right results, and must not spill. This compiles a sample with NVRTC.
// `gemm-sweep compile` stops there, and needs no GPU.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

import draw;
import harness;
using namespace harness;

namespace {

struct Drawn {
  Config config;
  std::string name;
};

std::vector<Drawn> wanted_part() {
  const Index first = setting("GEMM_TEST_FIRST", 0);
  const std::vector<Config> configs =
      draw_configs(setting("GEMM_TEST_SEED", 1), first + setting("GEMM_TEST_COUNT", 1000));
  std::vector<Drawn> part;
  for (Index index = first; index < std::ssize(configs); ++index)
    part.push_back({configs[index], "swept[" + std::to_string(index) + "] " + describe(plan(configs[index]))});
  return part;
}

// Compiles all of a Config's kernels, and says what is wrong with them.
std::string fault_in_compiling(const Config& config, Arch target) {
  const Compiled compiled = compile(config, nullptr, std::max(target, config.arch));
  std::string fault = compiled.status.ok() ? "" : compiled.status.message() + "; ";
  for (const CompiledKernel& kernel : compiled.kernels)
    if (kernel.spilled_bytes > 0) fault += kernel.name + " SPILLS " + std::to_string(kernel.spilled_bytes) + " bytes; ";
  return fault.empty() ? fault : fault + to_string(config);
}

int only_compile() {
  const std::vector<Drawn> part = wanted_part();
  std::atomic<int> faults = 0;
  in_parallel(std::ssize(part), [&](Index index) {
    const std::string fault = fault_in_compiling(part[index].config, build_arch);
    faults += fault.empty() ? 0 : 1;
    std::printf("%s: %s\n", part[index].name.c_str(), fault.empty() ? "ok" : fault.c_str());
    std::fflush(stdout);
  });
  std::printf("%d of %zu Configs spill or do not compile\n", faults.load(), part.size());
  return faults == 0 ? 0 : 1;
}

Route through_config(const Drawn& drawn) {
  const Config config = drawn.config;
  return {drawn.name, [config](const Call& call) { return run(config, call.a, call.b, call.d, call.options); },
          [config](const Call& call) { return workspace_bytes(config, call.a, call.b, call.d, call.options); },
          plan(config)};
}

} // namespace

TEST_SUITE("sweep") {
  TEST_CASE("drawn Configs") {
    std::vector<Drawn> part = wanted_part();
    std::erase_if(part, [](const Drawn& drawn) {
      const bool runs = can_run(drawn.config.arch == Arch::sm86 ? Arch::sm80 : drawn.config.arch);
      if (!runs) skip(drawn.name + ": this GPU lacks its instructions");
      return !runs;
    });
    // A case has the GPU to itself while it runs, so the kernels are compiled before.
    in_parallel(std::ssize(part), [&](Index index) {
      expect_no_fault(part[index].name, fault_in_compiling(part[index].config, gpu().arch));
    });
    constexpr std::size_t configs_at_a_time = 20;
    for (std::size_t start = 0; start < part.size(); start += configs_at_a_time) {
      Routes kernels;
      for (const Drawn& drawn : std::span(part).subspan(start, std::min(configs_at_a_time, part.size() - start)))
        kernels.push_back(through_config(drawn));
      expect_right(ragged_cases(kernels));
      std::printf("ran %zu of %zu Configs\n", start + kernels.size(), part.size());
    }
  }
}

int main(int argc, char** argv) {
  return argc == 2 && std::string_view(argv[1]) == "compile" ? only_compile() : run_tests(argc, argv);
}
