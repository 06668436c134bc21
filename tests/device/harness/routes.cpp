// Routes into the library, and the cases that fit a kernel.
module;
#include <functional>
#include <optional>
#include <string>
#include <vector>
module harness;

namespace harness {
namespace {

void adopt(Layout& layout, const Operand& operand) {
  layout.type = stored_as(operand.type);
  layout.order = operand.order;
  layout.alignment = operand.alignment;
  layout.offset = operand.alignment;
  layout.odd_pitch = operand.alignment * bits(operand.type) < 128;
}

void add_ragged_cases(Cases& cases, const Route& kernel, const Plan& plan) {
  const auto add = [&](const Case& test) { cases.push_back(on(kernel, test)); };
  const Index m = Index{plan.tile.m} * plan.cluster.m;
  const Index n = Index{plan.tile.n} * plan.cluster.n;
  const Index k = plan.tile.k;
  const int blocks = plan.cluster.m * plan.cluster.n;
  const c64 alpha = plan.d.type == Type::s32 ? c64(3) : c64(0.5, is_complex(plan.d.type) ? -1.5 : 0);
  const c64 beta(2, is_complex(plan.d.type) ? 0.5 : 0);
  add({.shape = {3, 5, 7}});
  add({.shape = {2 * m, n, 2 * k}});
  add({.shape = {m + 9, n + 17, (plan.stages + 1) * k + 3, 2}, .d = {.padding = 9}, .alpha = alpha, .beta = beta});
  add({.shape = {3 * m - 5, n + 8, 2 * k + 1, 2}, .options = {.max_sms = blocks}});
  for (const Split split : splits(kernel, 3)) {
    if (split.reduction == Reduction::automatic) continue;
    const int max_sms = split.reduction == Reduction::cluster ? 0 : 5 * blocks; // that one is not persistent
    add(with(split, {.shape = {m + 1, n - 3, (split.reduction == Reduction::stream_k ? 19 : 7) * k - 1, 3},
                     .alpha = alpha,
                     .beta = beta,
                     .options = {.max_sms = max_sms}}));
  }
}

void add_ragged_groups(Cases& cases, const Route& kernel, const Plan& plan) {
  const Grouping grouping = grouping_of(plan);
  const auto add = [&](const Sizes& sizes, const Case& test, Index spare) {
    cases.push_back(on(kernel, grouped(grouping, sizes, test, spare)));
  };
  const int m = plan.tile.m * plan.cluster.m;
  const Index n = Index{plan.tile.n} * plan.cluster.n;
  const int k = plan.tile.k;
  const bool along_k = grouping == Grouping::along_k;
  const int unit = along_k ? k : m;
  const Index side = along_k ? m : k;
  const Sizes ragged{0, unit + 1, 1, 0, (along_k ? plan.stages + 1 : 2) * unit + 3, unit / 2, unit - 1, 0};
  add({1, 2}, {.shape = {0, 5, 7}}, 0);
  add({unit, 2 * unit}, {.shape = {0, n, 2 * side}}, 0);
  add(ragged,
      {.shape = {0, n + 17, along_k ? side + 9 : (plan.stages + 1) * side + 3},
       .d = {.padding = 9},
       .alpha = 3,
       .beta = 2},
      5);
  add(ragged,
      {.shape = {0, n + 8, 2 * side + 1},
       .options = {.max_sms = plan.cluster.m * plan.cluster.n, .zero_ungrouped_rows = true}},
      unit + 5);
}

// The slices share a cluster of at most 8 blocks, and each keeps its sums in its stages.
bool sums_in_cluster(const Plan& plan, int slices) {
  return plan.math == Math::wgmma && slices * plan.cluster.m * plan.cluster.n <= 8 &&
         plan.tile.m * plan.tile.n * bits(plan.accumulator) / 8 <= plan.shared.staging_offset;
}

std::size_t matmul_workspace(const Call& call) { return workspace_bytes(call.a, call.b, call.d, call.options); }

} // namespace

Route through_matmul() {
  return {"matmul", [](const Call& call) { return matmul(call.a, call.b, call.d, call.options); }, matmul_workspace};
}

Route through_matmul(const Choice& choice) {
  return {"matmul[" + describe(choice) + "]",
          [choice](const Call& call) { return matmul(call.a, call.b, call.d, call.options, choice); },
          [bytes = choice.workspace_bytes](const Call&) { return bytes; }};
}

Route through_kernel(const Plan& plan, Status (*launch)(const Call&), std::size_t (*workspace_bytes)(const Call&)) {
  return {"run<" + describe(plan) + ">", launch, workspace_bytes, plan};
}

Route tampered(const Route& route, const std::function<void(Call&)>& change) {
  return wrapped(route, [change](const Route& inner, Call call) {
    change(call);
    return inner.launch(call);
  });
}

Route wrapped(const Route& route, const std::function<Status(const Route&, const Call&)>& launch) {
  Route outer = route;
  outer.launch = [route, launch](const Call& call) { return launch(route, call); };
  return outer;
}

Case on(const Route& route, Case test) {
  test.route = route;
  if (!route.plan) return test;
  adopt(test.a, route.plan->a);
  const bool is_packed = route.plan->weights != WeightType::none;
  adopt(test.b, is_packed ? route.plan->a : route.plan->b);
  if (is_packed && !test.weights) test.weights = Weights{route.plan->weights};
  adopt(test.d, route.plan->d);
  if (test.c) adopt(*test.c, route.plan->d);
  for (std::optional<Layout>* whole : {&test.residual, &test.pre_activation, &test.gradient_at})
    if (*whole) adopt(**whole, route.plan->d);
  test.options.tf32 = test.options.fast_accumulation = test.options.split_precision = false;
  if (!test.blocks) test.blocks = blocks_for(route.plan->block_scales);
  if (test.a.type == Type::b1 && route.plan->arch == Arch::sm75) test.options.popcount = Popcount::of_xor;
  return test;
}

std::vector<Split> splits(const Route& route, int slices) {
  std::vector<Split> all{{}, {Reduction::parallel, slices}, {Reduction::serial, slices}, {Reduction::stream_k, 0}};
  if (route.plan && route.plan->weights != WeightType::none) all.erase(all.begin() + 1);
  if (route.plan ? sums_in_cluster(*route.plan, slices) : can_run(Arch::sm90))
    all.push_back({Reduction::cluster, slices});
  return all;
}

Case with(Split split, Case test) {
  test.options.reduction = split.reduction;
  test.options.split_k = split.slices;
  return test;
}

Cases ragged_cases(const Routes& kernels) {
  Cases cases;
  for (const Route& kernel : kernels)
    if (kernel.plan)
      (kernel.plan->groups == Groups::none ? add_ragged_cases : add_ragged_groups)(cases, kernel, *kernel.plan);
  return cases;
}

} // namespace harness
