// matmul: it carries out the chooser's decision, panel by panel.
#include "../modules/core/api/library.hpp"
#include "call.hpp"
#include "chooser/chooser.hpp"
#include "compiler/own_kernels.hpp"
#include "compiler/sources.hpp"
#include "packed/arranged_a.hpp"
#include "packed/expansion.hpp"
#include "scratch.hpp"
#include "shape_of.hpp"

namespace gemm::detail {
namespace {

// The scales of the rows of a matrix from `first` on, which is on a block, for a part of it that has `count`.
template <class View> View scales_of_rows(const View& scales, Index rows, Index first, Index count) {
  if (scales.empty() || count == rows) return scales;
  const int step = rows_of_scale(scales, rows);
  return scales.block(first / step, 0, ceil_div(count, step), scales.columns);
}

// The part of a problem whose first element of D is `at`.
Problem panel_of(const Problem& whole, Panel at, Panel size) {
  Problem part = whole;
  const auto cut = [&](auto& view, bool has_rows, bool has_columns) {
    if (view.empty()) return;
    if (has_rows && view.rows > 1) view = view.block(at.rows, 0, min(size.rows, view.rows - at.rows), view.columns);
    if (has_columns && view.columns > 1 && size.columns < whole.n())
      view = view.block(0, at.columns, view.rows, min(size.columns, view.columns - at.columns));
    if (view.batches > 1 && size.batches < whole.d.batches)
      view = view.batch(at.batches, min(size.batches, view.batches - at.batches));
  };
  Options& options = part.options;
  if (options.gather.rows == 1) options.gather = options.gather.transposed();
  cut(options.gather.given() ? options.gather : part.a, true, false);
  cut(part.b, false, true);
  cut(part.d, true, true);
  if (!options.beta.is_known_zero()) cut(options.c, true, true);
  for (AnyView* term :
       {&options.bias, &options.row_scale, &options.column_scale, &options.residual, &options.gradient_at})
    cut(*term, true, true);
  cut(options.pre_activation, true, true); // a product with a tally has only one panel
  options.a_block_scales = scales_of_rows(options.a_block_scales, whole.a.rows, at.rows, part.a.rows);
  options.b_block_scales =
      scales_of_rows(options.b_block_scales.transposed(), whole.n(), at.columns, part.n()).transposed();
  options.d_block_scales =
      scales_of_rows(options.d_block_scales.transposed(), whole.d.columns, at.columns, part.d.columns).transposed();
  cut(options.a_block_scales, false, false);
  cut(options.b_block_scales, false, false);
  cut(options.d_block_scales, true, false);
  return part;
}

// `problem` is in the decision's orientation. The functor is Identity or a TextFunctor.
Status carry_out(const Context& context, const Gpu& gpu, const Decision& decision, const KernelSet& set, auto functor,
                 const Problem& problem, char* scratch) {
  if (decision.kernel->is_direct())
    return launch_direct(context, gpu, problem, decision.shape, decision.direct, scratch);
  if (decision.panels.launch_offset == 0 && decision.panels.count == 1)
    return launch(context, set, &functor, problem, decision.shape, decision.tiling, scratch);
  if (problem.b.is_packed()) {
    const ArrangedA a(problem, false);
    GEMM_TRY(a.copy(context, scratch));
    return launch(context, set, &functor, a.product(scratch), decision.shape, decision.tiling, scratch + a.bytes());
  }

  // Replaces an operand with its copy, which is made anew unless the last panel left the same one.
  AnyView copied[2];
  const auto use_copy = [&](const AnyView& source, const Repacking& repacking, int side, AnyView& operand) {
    operand = repacking.needed ? copy_view(source, repacking, scratch + side * decision.panels.b_offset) : source;
    const bool current = copied[side].data() == source.data() && copied[side].first_element == source.first_element &&
                         copied[side].past_pointers == source.past_pointers && copied[side].rows == source.rows &&
                         copied[side].batches == source.batches; // batches may overlap
    copied[side] = source;
    return !repacking.needed || current ? Status{} : repack(context, problem.options, source, operand);
  };
  const Panel size = decision.panels.panel;
  for (Panel at; at.batches < problem.d.batches; at.batches += size.batches)
    for (at.columns = 0; at.columns < problem.n(); at.columns += size.columns)
      for (at.rows = 0; at.rows < problem.m(); at.rows += size.rows) {
        Problem part = panel_of(problem, at, size);
        GEMM_TRY(use_copy(AnyView(part.a), decision.panels.a, 0, part.a));
        GEMM_TRY(use_copy(part.b.transposed(), decision.panels.b, 1, part.b));
        part.b = part.b.transposed();
        Shape shape = shape_of(part);
        shape.adds_in_place &= decision.shape.adds_in_place; // otherwise the tiles may be narrowed, which rules it out
        Tiling tiling = decision.tiling;
        if (shape != decision.shape) // a last panel may be smaller
          GEMM_TRY(
              explain(make_tiling(set.build, decision.strategy, shape, gpu, tiling), tiling, set.build.plan, shape));
        if constexpr (requires { functor.origin; })
          functor.origin = {static_cast<int>(at.rows), static_cast<int>(at.columns), static_cast<int>(at.batches)};
        GEMM_TRY(launch(context, set, &functor, part, shape, tiling, scratch + decision.panels.launch_offset, at.rows));
      }
  return {};
}

// For the given GPU, or else the current one, as far as the call may use it.
Status decide_for(const Problem& problem, const Gpu* given, Gpu& gpu, Decision& decision) {
  GEMM_TRY(validate_for_gpu(problem));
  if (given != nullptr && (given->sms < 1 || given->sms > 4096 || !(given->memory_gb_per_s > 0)))
    return invalid("a Gpu needs from 1 to 4096 SMs, and a bandwidth above 0");
  if (problem.d.empty()) return {};
  if (given == nullptr) GEMM_TRY(gpu_for(problem.options, gpu));
  else gpu = limited_to(*given, problem.options.max_sms);
  return decide(problem, gpu, decision);
}

} // namespace

Status matmul(const Problem& problem, const Choice* forced) {
  const NvtxRange range("gemm::matmul");
  GEMM_TRY(validate_for_gpu(problem));
  if (problem.d.empty()) return tally_nothing(problem);
  const Context* context = nullptr;
  Gpu gpu;
  GEMM_TRY(begin_call(problem, context, gpu));
  if (problem.changes_nothing()) return {};
  Decision decision;
  GEMM_TRY(forced != nullptr ? find_decision(problem, gpu, *forced, decision) : decide(problem, gpu, decision));
  if (decision.expands) return multiply_expanded(*context, gpu, problem, forced);
  const auto carry_out_with = [&](const KernelSet& set, const auto& functor) {
    Scratch scratch;
    GEMM_TRY(scratch.acquire(*context, problem, static_cast<std::size_t>(decision.workspace_bytes)));
    if (decision.swapped) return carry_out(*context, gpu, decision, set, functor, transposed(problem), scratch.data());
    return carry_out(*context, gpu, decision, set, functor, problem, scratch.data());
  };
  const TextEpilogue* epilogue = problem.options.epilogue;
  if (epilogue == nullptr) return carry_out_with(decision.kernel->set, Identity{});
  const KernelSet* set = nullptr;
  GEMM_TRY(own_kernels(config_for(decision), epilogue, decision.swapped, set));
  return carry_out_with(*set, functor_of(*epilogue));
}

Status workspace_needed(const Problem& problem, std::size_t& bytes) {
  Gpu gpu;
  Decision decision;
  GEMM_TRY(decide_for(problem, nullptr, gpu, decision));
  if (decision.expands) {
    const Choice choice = describe_expansion(problem, gpu);
    if (choice.status) bytes = choice.workspace_bytes;
    return choice.status;
  }
  bytes = static_cast<std::size_t>(decision.workspace_bytes);
  return {};
}

Choice choose(const Problem& problem, const Gpu* given) {
  Gpu gpu;
  Decision decision;
  const Status status = decide_for(problem, given, gpu, decision);
  return status.ok() ? describe(decision, problem, gpu) : Choice{.status = status};
}

std::vector<Choice> candidates(const Problem& problem, const Gpu* given) {
  Gpu gpu;
  std::vector<Decision> decisions(1);
  if (!decide_for(problem, given, gpu, decisions[0])) return {};
  if (!problem.d.empty() && problem.reads_operands()) add_other_decisions(problem, gpu, decisions);
  std::vector<Choice> choices;
  choices.reserve(decisions.size());
  for (const Decision& decision : decisions)
    if (Choice choice = describe(decision, problem, gpu); choice.status) choices.push_back(std::move(choice));
  return choices;
}

} // namespace gemm::detail
