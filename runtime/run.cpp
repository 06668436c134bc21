// run<config>: the operands must be what the Config states.
#include "../modules/core/api/addresses.hpp"
#include "../modules/core/api/library.hpp"
#include "launch.hpp"
#include "scratch.hpp"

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

Status require_config(const Plan& plan, const Problem& problem) {
  const Options& options = problem.options;
  if (problem.reads_operands()) {
    GEMM_TRY(require_operand("A", problem.a, plan.a));
    GEMM_TRY(require_operand("B", problem.b, plan.b));
  }
  GEMM_TRY(require_operand("D", problem.d, plan.d));
  if (!options.beta.is_known_zero()) GEMM_TRY(require_operand("C", options.c, plan.d));
  if (!options.kernel.empty()) return invalid("the option kernel is for matmul: run uses its Config");
  if (options.tf32 && plan.a.type != Type::tf32) return invalid("the options ask for tf32, but the Config states f32");
  if (options.fast_accumulation && !plan.fast_accumulation)
    return invalid("the options ask for fast_accumulation, but the Config does not");
  return {};
}

Strategy strategy_of(const Plan& plan, const Options& options) {
  return requested_strategy(plan.cluster, options.split_k, options.reduction);
}

Status scratch_bytes(const Plan& plan, const Problem& problem, const Gpu& gpu, std::size_t& bytes) {
  if (plan.shared.total_bytes > gpu.shared_bytes)
    return Status(Code::wrong_architecture, "the Config needs ", plan.shared.total_bytes,
                  " bytes of shared memory, but this GPU has ", gpu.shared_bytes);
  if (!problem.reads_operands()) return {};
  const Shape shape = shape_of(problem);
  const Tiling tiling(plan, strategy_of(plan, problem.options), shape, gpu);
  GEMM_TRY(explain(tiling, plan, shape));
  bytes = static_cast<std::size_t>(tiling.workspace_bytes);
  return {};
}

} // namespace

Status run(const Plan& plan, const KernelCode& code, const Problem& problem, const void* functor) {
  const NvtxRange range("gemm::run");
  GEMM_TRY(validate_for_gpu(problem));
  if (problem.d.empty()) return {};
  GEMM_TRY(require_config(plan, problem));
  const Context* context = nullptr;
  GEMM_TRY(begin_call(problem, context));
  std::size_t bytes = 0;
  GEMM_TRY(scratch_bytes(plan, problem, context->gpu, bytes));
  Scratch scratch;
  GEMM_TRY(scratch.acquire(*context, problem, bytes));
  return launch(*context, {plan, code, functor, strategy_of(plan, problem.options)}, problem, scratch.data());
}

std::size_t workspace_bytes(const Plan& plan, const Problem& problem) {
  Gpu gpu;
  std::size_t bytes = 0;
  const bool runs =
      validate_for_gpu(problem) && !problem.d.empty() && current_gpu(gpu) && scratch_bytes(plan, problem, gpu, bytes);
  return runs ? bytes : 0;
}

} // namespace gemm::detail
