// matmul: it carries out the chooser's decision, panel by panel.
#include "../modules/core/api/library.hpp"
#include "../modules/core/api/validate.hpp"
#include "../modules/core/contract/repack.hpp"
#include "chooser/chooser.hpp"
#include "launch.hpp"
#include "scratch.hpp"

#include <algorithm>

namespace gemm::detail {
namespace {

// The view of the copy at `memory` of `source`, whose columns are K.
AnyView copy_view(const AnyView& source, const Repacking& how, char* memory) {
  const Index pitch = how.pitch_bytes(source.rows, source.columns) * 8 / bits(how.type);
  AnyView copy(how.type, memory, source.rows, source.columns, how.k_major ? Order::row_major : Order::column_major,
               pitch);
  copy.conjugate = source.conjugate;
  return copy.batched(source.batch_stride == 0 ? 1 : source.batches, copy.capacity());
}

Status repack(const Context& context, const Options& options, const AnyView& source, const AnyView& copy) {
  const bool transposes = source.order != copy.order;
  const Index chunks_in_line = ceil_div(copy.line_length() * bits(source.type), 128);
  // When it transposes, a warp reads 4 neighbours in the source, and writes 8 chunks in each of 4 lines.
  const Index run = transposes ? min(8, chunks_in_line) : chunks_in_line;
  const Index chunks = round_up(chunks_in_line, run) * copy.lines() * copy.batches;
  if (chunks > max_work_items) return unsupported("an operand's panel is over the limit of 16 GiB for repacking");
  const RepackParams params{.from = static_cast<const char*>(source.data()),
                            .first_element = source.first_element,
                            .line_stride = transposes ? 1 : source.pitch,
                            .element_stride = transposes ? source.pitch : 1,
                            .batch_stride = source.batch_stride,
                            .to = static_cast<char*>(const_cast<void*>(copy.data())),
                            .to_pitch_bytes = copy.pitch * bits(copy.type) / 8,
                            .length = static_cast<int>(copy.line_length()),
                            .element_bits = bits(source.type),
                            .widens = source.type != copy.type,
                            .is_signed = source.type == Type::s4,
                            .run = Divisor(static_cast<int>(run)),
                            .lines = Divisor(static_cast<int>(copy.lines())),
                            .runs_in_line = Divisor(static_cast<int>(ceil_div(chunks_in_line, run))),
                            .chunks = static_cast<int>(chunks)};
  const Index blocks =
      min(ceil_div(chunks, repack_threads), options.max_sms > 0 ? options.max_sms : 64 * context.gpu.sms);
  return launch_kernel(context, repack_kernel_address(), {static_cast<int>(blocks), repack_threads}, options, &params);
}

// The part of a problem whose first element of D is `at`.
Problem panel_of(const Problem& whole, Panel at, Panel size) {
  Problem part = whole;
  const auto cut = [&](auto& view, bool has_rows, bool has_columns) {
    if (view.empty()) return;
    if (has_rows && view.rows > 1) view = view.block(at.rows, 0, min(size.rows, view.rows - at.rows), view.columns);
    if (has_columns && view.columns > 1)
      view = view.block(0, at.columns, view.rows, min(size.columns, view.columns - at.columns));
    if (view.batches > 1) view = view.batch(at.batches, min(size.batches, view.batches - at.batches));
  };
  cut(part.a, true, false);
  cut(part.b, false, true);
  cut(part.d, true, true);
  Options& options = part.options;
  if (!options.beta.is_known_zero()) cut(options.c, true, true);
  for (AnyView* term : {&options.bias, &options.row_scale, &options.column_scale}) cut(*term, true, true);
  return part;
}

Status carry_out(const Context& context, const Decision& decision, const Problem& problem) {
  Scratch scratch;
  GEMM_TRY(scratch.acquire(context, problem, static_cast<std::size_t>(decision.workspace_bytes)));
  static constexpr Identity identity;
  const Launch how{decision.kernel->plan, decision.kernel->code, &identity, decision.strategy, decision.swapped};
  if (decision.launch_offset == 0 && decision.panels == 1) return launch(context, how, problem, scratch.data());

  // Replaces an operand with its copy, which is made anew unless the last panel left the same one.
  AnyView copied[2];
  const auto use_copy = [&](const AnyView& source, const Repacking& repacking, int side, AnyView& operand) {
    operand = repacking.needed ? copy_view(source, repacking, scratch.data() + side * decision.b_offset) : source;
    const bool current = copied[side].data() == source.data() && copied[side].first_element == source.first_element &&
                         copied[side].rows == source.rows &&
                         copied[side].batches == source.batches; // batches may overlap
    copied[side] = source;
    return !repacking.needed || current ? Status{} : repack(context, problem.options, source, operand);
  };
  const Panel size = decision.panel;
  for (Panel at; at.batches < problem.d.batches; at.batches += size.batches)
    for (at.columns = 0; at.columns < problem.n(); at.columns += size.columns)
      for (at.rows = 0; at.rows < problem.m(); at.rows += size.rows) {
        Problem part = panel_of(problem, at, size);
        GEMM_TRY(use_copy(AnyView(part.a), decision.a, 0, part.a));
        GEMM_TRY(use_copy(part.b.transposed(), decision.b, 1, part.b));
        part.b = part.b.transposed();
        GEMM_TRY(launch(context, how, part, scratch.data() + decision.launch_offset));
      }
  return {};
}

Status find_decision(const Problem& problem, const Gpu& gpu, const Choice& choice, Decision& decision) {
  Problem narrowed = problem;
  if (narrowed.options.kernel.empty() && !problem.options.batch_invariant)
    narrowed.options.kernel = choice.kernel; // a shorter search
  std::vector<Decision> decisions;
  GEMM_TRY(list_decisions(narrowed, gpu, decisions));
  const auto found = std::ranges::find_if(decisions, [&](const Decision& each) {
    return !problem.reads_operands() ||
           (each.kernel->name == choice.kernel && each.swapped == choice.swapped &&
            each.strategy.cluster == choice.config.cluster && each.strategy.slices == choice.split_k &&
            each.strategy.reduction == choice.reduction);
  });
  if (found == decisions.end()) return invalid("the Choice is not one of the candidates for these arguments");
  decision = *found;
  return {};
}

// The first `most` choices, on the given GPU or else the current one.
Status list_choices(const Problem& problem, const Gpu* given, std::size_t most, std::vector<Choice>& choices) {
  GEMM_TRY(validate_for_gpu(problem));
  Gpu gpu = given != nullptr ? *given : Gpu{};
  if (gpu.sms < 1 || gpu.sms > 4096 || !(gpu.memory_gb_per_s > 0))
    return invalid("a Gpu needs from 1 to 4096 SMs, and a bandwidth above 0");
  std::vector<Decision> decisions;
  if (!problem.d.empty()) {
    if (given == nullptr) GEMM_TRY(current_gpu(gpu));
    GEMM_TRY(list_decisions(problem, gpu, decisions));
  }
  decisions.resize(problem.d.empty() || !problem.reads_operands() ? 1 : min(most, decisions.size()));
  for (const Decision& decision : decisions) choices.push_back(describe(decision, problem, gpu));
  return {};
}

} // namespace

Status matmul(const Problem& problem, const Choice* forced) {
  const NvtxRange range("gemm::matmul");
  const Context* context = nullptr;
  GEMM_TRY(begin_call(problem, context));
  if (problem.d.empty()) return {};
  Decision decision;
  GEMM_TRY(forced != nullptr ? find_decision(problem, context->gpu, *forced, decision)
                             : decide(problem, context->gpu, context->id, decision));
  return carry_out(*context, decision, problem);
}

Choice choose(const Problem& problem, const Gpu* gpu) {
  std::vector<Choice> choices;
  const Status status = list_choices(problem, gpu, 1, choices);
  return status.ok() ? choices.front() : Choice{.status = status};
}

std::vector<Choice> candidates(const Problem& problem, const Gpu* gpu) {
  std::vector<Choice> choices;
  return list_choices(problem, gpu, SIZE_MAX, choices).ok() ? choices : std::vector<Choice>{};
}

} // namespace gemm::detail
