// A product with packed weights runs in one of two ways. On Hopper, a kernel widens the codes as it multiplies. Where
// that cannot be done, panels of the weights are expanded into scratch memory for the 16-bit kernels.
#include "matmul.hpp"

#include "../../modules/core/api/library.hpp"
#include "../compiler/own_kernels.hpp"
#include "../compiler/sources.hpp"
#include "../repack.hpp"
#include "../scratch.hpp"
#include "../shape_of.hpp"
#include "chooser.hpp"
#include "passes.hpp"

#include <algorithm>
#include <tuple>

namespace gemm::detail {
namespace {

constexpr Index expanded_limit_bytes = 64 << 20;

// One way to run a product. Its scratch memory holds A's copy, the expanded weights, their scales and bias, and then
// what the kernel needs.
class PackedProduct {
public:
  PackedProduct(const Problem& problem, bool expands) : whole_(problem), layout_(problem.b.packing) {
    const Options& options = problem.options;
    if (!problem.reads_operands()) return;
    gathers_ = !expands && options.gather.given();
    copies_a_ = gathers_ || problem.b.packing.permuted != 0 ||
                (!expands && (problem.a.order != Order::row_major || !suits_tensor_map(problem.a)));
    if (copies_a_)
      weights_offset_ = vectors_offset_ = kernel_offset_ = round_up(2 * copy_of_a(nullptr).capacity(), 256);
    if (!expands) return;
    cut_into_panels(expanded_limit_bytes / (2 * padded_k() * matrices()));
    const auto given = static_cast<Index>(min(options.workspace.bytes, std::size_t{INT64_MAX}));
    if (options.workspace.data != nullptr && given < kernel_offset_)
      cut_into_panels((given - weights_offset_ - 2 * 256) / (2 * padded_k() * matrices() + 2 * 4 * vector_batches()));
  }

  [[nodiscard]] bool copies_a() const { return copies_a_; }
  [[nodiscard]] Index kernel_offset() const { return kernel_offset_; }
  [[nodiscard]] Index panels() const { return panel_columns_ > 0 ? ceil_div(whole_.n(), panel_columns_) : 1; }

  // The product as a kernel for packed weights takes it.
  [[nodiscard]] Problem aligned(char* scratch) const {
    Problem problem = whole_;
    if (copies_a_) problem.a = copy_of_a(scratch);
    if (gathers_) problem.options.gather = {};
    return problem;
  }

  // A panel of it as a 16-bit product, with `room` bytes for the kernel.
  [[nodiscard]] Problem expanded(Index panel, char* scratch, Index room) const {
    Problem part = aligned(scratch);
    Options& options = part.options;
    const bool has_workspace = room > 0 || options.workspace.data != nullptr;
    options.workspace = {has_workspace ? at(scratch, kernel_offset_) : nullptr, static_cast<std::size_t>(room)};
    if (is_packed_kernel(options.kernel)) options.kernel = {};
    const Index columns = columns_of(panel);
    part.b = AnyView(whole_.a.type, at(scratch, weights_offset_), whole_.k(), columns, Order::column_major, padded_k())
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

  Status copy_a(const Context& context, char* scratch) const {
    if (!copies_a_) return {};
    const AnyView& a = whole_.a;
    const AnyView copy = copy_of_a(scratch);
    const auto* packed = static_cast<const std::int32_t*>(whole_.b.data());
    const ArrangeArguments arguments{
        .from = Matrices(a),
        .row_stride = a.order == Order::row_major ? a.pitch : 1,
        .column_stride = a.order == Order::row_major ? 1 : a.pitch,
        .source_rows = static_cast<int>(a.rows),
        .rows = gathers_ ? static_cast<const std::int32_t*>(whole_.options.gather.data()) : nullptr,
        .columns = whole_.b.packing.permuted != 0 ? packed + layout_.order_offset / 4 : nullptr,
        .m = static_cast<int>(copy.rows),
        .k = layout_.k,
        .batches = static_cast<int>(copy.batches),
        .to = scratch,
        .to_pitch_bytes = 2 * copy.pitch};
    if (copy.empty()) return {};
    return launch_pass(context, whole_.options, WeightPass::arrange, copy.capacity() / 8, {&arguments});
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
                                    .expanded = scratch + weights_offset_,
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
  PackedLayout layout_;
  bool gathers_ = false;
  bool copies_a_ = false;
  Index panel_columns_ = 0;
  Index weights_offset_ = 0;
  Index vectors_offset_ = 0;
  Index kernel_offset_ = 0;

  // Of at most `most` columns, if that can be. Even when gated, a quantised D's panels must start on a block of scales.
  void cut_into_panels(Index most) {
    most = max(most, whole_.quantizes() ? 256 : 2);
    const Index step = min(static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most))), 256);
    const Index count = whole_.trains() ? 1 : ceil_div(whole_.n(), most / step * step);
    panel_columns_ = min(round_up(ceil_div(whole_.n(), count), step), whole_.n());
    vectors_offset_ = weights_offset_ + round_up(2 * padded_k() * matrices() * panel_columns_, 256);
    kernel_offset_ = vectors_offset_ + round_up(2 * 4 * vector_batches() * panel_columns_, 256);
  }

