#include "expansion.hpp"

#include "../../modules/core/api/formula_of.hpp"
#include "../../modules/core/api/library.hpp"
#include "../chooser/chooser.hpp"
#include "../scratch.hpp"
#include "arranged_a.hpp"
#include "passes.hpp"

namespace gemm::detail {
namespace {

constexpr Index expanded_limit_bytes = 64 << 20;

// The scratch memory holds A's copy, a panel of weights, their scales and bias, and then what the kernel needs.
class Expansion {
public:
  explicit Expansion(const Problem& problem) : whole_(problem), a_(problem, true), layout_(problem.b.packing) {
    if (!problem.reads_operands()) return;
    const Index column_bytes = 2 * padded_k() * matrices();
    cut_into_panels(expanded_limit_bytes / column_bytes);
    if (problem.room() < kernel_offset_)
      cut_into_panels((problem.room() - a_.bytes() - 2 * 256) / (column_bytes + 2 * 4 * vector_batches()));
  }

  [[nodiscard]] const ArrangedA& a() const { return a_; }
  [[nodiscard]] Index kernel_offset() const { return kernel_offset_; }
  [[nodiscard]] Index panels() const { return panel_columns_ > 0 ? ceil_div(whole_.n(), panel_columns_) : 1; }

  // The choice of the 16-bit kernel, with a workspace that suits every panel.
  [[nodiscard]] Choice choose_kernel(const Gpu& gpu) const {
    if (whole_.options.epilogue != nullptr && panels() > 1) // it would be told positions in a panel
      return {.status = unsupported("this GPU or these options need the weights expanded, in more panels than the one ",
                                    "that an epilogue's text allows")};
    const Index room = whole_.options.workspace.data != nullptr ? max(whole_.room() - kernel_offset_, 0) : 0;
    Choice choice = choose(product(0, nullptr, room), &gpu);
    if (panels() > 1)
      choice.workspace_bytes =
          max(choice.workspace_bytes, choose(product(panels() - 1, nullptr, room), &gpu).workspace_bytes);
    return choice;
  }

  // A panel as a 16-bit product, with `room` bytes for the kernel.
  [[nodiscard]] Problem product(Index panel, char* scratch, Index room) const {
    Problem part = a_.product(scratch);
    Options& options = part.options;
    const bool has_workspace = room > 0 || options.workspace.data != nullptr;
    options.workspace = {has_workspace ? at(scratch, kernel_offset_) : nullptr, static_cast<std::size_t>(room)};
    if (!whole_.reads_operands()) options.kernel = {}; // which may be one for packed weights
    const Index columns = columns_of(panel);
    part.b = AnyView(whole_.a.type, at(scratch, a_.bytes()), whole_.k(), columns, Order::column_major, padded_k())
                 .batched(whole_.b.batches, matrices() > 1 ? padded_k() * columns : 0);
    if (!whole_.reads_operands()) return part;
    // A view has one column for each `step` of B's.
    const auto cut = [&](auto& view, Index step) {
      if (panels() > 1 && !view.empty() && view.columns > 1)
        view = view.block(0, panel * panel_columns_ / step, view.rows, ceil_div(columns, step));
    };
    const auto vector = [&](Index index) {
      return AnyView(Type::f32, at(scratch, vectors_offset_ + index * 4 * vector_batches() * columns), 1, columns)
          .batched(vector_batches(), columns);
    };
    cut(part.d, whole_.gated() ? 2 : 1);
    if (!options.beta.is_known_zero()) cut(options.c, whole_.gated() ? 2 : 1);
    cut(options.residual, whole_.gated() ? 2 : 1);
    cut(options.d_block_scales, (whole_.gated() ? 2 : 1) * scale_block);
    options.column_scale = vector(0);
    if (copies_bias()) options.bias = vector(1);
    return part;
  }

