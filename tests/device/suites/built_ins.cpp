// Every dense kernel in the library, in every way that matmul could use it. groups.cpp has the others.
#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

import catalog;
using namespace harness;

namespace {

// All combinations would take minutes. A case is kept if it brings together features that share code in a kernel,
// and that no earlier case has.
class Coverage {
public:
  bool grows_by(const Case& test, const Choice& choice) {
    const auto number = [](auto value) { return static_cast<int>(value); };
    const Config& config = choice.config;
    const int types = number(test.a.type) * 16 + number(test.b.type);
    const int orders = number(test.a.order) * 2 + number(test.b.order);
    const int kernel_orders = number(choice.transposes) * 4 + number(config.a.order) * 2 + number(config.b.order);
    const int output = number(test.d.type);
    const int output_order = number(config.d.order);
    const int cluster = config.cluster.m * 16 + config.cluster.n;
    const int reduction = number(choice.reduction);
    const int swapped = number(choice.swapped);
    const int crowded = number(test.options.max_sms != 0);
    const int plain = number(test.beta == c64(0));
    const int whole_pieces = number(test.shape.m % 8 == 0 && test.shape.n % 8 == 0);
    const std::size_t before = met_.size();
    met_.insert({{0, types, kernel_orders, number(test.options.popcount)},
                 {1, orders, swapped, number(test.d.order)},
                 {2, output, output_order, plain},
                 {3, cluster, kernel_orders, crowded},
                 {4, cluster, reduction, crowded},
                 {5, reduction, swapped, plain},
                 {6, output_order, crowded, bits(test.d.type) == 16 ? plain : -1},
                 {7, whole_pieces * output, output_order, whole_pieces * crowded}});
    return met_.size() > before;
  }

private:
  std::set<std::array<int, 4>> met_;
};

// Ragged problems of a few tiles, for the kernel as it is and with A and B swapped. The last shape has enough tiles
// for clusters of four, and lines that TMA can store whole.
std::vector<Case> problems_for(const BuiltIn& kernel) {
  const Tile tile = plan(kernel.config).tile;
  const Index long_side = 2 * tile.m + 19;
  const Index short_side = tile.n + tile.n / 4 + 3;
  const Index k = 6 * tile.k + 5;
  std::vector<Case> problems;
  for (const Shape shape :
       {Shape{long_side, short_side, k}, {short_side, long_side, k}, {3 * tile.m + 8, 3 * tile.n + 24, 2 * tile.k + 5}})
    for (const Split split : splits(through_matmul(), 3))
      for (const bool crowded : {false, true}) {
        Case test = with(split, {.shape = shape, .options = {.kernel = kernel.name}});
        if (split.reduction == Reduction::automatic) test.options.split_k = 1;
        if (crowded) test.shape.batches = 3;
        if (crowded) test.options.max_sms = split.slices == 0 ? 4 : 6;
        problems.push_back(test);
      }
  return problems;
}

// Whether matmul could use the kernel for this format. Four-bit operands may be widened.
bool may_serve(const BuiltIn& kernel, const Format& format) {
  const Case probe = format.into(format.outputs().front(), problems_for(kernel).front());
  const Call call = outline(probe);
  return format.available() && !candidates(call.a, call.b, call.d, call.options).empty();
}

// Each problem in each layout, while the outputs and the epilogues take turns.
void add_format(Cases& cases, Coverage& coverage, const BuiltIn& kernel, const Format& format) {
  const std::vector<Type> outputs = format.outputs();
  std::uint64_t turn = cases.size();
  for (const Case& problem : problems_for(kernel))
    for (int layout = 0; layout < 8; ++layout)
      for (const bool plain : {true, false}) {
        Case test = format.into(outputs[scramble(++turn) % outputs.size()], in_layout(layout, problem));
        if (!plain) test.beta = 2;
        if (!plain) test.bias = {turn % 4 < 2 ? Span::rows : Span::columns, scalar_type(test.d.type)};
        const Call call = outline(test);
        for (const Choice& choice : candidates(call.a, call.b, call.d, call.options))
          if (coverage.grows_by(test, choice)) cases.push_back(on(through_matmul(choice), test));
      }
}

} // namespace

TEST_SUITE("built-ins") {
  TEST_CASE("each built-in kernel in each layout and type and with each swap and cluster and reduction") {
    const std::vector<BuiltIn> built_ins = built_in_kernels();
    REQUIRE(!built_ins.empty());
    Cases cases;
    for (const BuiltIn& kernel : built_ins) {
      if (kernel.config.groups != Groups::none) continue;
      if (kernel.name.starts_with("direct")) continue; // they have a suite of their own
      const std::size_t before = cases.size();
      Coverage coverage;
      for (const Format& format :
           kernel.config.block_scales == BlockScales::none ? all_formats() : block_scaled_formats())
        if (may_serve(kernel, format)) add_format(cases, coverage, kernel, format);
      if (cases.size() > before) continue;
      if (plan(kernel.config).shared.total_bytes > gpu().shared_bytes) skip(kernel.name + " needs more shared memory");
      else FAIL_CHECK(kernel.name, " is never a candidate");
    }
    expect_right(cases);
  }

  TEST_CASE("tiles that are narrowed so that more SMs load") {
    const std::vector<BuiltIn> built_ins = built_in_kernels();
    Cases cases;
    for (const BuiltIn& kernel : built_ins) {
      const Plan planned = plan(kernel.config);
      if (planned.loader != Loader::tma || planned.tile.m > 64 || planned.groups != Groups::none) continue;
      const Format format{.a = planned.a.type, .block_scales = planned.block_scales};
      for (const Type output : format.outputs())
        for (const Order order : both_orders)
          for (const auto& [slices, more] : {std::pair{1, 5}, {2, 5}, {1, 16}}) {
            const Case test =
                format.into(output, {.shape = {19, 2 * planned.tile.n + more, 3 * planned.tile.k + 5},
                                     .d = {.order = order},
                                     .beta = cases.size() % 5 < 2 ? 2 : 0, // a period that no loop here shares
                                     .bias = {cases.size() % 4 < 2 ? Span::none : Span::columns, scalar_type(output)},
                                     .options = {.split_k = slices, .max_sms = 4 * slices, .kernel = kernel.name}});
            const Call call = outline(test);
            for (const Choice& choice : candidates(call.a, call.b, call.d, call.options))
              if (choice.why.find("so that more SMs load") != std::string::npos)
                cases.push_back(on(through_matmul(choice), test));
          }
    }
    if (skips_without(Arch::sm90)) return; // only its kernels are narrowed
    REQUIRE(cases.size() > 50);
    expect_right(cases);
  }
}
