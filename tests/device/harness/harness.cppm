// Checks products on the GPU against gemm::reference. docs/testing.md says how to run and to write tests.
module;
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>
export module harness;
export import :cases;
export import :dice;
export import :graph;
export import :groups;
export import :machine;
export import :tensor;
export import :trial;

export namespace harness {

using Routes = std::vector<Route>;

// Runs each case with both kinds of values, on all the cores. Each run is one assertion, and a failure one line.
void expect_right(const Cases& cases);
// The same on this thread alone.
void expect_right(const Case& test);
void expect_right(const Case& test, Values values);
// One assertion that `fault` is empty.
void expect_no_fault(const std::string& line, const std::string& fault);

// A call of gemm::quantize.
struct QuantizeCase {
  Index rows = 0;
  Index columns = 0;
  Index batches = 1;
  int block_rows = 1;
  int block_columns = 128;
  Layout x{};
  Layout values{.type = Type::e4m3};
  Layout scales{.type = Type::f32, .alignment = 1};
  bool tight = false;
};

// One assertion that it gives the bits of gemm::reference_quantize, and writes nothing else.
void expect_quantizes(const QuantizeCase& test);

// The command that repeats a case, and its description.
std::string line_of(const Case& test, Values values);

// Reports something that this machine cannot run.
void skip(const std::string& reason);

// Reports the current test case as skipped, and returns true, unless can_run(arch).
bool skips_without(Arch arch);

// Runs the current test case again in a new process, with `variable` in its environment, and expects it to pass.
// Returns true in that process, which has not touched the GPU yet, and false in this one.
bool in_fresh_process(const char* variable = nullptr);

// The main function of a test program.
int run_tests(int argc, char** argv);

Route through_matmul();
Route through_matmul(const Choice& choice);
Route through_kernel(const Plan& plan, Status (*launch)(const Call&), std::size_t (*workspace_bytes)(const Call&));

// `route`, with each call changed on its way.
Route tampered(const Route& route, const std::function<void(Call&)>& change);

// `route`, with each call handed to `launch`, which sets up what the test is about and then uses the route.
Route wrapped(const Route& route, const std::function<Status(const Route&, const Call&)>& launch);

// run<config>, with a Functor made from the call's addend if there is one.
template <Config config, class... Functor> Route through_run() {
  static_assert(Valid<config>);
  Route route = through_kernel(
      plan(config),
      [](const Call& call) { return run<config>(call.a, call.b, call.d, call.options, Functor{call.addend}...); },
      [](const Call& call) { return workspace_bytes<config>(call.a, call.b, call.d, call.options); });
  route.own_epilogue = sizeof...(Functor) != 0;
  return route;
}

// The same for an array of Configs, without those that the build or the GPU lacks the instructions for.
template <const auto& configs, class... Functor> Routes through_each() {
  Routes routes;
  const auto add = [&]<std::size_t index> {
    constexpr Arch arch = configs[index].arch;
    if constexpr (can_build(arch)) {
      if (can_run(arch == Arch::sm86 ? Arch::sm80 : arch)) routes.push_back(through_run<configs[index], Functor...>());
    }
  };
  [&]<std::size_t... indices>(std::index_sequence<indices...>) {
    (add.template operator()<indices>(), ...);
  }(std::make_index_sequence<std::size(configs)>());
  return routes;
}

// `test` by way of `route`. A kernel brings its own types and orders, and gets the worst alignment that it accepts.
Case on(const Route& route, Case test);

// A way to cut K.
struct Split {
  Reduction reduction = Reduction::automatic;
  int slices = 0;
};

// No split, then each reduction that `route` offers, with `slices` slices where it takes a count.
std::vector<Split> splits(const Route& route, int slices);
Case with(Split split, Case test);

// What every kernel must get right: ragged edges, a pipeline that wraps, several tiles for a block, and each reduction.
// A grouped kernel gets groups in place of batches and reductions.
Cases ragged_cases(const Routes& kernels);

} // namespace harness
