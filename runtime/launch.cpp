#include "launch.hpp"

#include "../modules/core/api/formula_of.hpp"
#include "../modules/core/contract/reduce.hpp"
#include "map_encoder.hpp"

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
  const Parts parts = set.kernels.list[index];
  const LaunchShape grid{how.tiling.blocks, plan.threads, plan.shared.total_bytes, how.tiling.blocks_in_cluster};
  return with_part(Schedulers{}, parts.scheduler, [&]<class Scheduler>() {
    const Scheduler scheduler(how);
    return with_part(Mainloops{}, parts.mainloop, [&]<class Mainloop>() {
      const Mainloop mainloop(how);
      return with_part(Epilogues{}, parts.epilogue, [&]<class Epilogue>() {
        const Epilogue epilogue(how);
        GEMM_TRY(maps.status());
        return launch_kernel(context, set.code.multiply[index], grid, options,
                             {&scheduler, &mainloop, &epilogue, functor});
      });
    });
  });
}

Status launch_reduce(const Context& context, const KernelSet& set, const void* functor, const Launch& how,
                     const Options& options) {
  const ReduceArguments arguments(how);
  const int most = options.max_sms > 0 ? options.max_sms : 16 * context.gpu.sms;
  const int blocks = min(ceil_div(arguments.tiles, ReduceArguments::threads / 32), most);
  return launch_kernel(context, set.code.reduce, {blocks, ReduceArguments::threads}, options, {&arguments, functor});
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
  case Obstacle::too_few_sms:
    return invalid("this cluster and split of K need ", max(tiling.blocks, tiling.blocks_in_cluster),
                   " SMs at once, but ",
                   shape.max_sms > 0 ? text("max_sms is ", shape.max_sms) : text("the GPU has too few"));
  }
  return {};
}

Status launch(const Context& context, const KernelSet& set, const void* functor, const Problem& problem,
              const Shape& shape, const Tiling& tiling, char* scratch) {
  const auto& [a, b, d, options] = problem;
  const Plan& plan = set.build.plan;
  const bool tf32 = plan.a.type == Type::tf32;
  const int variant = set.variants.find({tf32 ? Type::tf32 : a.type, tf32 ? Type::tf32 : b.type, shape.a_k_major,
                                         shape.b_k_major, options.popcount == Popcount::of_xor});
  const Formula formula = formula_of(problem);
  const std::uint64_t token = tiling.slots_offset > 0 ? new_token() : 1;
  const bool starts_early = min(shape.m, shape.n) <= 128 && options.max_sms == 0 && follows_own_kernel(options.stream);
  DriverMapEncoder maps(context);
  const Launch how{set.build, a, b, d, formula, shape, tiling, variant, scratch, token, starts_early, maps};
  if (problem.reads_operands()) {
    if (variant < 0) return unsupported(plan.arch, " multiplies b1 only with Popcount::of_xor");
    GEMM_TRY(launch_multiply(context, set, functor, how, maps, options));
    if (tiling.reduced_slices == 0) return {};
  }
  return launch_reduce(context, set, functor, how, options);
}

} // namespace gemm::detail
