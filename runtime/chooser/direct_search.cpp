#include "direct_search.hpp"

#include "../architectures.hpp"
#include "../shape_of.hpp"
#include "direct_model.hpp"

#include <tuple>
#include <utility>

namespace gemm::detail {
namespace {

// A GPU multiplies the same types whatever the shape, so those that only the tensor cores have kernels for need them.
bool has_type(const Gpu& gpu, Type type) {
  return type == format(type).accumulator || has_instruction(kernels_for(gpu.arch).value_or(gpu.arch), Math::mma, type);
}

// The order of a direct kernel's sums depends on the whole shape, so it cannot be batch_invariant.
bool serves(const Problem& problem, const Request& request, const Gpu& gpu) {
  return request.reads_operands && bits(request.types[0]) >= 8 && has_type(gpu, request.types[0]) &&
         problem.options.groups == Groups::none && !request.shape.trains() && !request.shape.batch_invariant &&
         !problem.has_block_scales() && !problem.quantizes() && !request.shape.has_text_epilogue &&
         (request.reduction == Reduction::automatic || request.reduction == Reduction::parallel);
}

// A shallow kernel's lanes follow D's lines, unless there is only one result in each.
void offer_shallow(const BuiltInKernel& kernel, const Problem& problem, const Request& request, const Gpu& gpu,
                   auto offer) {
  constexpr Index deepest = 64;
  const Shape& given = request.shape;
  if (given.gated() || request.split_k > 1 || (request.kernel == nullptr && given.k > deepest)) return;
  const bool swapped = given.n == 1 || (!given.d_row_major && given.m > 1);
  const Shape shape = swapped ? shape_of(transposed(problem)) : given;
  if (shallow_threads(shape, kernel.patch) > max_work_items) return;
  const ProductFigures product{shape, gpu};
  offer(Decision{.kernel = &kernel,
                 .swapped = swapped,
                 .shape = shape,
                 .direct = {kernel.patch},
                 .estimated_us = DirectModel(product, request.types[0]).shallow_us(kernel.patch)});
}

// The main model is fitted to products that take a few microseconds, and is too hopeful about shorter ones.
double likely_us(const Decision& decision) {
  const Plan& plan = decision.kernel->set.build.plan;
  if (decision.kernel->is_direct() || (MultistageModel::covers(plan) && is_wide(plan))) return decision.estimated_us;
  const bool is_awkward =
      decision.panels.a.needed || decision.panels.b.needed || !decision.shape.d_aligned || plan.loader != Loader::tma;
  return max(decision.estimated_us * (is_awkward ? awkward_slowdown : 1), 3.0);
}

// Calls `offer` with the best decision for each kernel and each useful number of slices, unless `is_wanted` turns
// down the least time that the kernel could take.
void for_each_decision(const Problem& problem, const Request& request, const Gpu& gpu, auto is_wanted, auto offer) {
  const bool swapped = request.shape.n > request.shape.m && !request.shape.gated();
  const Shape shape = swapped ? shape_of(transposed(problem)) : request.shape;
  const ProductFigures product{shape, gpu};
  const DirectModel model(product, request.types[0]);
  const Type sum = format(request.types[0]).accumulator;
  const Index slice_bytes = shape.m * shape.n * shape.batches * bytes(sum);
  for (const BuiltInKernel& kernel : built_in_table(gpu.arch)) {
    if (!kernel.is_direct() || (request.kernel != nullptr && request.kernel != &kernel)) continue;
    const Patch patch = kernel.patch;
    if (patch.shallow) {
      offer_shallow(kernel, problem, request, gpu, offer);
      continue;
    }
    if (request.kernel == nullptr && (patch.m > 2 * shape.m || patch.n > 2 * shape.n)) continue;
    if (!is_wanted(model.least_us(patch))) continue;
    int offered = 0;
    for (const int per_sm : {0, 1, 2, direct_blocks_per_sm(sum, patch)}) {
      if (per_sm > 0 && request.split_k > 0) break;
      DirectTiling best;
      double best_us = INFINITY;
      for (int k_lanes = 1; k_lanes <= min(shape.k, direct_threads); k_lanes *= 2) {
        DirectTiling tiling = direct_tiling(shape, patch, k_lanes, max(request.split_k, 1));
        if (per_sm > 0) {
          const Index slices = min(min(per_sm * gpu.sms / tiling.jobs(shape), shape.k / (8 * k_lanes)), max_split_k);
          if (slices < 2) continue;
          tiling = direct_tiling(shape, patch, k_lanes, static_cast<int>(slices));
        }
        const Index room = request.split_k > 1 ? max_work_items : request.room;
        if (tiling.jobs(shape) > max_work_items || (leaves_sums(tiling, shape) && slice_bytes > room / tiling.slices))
          continue;
        const double us = model.us(tiling);
        if (us < best_us) std::tie(best, best_us) = std::tie(tiling, us);
      }
      if (best_us == INFINITY || std::exchange(offered, best.slices) == best.slices) continue;
      const int slices = max(request.split_k, best.slices);
      offer(Decision{.kernel = &kernel,
                     .swapped = swapped,
                     .strategy = {.slices = slices, .split = slices > 1 ? Split::parallel : Split::none},
                     .shape = shape,
                     .direct = best,
                     .workspace_bytes = leaves_sums(best, shape) ? best.slices * slice_bytes : 0,
                     .estimated_us = best_us});
    }
  }
}

} // namespace

void improve_with_direct(const Problem& problem, const Request& request, const Gpu& gpu, Decision& best) {
  if (!serves(problem, request, gpu)) return;
  const auto is_better = [&](double us) { return us < likely_us(best); };
  for_each_decision(problem, request, gpu, is_better, [&](const Decision& decision) {
    if (is_better(decision.estimated_us)) best = decision;
  });
}

void list_direct(const Problem& problem, const Request& request, const Gpu& gpu, std::vector<Decision>& all) {
  if (serves(problem, request, gpu))
    for_each_decision(
        problem, request, gpu, [](double) { return true; }, [&](const Decision& decision) { all.push_back(decision); });
}

} // namespace gemm::detail