  // While nothing is launched there is no scratch memory, and only alignment counts.
  static char* at(char* scratch, Index offset) { return std::bit_cast<char*>(std::bit_cast<Index>(scratch) + offset); }

  [[nodiscard]] Index padded_k() const { return Index{layout_.k_tiles} * packed_k; }
  [[nodiscard]] Index matrices() const { return whole_.b.batch_stride != 0 ? whole_.b.batches : 1; }
  [[nodiscard]] Index vector_batches() const {
    return max(matrices(), max(whole_.options.column_scale.batches, whole_.options.bias.batches));
  }
  [[nodiscard]] Index columns_of(Index panel) const {
    return panels() > 1 ? min(panel_columns_, whole_.n() - panel * panel_columns_) : whole_.n();
  }
  [[nodiscard]] bool copies_bias() const { return panels() > 1 && whole_.options.bias.columns > 1; }

  [[nodiscard]] AnyView copy_of_a(char* scratch) const {
    AnyView a = whole_.a;
    if (gathers_) a.rows = whole_.m();
    return copy_view(a, {.needed = true, .type = a.type}, scratch);
  }
};

// The choice of the 16-bit kernel, with a workspace that suits every panel.
Choice choose_expanded(const Problem& problem, const PackedProduct& product, const Gpu& gpu) {
  const Workspace& given = problem.options.workspace;
  const auto choose_for = [&](Index panel) {
    const auto room = static_cast<Index>(min(given.bytes, std::size_t{INT64_MAX})) - product.kernel_offset();
    return choose(product.expanded(panel, nullptr, given.data != nullptr ? max(room, 0) : 0), &gpu);
  };
  Choice choice = choose_for(0);
  if (product.panels() > 1)
    choice.workspace_bytes = max(choice.workspace_bytes, choose_for(product.panels() - 1).workspace_bytes);
  return choice;
}

Index own_bytes(const Problem& problem, const PackedDecision& decision) {
  return PackedProduct(problem, decision.kernel == nullptr).kernel_offset() + decision.tiling.workspace_bytes;
}

// Puts the fastest first, or the fastest of those that fit the caller's workspace.
Status decide(const Problem& problem, const Gpu& gpu, bool all, Shape& shape, std::vector<PackedDecision>& decisions) {
  shape = shape_of(PackedProduct(problem, false).aligned(nullptr));
  GEMM_TRY(list_packed_decisions(problem, shape, gpu, all, decisions));
  if (problem.options.epilogue != nullptr && PackedProduct(problem, true).panels() > 1) {
    // It would be told positions in a panel.
    std::erase_if(decisions, [](const PackedDecision& decision) { return decision.kernel == nullptr; });
    if (decisions.empty())
      return unsupported("this GPU or these options need the weights expanded, in more panels than the one that an ",
                         "epilogue's text allows");
  }
  const Workspace& given = problem.options.workspace;
  const auto rank = [&](const PackedDecision& decision) {
    return std::tuple(given.data != nullptr && static_cast<std::size_t>(own_bytes(problem, decision)) > given.bytes,
                      decision.is_outclassed, decision.estimated_us);
  };
  std::swap(decisions.front(), *std::ranges::min_element(decisions, {}, rank));
  return {};
}

Config config_for(const Problem& problem, const PackedKernel& kernel) {
  Config config = kernel.config;
  config.a.type = problem.a.type;
  config.d = {problem.d.type, problem.d.order, 1};
  config.weights = problem.b.packing.type();
  return config;
}

Choice describe(const Problem& problem, const Gpu& gpu, const PackedDecision& decision) {
  const PackedProduct product(problem, decision.kernel == nullptr);
  const WeightType type = problem.b.packing.type();
  Choice choice;
  if (decision.kernel == nullptr) {
    choice = choose_expanded(problem, product, gpu);
    if (!choice.status || !problem.reads_operands()) return choice;
    choice.repacks_b = true;
    choice.estimated_us = choice.estimated_us * static_cast<double>(product.panels()) +
                          2.5e-3 * static_cast<double>(problem.b.size()) / gpu.memory_gb_per_s;
    choice.panels *= static_cast<int>(product.panels());
    choice.why = text("expands the ", type, " weights to ", problem.a.type, " in ", product.panels(),
                      product.panels() == 1 ? " panel" : " panels", ", then: ", choice.why);
  } else {
    choice = {.kernel = decision.kernel->name,
              .config = config_for(problem, *decision.kernel),
              .split_k = decision.tiling.deal.slices,
              .reduction = reduction_of(decision.strategy.split),
              .workspace_bytes = static_cast<std::size_t>(decision.tiling.workspace_bytes)};
    choice.estimated_us = decision.estimated_us;
    choice.why =
        text(choice.kernel, " widens the ", type, " weights as it multiplies, in ", decision.tiling.blocks, " blocks",
             choice.reduction == Reduction::automatic ? ""
             : choice.split_k > 1 ? text(", with ", choice.split_k, " slices of K (", choice.reduction, ")")
                                  : ", with stream-K");
  }
  choice.repacks_a = choice.repacks_a || product.copies_a();
  choice.workspace_bytes += static_cast<std::size_t>(product.kernel_offset());
  if (product.copies_a()) choice.why += "; A is copied first, to gather, align or reorder it";
  return choice;
}

Status not_a_candidate() { return invalid("the Choice is not one of the candidates for these arguments"); }

bool is_described_by(const PackedDecision& decision, const Choice& choice) {
  if (decision.kernel == nullptr) return choice.repacks_b || choice.kernel.empty();
  return decision.kernel->name == choice.kernel && decision.tiling.deal.slices == choice.split_k &&
         reduction_of(decision.strategy.split) == choice.reduction;
}

} // namespace