  Status expand(const Context& context, Index panel, char* scratch) const {
    if (!whole_.reads_operands()) return {};
    const Options& options = whole_.options;
    const bool lies_apart = whole_.gated() && !options.interleaved_gates;
    const Index columns = columns_of(panel);
    auto* const vectors = reinterpret_cast<float*>(scratch + vectors_offset_);
    const ExpandArguments arguments{.layout = layout_,
                                    .type = whole_.a.type,
                                    .packed = static_cast<const std::uint8_t*>(whole_.b.data()),
                                    .packed_stride = matrices() > 1 ? whole_.b.batch_stride : 0,
                                    .first_column = static_cast<int>(panel * panel_columns_ / (lies_apart ? 2 : 1)),
                                    .columns = static_cast<int>(columns),
                                    .skipped_columns = static_cast<int>(lies_apart ? (whole_.n() - columns) / 2 : 0),
                                    .batches = static_cast<int>(matrices()),
                                    .expanded = scratch + a_.bytes(),
                                    .vector_batches = static_cast<int>(vector_batches()),
                                    .scales = vectors,
                                    .biases = copies_bias() ? vectors + vector_batches() * columns : nullptr,
                                    .column_scale = term_of(options.column_scale, Term::Use::scale),
                                    .bias = term_of(options.bias, Term::Use::bias)};
    const Index runs = ceil_div(layout_.k_tiles, ExpandArguments::k_tiles_at_once);
    return launch_pass(context, options, WeightPass::expand,
                       runs * ceil_div(columns, strip_columns) * matrices() * weight_pass_threads, {&arguments});
  }

private:
  const Problem& whole_;
  ArrangedA a_;
  PackedLayout layout_;
  Index panel_columns_ = 0;
  Index vectors_offset_ = 0;
  Index kernel_offset_ = 0;

  // Of at most `most` columns, if that can be. Even when gated, a quantised D's panels must start on a block of scales.
  void cut_into_panels(Index most) {
    most = max(most, whole_.quantizes() ? 256 : 2);
    const Index step = min(static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most))), 256);
    const Index count = whole_.trains() ? 1 : ceil_div(whole_.n(), most / step * step);
    panel_columns_ = min(round_up(ceil_div(whole_.n(), count), step), whole_.n());
    vectors_offset_ = a_.bytes() + round_up(2 * padded_k() * matrices() * panel_columns_, 256);
    kernel_offset_ = vectors_offset_ + round_up(2 * 4 * vector_batches() * panel_columns_, 256);
  }

  // While nothing is launched there is no scratch memory, and only alignment counts.
  static char* at(char* scratch, Index offset) { return std::bit_cast<char*>(std::bit_cast<Index>(scratch) + offset); }

  [[nodiscard]] Index padded_k() const { return Index{layout_.k_tiles} * packed_k; }
  [[nodiscard]] Index matrices() const { return is_batched(whole_.b) ? whole_.b.batches : 1; }
  [[nodiscard]] Index vector_batches() const {
    return max(matrices(), max(whole_.options.column_scale.batches, whole_.options.bias.batches));
  }
  [[nodiscard]] Index columns_of(Index panel) const {
    return panels() > 1 ? min(panel_columns_, whole_.n() - panel * panel_columns_) : whole_.n();
  }
  [[nodiscard]] bool copies_bias() const { return panels() > 1 && whole_.options.bias.columns > 1; }
};

} // namespace

Choice describe_expansion(const Problem& problem, const Gpu& gpu) {
  const Expansion expansion(problem);
  Choice choice = expansion.choose_kernel(gpu);
  if (!choice.status || !problem.reads_operands()) return choice;
  const Index panels = expansion.panels();
  const bool copies_a = expansion.a().bytes() > 0;
  choice.repacks_a = choice.repacks_a || copies_a;
  choice.repacks_b = true;
  choice.panels *= static_cast<int>(panels);
  choice.workspace_bytes += static_cast<std::size_t>(expansion.kernel_offset());
  choice.estimated_us = choice.estimated_us * static_cast<double>(panels) +
                        2.5e-3 * static_cast<double>(problem.b.size()) / gpu.memory_gb_per_s;
  choice.why = text("expands the ", problem.b.packing.type(), " weights to ", problem.a.type, " in ", panels,
                    panels == 1 ? " panel" : " panels", ", then: ", choice.why,
                    copies_a ? "; A is copied first, to reorder it" : "");
  return choice;
}

Status multiply_expanded(const Context& context, const Gpu& gpu, const Problem& problem, const Choice* forced) {
  const Expansion expansion(problem);
  const Choice choice = expansion.choose_kernel(gpu);
  GEMM_TRY(choice.status);
  if (forced != nullptr && forced->kernel != choice.kernel) return not_a_candidate();
  const auto kernel_bytes = static_cast<Index>(choice.workspace_bytes);
  Scratch scratch;
  GEMM_TRY(scratch.acquire(context, problem, static_cast<std::size_t>(expansion.kernel_offset() + kernel_bytes)));
  GEMM_TRY(expansion.a().copy(context, scratch.data()));
  for (Index panel = 0; panel < expansion.panels(); ++panel) {
    GEMM_TRY(expansion.expand(context, panel, scratch.data()));
    GEMM_TRY(matmul(expansion.product(panel, scratch.data(), kernel_bytes), nullptr));
  }
  return {};
}

} // namespace gemm::detail
