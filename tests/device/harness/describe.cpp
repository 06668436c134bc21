// Cases as one line of text. Whatever has its default value is left out.
module;
#include <format>
#include <string>
module harness;

namespace harness {
namespace {

std::string flag(const char* label, bool set) { return set ? std::format(" {}", label) : ""; }
std::string number(const char* label, Index value, Index usual = 0) {
  return value == usual ? "" : std::format(" {}={}", label, value);
}
template <class Enum> std::string named(const char* label, Enum value) {
  return value == Enum{} ? "" : std::format(" {}={}", label, name(value));
}
std::string scalar(const char* label, c64 value, c64 usual) {
  if (value == usual) return "";
  return std::format(" {}={}{}", label, value.real, value.imag == 0 ? "" : std::format("{:+}i", value.imag));
}
std::string crossed(Tile tile) { return std::format("{}x{}x{}", tile.m, tile.n, tile.k); }

std::string tensor(const char* label, const Layout& layout) {
  constexpr const char* batches[] = {"", " side-by-side", " repeated", " single"};
  return std::format(" {}({} {}{})", label, name(layout.type), layout.order == Order::row_major ? "T" : "N",
                     number("align", layout.alignment) + flag("odd-pitch", layout.odd_pitch) +
                         number("pad", layout.padding) + number("offset", layout.offset) +
                         batches[static_cast<int>(layout.batches)] + number("gap", layout.batch_gap) +
                         flag("conjugate", layout.conjugate) + flag("pointers", layout.pointer_array) +
                         (layout.pitch ? std::format(" pitch={}", *layout.pitch) : ""));
}

std::string tensor(const char* label, const Term& term) {
  if (term.span == Span::none) return "";
  constexpr const char* spans[] = {"", "1x1", "Mx1", "1xN"};
  return std::format(" {}({} {}{})", label, name(term.type), spans[static_cast<int>(term.span)],
                     number("offset", term.offset) + flag("strided", term.strided) + flag("batched", term.batched));
}

std::string settings(const Options& options) {
  return named("activation", options.activation) + number("split_k", options.split_k) +
         named("reduction", options.reduction) + flag("batch_invariant", options.batch_invariant) +
         number("max_sms", options.max_sms) + named("popcount", options.popcount) + flag("tf32", options.tf32) +
         flag("fast_accumulation", options.fast_accumulation) + flag("interleaved_gates", options.interleaved_gates) +
         flag("split_precision", options.split_precision) +
         (options.kernel.empty() ? "" : std::format(" kernel={}", options.kernel));
}

std::string block_scales(const Case& test) {
  std::string of_d = test.d_block_scales ? tensor("D-scales", *test.d_block_scales) : "";
  if (!test.blocks) return of_d;
  return std::format(" blocks={}x{}", test.blocks->rows, test.blocks->columns) + tensor("A-scales", test.blocks->a) +
         tensor("B-scales", test.blocks->b) + of_d;
}

std::string grouping(const Case& test) {
  if (test.ends.empty()) return "";
  constexpr std::size_t most_shown = 40;
  std::string text = named("groups", test.options.groups) + std::format(" {} ends=", test.ends.size());
  for (std::size_t group = 0; group + 1 < test.ends.size() && group < most_shown; ++group)
    text += std::format("{},", test.ends[group]);
  text += std::format("{}{}", test.ends.size() > most_shown + 1 ? "...," : "", test.ends.back());
  if (test.gather) text += number("gather", test.gather->rows, -1) + flag("bad-indices", test.gather->bad_indices);
  return text + flag("zero_ungrouped_rows", test.options.zero_ungrouped_rows) +
         flag("NaN-in-odd-groups", test.nan_in_odd_groups);
}

std::string packing(const Weights& weights) {
  return named("weights", weights.type) + number("group_size", weights.group_size) +
         flag("zero-points", weights.zero_points) + named("scales", weights.scale_type) +
         flag("act-order", weights.act_order) + flag("global-scale", weights.global_scale);
}

} // namespace

std::string describe(const Case& test) {
  const auto [m, n, k, batches] = test.shape;
  return std::format("{} {}x{}x{}", test.route.name, m, n, k) + number("batches", batches, 1) + tensor("A", test.a) +
         tensor("B", test.b) + (test.weights ? packing(*test.weights) : "") + tensor("D", test.d) +
         (test.c ? tensor("C", *test.c) : "") + flag("in-place", test.in_place) +
         (test.residual ? tensor("residual", *test.residual) : "") + flag("residual-in-place", test.residual_in_place) +
         scalar("alpha", test.alpha, 1) + scalar("beta", test.beta, 0) +
         flag("scalars-on-device", test.scalars_on_device) + tensor("bias", test.bias) +
         tensor("row_scale", test.row_scale) + tensor("column_scale", test.column_scale) +
         (test.pre_activation ? tensor("pre_activation", *test.pre_activation) : "") +
         (test.gradient_at ? tensor("gradient_at", *test.gradient_at) : "") + tensor("sums", test.sums) +
         flag("amax", test.amax) + grouping(test) + block_scales(test) + settings(test.options) +
         flag("workspace", test.scratch == Scratch::exact_workspace) +
         flag("short-workspace", test.scratch == Scratch::one_byte_short) + number("runs", test.runs, 1);
}

std::string describe(const Plan& plan) {
  const std::string shape = plan.math == Math::wgmma ? std::format("{} {} cluster={}x{}", name(plan.schedule),
                                                                   name(plan.loader), plan.cluster.m, plan.cluster.n)
                                                     : std::format("warp={}", crossed(plan.warp_tile));
  return std::format("{} {} {} {}{} stages={} sums={}{}", name(plan.arch), name(plan.math), crossed(plan.tile), shape,
                     plan.math == Math::wmma ? " instruction=" + crossed(plan.instruction) : "", plan.stages,
                     name(plan.accumulator),
                     flag("fast", plan.fast_accumulation) + named("groups", plan.groups) + flag("gather", plan.gather) +
                         named("scales", plan.block_scales) + named("weights", plan.weights));
}

std::string describe(const Choice& choice) {
  return (choice.kernel.empty() ? "no kernel" : choice.kernel) + flag("swapped", choice.swapped) +
         std::format(" cluster={}x{}", choice.config.cluster.m, choice.config.cluster.n) +
         number("split_k", choice.split_k, 1) + named("reduction", choice.reduction) +
         flag("repacks-A", choice.repacks_a) + flag("repacks-B", choice.repacks_b) + number("panels", choice.panels, 1);
}

} // namespace harness