Status packed_matmul(const Context& context, const Gpu& gpu, const Problem& problem, const Choice* forced) {
  thread_local std::vector<PackedDecision> decisions;
  decisions.clear();
  Shape shape;
  GEMM_TRY(decide(problem, gpu, forced != nullptr, shape, decisions));
  const auto found = std::ranges::find_if(
      decisions, [&](const PackedDecision& each) { return forced == nullptr || is_described_by(each, *forced); });
  if (found == decisions.end()) return not_a_candidate();
  const PackedDecision& decision = *found;
  const PackedProduct product(problem, decision.kernel == nullptr);
  Index kernel_bytes = decision.tiling.workspace_bytes;
  if (decision.kernel == nullptr) {
    const Choice choice = choose_expanded(problem, product, gpu);
    GEMM_TRY(choice.status);
    if (forced != nullptr && forced->kernel != choice.kernel) return not_a_candidate();
    kernel_bytes = static_cast<Index>(choice.workspace_bytes);
  }
  Scratch scratch;
  GEMM_TRY(scratch.acquire(context, problem, static_cast<std::size_t>(product.kernel_offset() + kernel_bytes)));
  GEMM_TRY(product.copy_a(context, scratch.data()));
  if (decision.kernel != nullptr) {
    const auto launch_with = [&](const KernelSet& set, const auto& functor) {
      return launch(context, set, &functor, product.aligned(scratch.data()), shape, decision.tiling,
                    scratch.data() + product.kernel_offset());
    };
    const TextEpilogue* epilogue = problem.options.epilogue;
    if (epilogue == nullptr) return launch_with(decision.kernel->set, Identity{});
    const KernelSet* set = nullptr;
    GEMM_TRY(own_kernels(config_for(problem, *decision.kernel), epilogue, false, set));
    return launch_with(*set, functor_of(*epilogue));
  }
  for (Index panel = 0; panel < product.panels(); ++panel) {
    GEMM_TRY(product.expand(context, panel, scratch.data()));
    GEMM_TRY(matmul(product.expanded(panel, scratch.data(), kernel_bytes), nullptr));
  }
  return {};
}

Status packed_choices(const Problem& problem, const Gpu& gpu, bool all, std::vector<Choice>& choices) {
  std::vector<PackedDecision> decisions;
  Shape shape;
  GEMM_TRY(decide(problem, gpu, all, shape, decisions));
  std::ranges::sort(decisions.begin() + 1, decisions.end(), {}, &PackedDecision::estimated_us);
  for (const PackedDecision& decision : decisions) {
    Choice choice = describe(problem, gpu, decision);
    if (choices.empty()) GEMM_TRY(choice.status);
    if (choice.status) choices.push_back(std::move(choice));
    if (!all) break;
  }
  return {};
}

} // namespace gemm::detail
