#include "launch.hpp"

#include "../modules/core/api/formula_of.hpp"
#include "../modules/core/contract/quantize.hpp"
#include "map_encoder.hpp"
#include "shape_of.hpp"

#include <random>

namespace gemm::detail {
namespace {

std::uint64_t new_token() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device entropy;
    return std::mt19937_64(std::uint64_t{entropy()} << 32 | entropy());
  }();
  return generator() | 1; // 0 is a cleared flag
}

Status launch_multiply(const Context& context, const KernelSet& set, const void* functor, const Launch& how,
                       const DriverMapEncoder& maps, const Options& options) {
  const Plan& plan = set.build.plan;
  const int index = set.kernels.pick(set.build, how.shape, how.tiling);
  KernelAddress kernel;
  GEMM_TRY(set.find(index, kernel));
  const Parts parts = set.kernels.list[index];
  const LaunchShape grid{how.tiling.blocks, plan.threads, plan.shared.total_bytes, how.tiling.blocks_in_cluster};
  // Each step sees only the addresses of the parts before it, so it is compiled once for each of its own.
  const auto with_arguments = [&](auto list, int part, const auto& body) {
    return with_part(list, part, [&]<class Part>() {
      const Part arguments(how);
      return body(&arguments);
    });
  };
  return with_arguments(Schedulers{}, parts.scheduler, [&](const void* scheduler) {
    return with_arguments(Mainloops{}, parts.mainloop, [&](const void* mainloop) {
      return with_arguments(Epilogues{}, parts.epilogue, [&](const void* epilogue) {
        GEMM_TRY(maps.status());
        return launch_kernel(context, kernel, grid, options, {scheduler, mainloop, epilogue, functor});
      });
    });
  });
}

int reducing_blocks(const Context& context, const Options& options, const ReduceArguments& arguments) {
  constexpr int warps = ReduceArguments::threads / 32;
  const int blocks = striding_blocks(context, options, ceil_div(arguments.tiles, warps), 16);
  return options.amax.given() ? min(blocks, max_reducing_warps / warps) : blocks;
}

// Combines the parts that `warps` warps have left.
Status launch_total(const Context& context, const Problem& problem, const Tally& tally, int warps) {
  const Options& options = problem.options;
  const Index groups = ceil_div(tally.length, TotalArguments::width) * problem.d.batches;
  const TotalArguments arguments{tally, groups, warps, term_of(options.sums, Term::Use::tally),
                                 term_of(options.amax, Term::Use::tally)};
  const int blocks = striding_blocks(context, options, groups + (options.amax.given() ? 1 : 0), 4);
  if (blocks == 0) return {};
  return launch_kernel(context, total_kernel_address(value_type(problem.d.type)), {blocks, TotalArguments::threads},
                       options, {&arguments});
}

Status launch_quantizing_reduce(const Context& context, const Launch& how, const Options& options) {
  const QuantizingReduceArguments arguments(how);
  const Index ragged = Index{max(arguments.blocks.ends.count - 1, 0)} * arguments.blocks.columns.value;
  const int blocks = striding_blocks(context, options, arguments.count() + ragged, 4);
  return launch_kernel(context, quantizing_reduce_kernel_address(), {blocks, QuantizingReduceArguments::threads},
                       options, {&arguments});
}

Status launch_reduce(const Context& context, const KernelSet& set, const void* functor, const Launch& how,
                     const Problem& problem) {
  if (how.shape.quantizes) return launch_quantizing_reduce(context, how, problem.options);
  int blocks = 0;
  const auto launch_as = [&](int number, const auto& arguments) {
    KernelAddress kernel;
    GEMM_TRY(set.find(number, kernel));
    blocks = reducing_blocks(context, problem.options, arguments);
    return launch_kernel(context, kernel, {blocks, ReduceArguments::threads}, problem.options, {&arguments, functor});
  };
  if (how.shape.groups == Groups::along_m) return launch_as(KernelSet::reduce, GroupedReduceArguments(how));
  if (!how.shape.trains()) return launch_as(KernelSet::reduce, ReduceArguments(how));
  const TrainingReduceArguments arguments(how);
  GEMM_TRY(launch_as(KernelSet::reduce_for_training, arguments));
  return launch_total(context, problem, arguments.tally, blocks * (ReduceArguments::threads / 32));
}

} // namespace

