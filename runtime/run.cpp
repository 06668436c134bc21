// run: the operands must be what the Config states.
#include "../modules/core/api/library.hpp"
#include "architectures.hpp"
#include "call.hpp"
#include "compiler/own_kernels.hpp"
#include "compiler/sources.hpp"
#include "launch.hpp"
#include "scratch.hpp"
#include "shape_of.hpp"

namespace gemm::detail {
namespace {

Status require_operand(std::string_view label, const AnyView& view, const Operand& stated) {
  if (view.type != stored_as(stated.type))
    return invalid(label, " is ", view.type, ", but the Config states ", stated.type);
  if (view.empty()) return {};
  if (view.order != stated.order) return invalid(label, " is ", view.order, ", but the Config states ", stated.order);
  const int alignment = alignment_bits(view) / bits(view.type);
  if (alignment >= stated.alignment) return {};
  return invalid(label, "'s pointer, pitch (", view.pitch, ") and batch stride have an alignment of ", alignment,
                 " elements, but the Config states ", stated.alignment);
}

Status require_config(const Build& build, const Problem& problem, const Shape& shape) {
  const Plan& plan = build.plan;
  const Options& options = problem.options;
  const Packing packing = problem.b.packing;
  if (packing.type() != plan.weights)
    return invalid("B's weights are ", packing.type(), ", but the Config states ", plan.weights);
  if (packing.permuted != 0) return unsupported("B is in act-order, which needs a copy of A: call matmul");
  if (problem.reads_operands()) {
    GEMM_TRY(require_operand("A", problem.a, plan.a));
    GEMM_TRY(require_operand("B", problem.b, plan.b));
    if (plan.loader == Loader::tma && (problem.a.is_pointer_array() || problem.b.is_pointer_array()))
      return unsupported(problem.a.is_pointer_array() ? "A" : "B",
                         " is a pointer array, which TMA cannot load: state an ",
                         "alignment below 16 bytes or another math in the Config, or call matmul");
  }
  GEMM_TRY(require_operand("D", problem.d, plan.d));
  if (!options.beta.is_known_zero()) GEMM_TRY(require_operand("C", options.c, plan.d));
  if (options.groups != plan.groups)
    return invalid("the options have groups ", options.groups, ", but the Config states ", plan.groups);
  if (options.gather.given() != plan.gather)
    return invalid(plan.gather ? "the Config gathers rows, but the options have no gather"
                               : "the options gather rows, but the Config does not");
  if (!takes_scales(plan, shape))
    return invalid("the options have ",
                   !problem.has_block_scales() ? "no block scales"
                   : has_block_scales(plan)    ? "a block scale for each column"
                                               : "block scales",
                   ", but the Config's block_scales is ", plan.block_scales);
  if (!options.kernel.empty()) return invalid("the option kernel is for matmul: run uses its Config");
  if (options.tf32 && plan.a.type != Type::tf32) return invalid("the options ask for tf32, but the Config states f32");
  if (options.split_precision && !plan.split_precision)
    return invalid("the options ask for split_precision, but the Config does not");
  if (options.fast_accumulation && !plan.fast_accumulation)
    return invalid("the options ask for fast_accumulation, but the Config does not");
  if (problem.quantizes() && (build.has_functor || plan.accumulator != Type::f32))
    return unsupported("d_block_scales cannot be used with ",
                       build.has_functor ? "your own epilogue" : "f16 accumulators");
  return {};
}

Status tile(const Build& build, const Problem& problem, const Shape& shape, const Gpu& gpu, Tiling& tiling) {
  const Plan& plan = build.plan;
  GEMM_TRY(require_architecture(plan, gpu));
  if (plan.shared.total_bytes > gpu.shared_bytes)
    return Status(Code::wrong_architecture, "the Config needs ", plan.shared.total_bytes,
                  " bytes of shared memory, but this GPU has ", gpu.shared_bytes);
  if (!problem.reads_operands()) return add_tally(shape, tiling), Status{};
  const Strategy strategy = requested_strategy(plan, problem.options);
  return explain(make_tiling(build, strategy, shape, gpu, tiling), tiling, plan, shape);
}

// For a valid problem.
Status run_with(const KernelSet& set, const Problem& problem, const void* functor) {
  const NvtxRange range("gemm::run");
  if (problem.d.empty()) return tally_nothing(problem);
  const Shape shape = shape_of(problem);
  GEMM_TRY(require_config(set.build, problem, shape));
  const Context* context = nullptr;
  Gpu gpu;
  GEMM_TRY(begin_call(problem, context, gpu));
  if (problem.changes_nothing() && !set.build.has_functor) return {};
  Tiling tiling;
  GEMM_TRY(tile(set.build, problem, shape, gpu, tiling));
  Scratch scratch;
  GEMM_TRY(scratch.acquire(*context, problem, static_cast<std::size_t>(tiling.workspace_bytes)));
  return launch(*context, set, functor, problem, shape, tiling, scratch.data());
}

} // namespace

Status run(const Plan& plan, const KernelCode& code, const Problem& problem, const void* functor) {
  GEMM_TRY(validate_for_gpu(problem));
  if (problem.options.epilogue != nullptr)
    return invalid("run<config> is already compiled, so it cannot take an epilogue's text: call run(config, ...)");
  return run_with({{plan, false, code.has_functor}, code}, problem, functor);
}

Status run(const Config& config, const Problem& problem) {
  GEMM_TRY(validate_for_gpu(problem));
  const TextEpilogue* epilogue = problem.options.epilogue;
  const KernelSet* set = nullptr;
  GEMM_TRY(own_kernels(config, epilogue, false, set));
  const TextFunctor<> functor = epilogue != nullptr ? functor_of(*epilogue) : TextFunctor<>{};
  return run_with(*set, problem, &functor);
}

Status workspace_needed(const Config& config, const Problem& problem, std::size_t& bytes) {
  GEMM_TRY(validate_for_gpu(problem));
  GEMM_TRY(require_valid(config));
  bytes = 0;
  if (problem.d.empty()) return {};
  const Build build{make_plan(config), false, problem.options.epilogue != nullptr};
  const Shape shape = shape_of(problem);
  GEMM_TRY(require_config(build, problem, shape));
  Gpu gpu;
  GEMM_TRY(gpu_for(problem.options, gpu));
  Tiling tiling;
  GEMM_TRY(tile(build, problem, shape, gpu, tiling));
  bytes = static_cast<std::size_t>(tiling.workspace_bytes);
  return {};
}

// The caller does not say whether a functor follows, which keeps the register epilogues out. So this is enough for
// both.
std::size_t workspace_bytes(const Plan& plan, const Problem& problem) {
  Gpu gpu;
  if (!validate_for_gpu(problem) || problem.d.empty() || !gpu_for(problem.options, gpu)) return 0;
  const Shape shape = shape_of(problem);
  Index bytes = 0;
  for (const bool has_functor : {false, true}) {
    Tiling tiling;
    if (tile({plan, false, has_functor}, problem, shape, gpu, tiling)) bytes = max(bytes, tiling.workspace_bytes);
  }
  return static_cast<std::size_t>(bytes);
}

} // namespace gemm::detail