Status explain(Obstacle obstacle, const Tiling& tiling, const Plan& plan, const Shape& shape) {
  switch (obstacle) {
  case Obstacle::none: break;
  case Obstacle::too_many_tiles:
    return invalid("the tiles times their slices of K are over the limit of ", max_work_items);
  case Obstacle::cluster_needs_wgmma:
    return unsupported("a cluster reduction needs wgmma, but the kernel uses ", plan.math);
  case Obstacle::cluster_too_large:
    return invalid("split_k makes a cluster of ", tiling.blocks_in_cluster, " blocks: the limit is ",
                   max_cluster_blocks);
  case Obstacle::tile_exceeds_stages:
    return unsupported("a cluster reduction keeps a tile's accumulators in the stages, whose ",
                       plan.shared.staging_offset, " bytes are too few");
  case Obstacle::transposed_sums:
    return unsupported(
        "a kernel for packed weights takes no parallel reduction, d_block_scales or options for training, and its ",
        "gate columns must be interleaved or a multiple of ", strip_columns, "; matmul takes them all");
  case Obstacle::too_few_sms:
    return invalid("this cluster and split of K need ", max(tiling.blocks, tiling.blocks_in_cluster),
                   " SMs at once, but ",
                   shape.max_sms > 0 ? text("max_sms is ", shape.max_sms) : text("the GPU has too few"));
  }
  return {};
}

Status launch(const Context& context, const KernelSet& set, const void* functor, const Problem& problem,
              const Shape& shape, const Tiling& tiling, char* scratch, Index first_row) {
  const auto& [a, b, d, options] = problem;
  const Plan& plan = set.build.plan;
  const bool tf32 = plan.a.type == Type::tf32;
  const int variant = set.variants.find({tf32 ? Type::tf32 : a.type, tf32 ? Type::tf32 : b.type, shape.a_k_major,
                                         shape.b_k_major, options.popcount == Popcount::of_xor});
  const Formula formula = formula_of(problem);
  const Training training = training_of(problem);
  const GroupEnds ends = ends_of(problem, first_row);
  const auto* gather = static_cast<const std::int32_t*>(options.gather.data());
  const std::uint64_t token = tiling.slots_offset > 0 ? new_token() : 1;
  const bool starts_early = min(shape.m, shape.n) <= 128 && options.groups == Groups::none && options.max_sms == 0 &&
                            follows_own_kernel(options.stream);
  DriverMapEncoder maps(context);
  const Launch how{set.build,
                   a,
                   b,
                   d,
                   formula,
                   training,
                   ends,
                   gather,
                   options.zero_ungrouped_rows,
                   shape,
                   tiling,
                   variant,
                   scratch,
                   token,
                   starts_early,
                   maps,
                   scales_of(problem)};
  if (!problem.reads_operands()) return launch_reduce(context, set, functor, how, problem);
  if (variant < 0) return unsupported(plan.arch, " multiplies b1 only with Popcount::of_xor");
  GEMM_TRY(launch_multiply(context, set, functor, how, maps, options));
  if (tiling.reduced_slices > 0) return launch_reduce(context, set, functor, how, problem);
  if (!shape.tallies()) return {};
  return launch_total(context, problem, Tally(how, Tally::columns_in_tile_part), tiling.blocks * hopper_consumer_warps);
}

Status tally_nothing(const Problem& problem) {
  if (problem.options.sums.empty() && problem.options.amax.empty()) return {};
  GEMM_TRY(validate_addresses(problem, Memory::device));
  const Context* context = nullptr;
  GEMM_TRY(current_context(context));
  return launch_total(*context, problem, Tally(shape_of(problem), Tally::columns_in_tile_part), 0);
}

} // namespace gemm::detail
