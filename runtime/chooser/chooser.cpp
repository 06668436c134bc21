#include "chooser.hpp"

#include "../../modules/core/api/addresses.hpp"
#include "../launch.hpp"
#include "cost_model.hpp"

#include <algorithm>
#include <map>

namespace gemm::detail {
namespace {

constexpr Index workspace_limit = Index{64} << 20;
constexpr Index panel_limit = Index{52} << 20; // leaves some for partial sums

constexpr Cluster clusters[] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};

// Everything that a decision depends on, besides the GPU.
struct Request {
  Shape shape;
  Type a_type, b_type;
  int a_alignment_bits, b_alignment_bits;
  bool reads_operands, fast_accumulation;
  Popcount popcount;
  int split_k;
  Reduction reduction;
  std::string kernel;

  explicit Request(const Problem& problem)
      : shape(shape_of(problem)), a_type(problem.options.tf32 ? Type::tf32 : problem.a.type),
        b_type(problem.options.tf32 ? Type::tf32 : problem.b.type), a_alignment_bits(alignment_bits(problem.a)),
        b_alignment_bits(alignment_bits(problem.b)), reads_operands(problem.reads_operands()),
        fast_accumulation(problem.options.fast_accumulation), popcount(problem.options.popcount),
        split_k(problem.options.split_k), reduction(problem.options.reduction), kernel(problem.options.kernel) {}

  auto operator<=>(const Request&) const = default;
};

Repacking repacking(const Plan& plan, Side side, Type type, bool k_major, int alignment) {
  // Hopper has no 4-bit unit.
  const Type read_as = bits(type) == 4 && plan.math == Math::wgmma ? (type == Type::s4 ? Type::s8 : Type::u8) : type;
  const bool read_k_major = k_major || !Variants(plan, true).reads(side, false);
  const int needed_bits = plan.math == Math::simt ? 0 : 8 * alignment_bytes(plan.a);
  return {read_as != type || read_k_major != k_major || alignment < needed_bits, read_k_major, read_as};
}

// Equal parts of `extent`, each a multiple of `step` and, if one step allows, at most `most`.
Index even_part(Index extent, Index most, Index step) {
  const Index parts = ceil_div(extent, max(most / step * step, step));
  return min(round_up(ceil_div(extent, parts), step), extent);
}

// Cuts `extent`, which takes `bytes`, into equal parts that fit the room.
void shrink(Index& extent, Index bytes, Index room) {
  if (bytes <= room) return;
  const Index most = room / ceil_div(bytes, extent);
  extent = even_part(extent, most, most >= 128 ? 128 : 16);
}

// Cuts D into panels until the workspace holds the repacked operands, and the sums of a gated product that the kernel
// cannot gate itself: by batches first, then by rows and columns.
void plan_panels(const Shape& shape, Decision& decision) {
  const Plan& plan = decision.kernel->plan;
  const bool gated = is_gated(shape.activation);
  Panel& panel = decision.panel = {shape.m, shape.n, shape.batches};
  const auto a_bytes = [&] { return decision.a.bytes(panel.rows, shape.k, shape.a_batched ? panel.batches : 1); };
  const auto b_bytes = [&] { return decision.b.bytes(panel.columns, shape.k, shape.b_batched ? panel.batches : 1); };
  const auto row_bytes = [&] { // all that shrinks with the rows
    const Index sums = gated && !can_gate(plan) ? round_up(panel.rows, 16) * round_up(shape.n, 16) * panel.batches : 0;
    return a_bytes() + sums * bytes(plan.accumulator);
  };
  if (const Index whole = row_bytes() + b_bytes(); whole > workspace_limit) {
    panel.batches = 1;
    const Index one = row_bytes() + b_bytes();
    panel.batches = one == whole ? shape.batches : even_part(shape.batches, panel_limit / one, 1);
    // The smaller copy stays whole if it can, and is then made only once. Gate and up columns stay together.
    const Index smaller = min(row_bytes(), b_bytes());
    const Index b_room = smaller > panel_limit * 3 / 4 ? panel_limit / 2
                         : b_bytes() == smaller        ? smaller
                                                       : panel_limit - smaller;
    if (!gated) shrink(panel.columns, b_bytes(), b_room);
    shrink(panel.rows, row_bytes(), max(panel_limit - b_bytes(), panel_limit / 4));
  }
  decision.panels =
      ceil_div(shape.m, panel.rows) * ceil_div(shape.n, panel.columns) * ceil_div(shape.batches, panel.batches);
  decision.b_offset = a_bytes();
  decision.launch_offset = a_bytes() + b_bytes();
}

class Search {
public:
  Search(const Request& request, const Gpu& gpu, std::vector<Decision>& found)
      : request_(request), gpu_(gpu), found_(found) {}

  Status run() {
    GEMM_TRY(require_architecture(gpu_));
    if (built_in_table().empty())
      return unsupported("gemm was built with GEMM_BUILT_INS off, so it has only run<config>");
    if (!request_.kernel.empty() && std::ranges::count(built_in_table(), request_.kernel, &BuiltInKernel::name) == 0)
      return invalid("there is no built-in kernel named ", request_.kernel);
    refusal_ = unsupported(request_.kernel.empty() ? text("no kernel of the ", build_arch, " build")
                                                   : request_.kernel + " does not",
                           request_.kernel.empty() ? " multiplies " : " multiply ", request_.a_type, " by ",
                           request_.b_type, " with these options");
    for (const BuiltInKernel& kernel : built_in_table())
      if (request_.kernel.empty() || kernel.name == request_.kernel) try_kernel(kernel);
    std::ranges::stable_sort(found_, {}, &Decision::estimated_us);
    if (found_.empty()) return refusal_;
    // Only when nothing else runs may a decision pass the limit, and then by little more than it must.
    const Index least = std::ranges::min_element(found_, {}, &Decision::workspace_bytes)->workspace_bytes;
    const Index limit = least <= workspace_limit ? workspace_limit : least + workspace_limit / 4;
    std::erase_if(found_, [&](const Decision& decision) { return decision.workspace_bytes > limit; });
    return {};
  }

private:
  const Request& request_;
  const Gpu& gpu_;
  std::vector<Decision>& found_;
  const Plan* first_plan_ = nullptr;
  Status refusal_;

  [[nodiscard]] Decision orient(const BuiltInKernel& kernel, bool swapped) const {
    const Request& r = request_;
    return {.kernel = &kernel,
            .swapped = swapped,
            .a = repacking(kernel.plan, swapped ? Side::b : Side::a, r.a_type, r.shape.a_k_major, r.a_alignment_bits),
            .b = repacking(kernel.plan, swapped ? Side::a : Side::b, r.b_type, r.shape.b_k_major, r.b_alignment_bits)};
  }

  void try_kernel(const BuiltInKernel& kernel) {
    const Plan& plan = kernel.plan;
    const Shape& shape = request_.shape;
    Decision decision = orient(kernel, false);
    const Variant variant{decision.a.type, decision.b.type, true, true, request_.popcount == Popcount::of_xor};
    if (Variants(plan, true).find(variant) < 0 || plan.shared.total_bytes > gpu_.shared_bytes) return;
    if (plan.fast_accumulation && !request_.fast_accumulation) return;
    if (first_plan_ == nullptr) first_plan_ = &plan;
    // The same instructions over the same slices of K give the same bits, whatever the tile.
    if (shape.batch_invariant && (plan.math != first_plan_->math || promotes(plan) != promotes(*first_plan_) ||
                                  (request_.split_k > 1 && plan.tile.k != first_plan_->tile.k)))
      return;
    if (!request_.reads_operands) return found_.push_back({.kernel = &kernel});
    for (const bool swapped : {false, true}) {
      if (swapped && shape.batch_invariant && is_complex(plan.a.type)) break; // it reorders the imaginary part's sum
      decision = orient(kernel, swapped);
      plan_panels(shape, decision);
      for (const Cluster cluster : clusters) try_cluster(decision, cluster);
    }
  }

  void try_cluster(const Decision& decision, Cluster cluster) {
    const Plan& plan = decision.kernel->plan;
    const Shape shape = panel_shape(request_.shape, decision, decision.panel);
    if (cluster_blocks(cluster) > 1 && plan.loader != Loader::tma) return;
    if (cluster.m > 1 && (shape.m <= plan.tile.m * (cluster.m - 1) ||
                          !can_multicast(tile_layout(plan, Side::b, shape.b_k_major).lines, cluster.m)))
      return;
    if (cluster.n > 1 && shape.n <= plan.tile.n * (cluster.n - 1)) return;

    const Reduction asked = request_.reduction;
    if (request_.split_k > 0 || asked == Reduction::stream_k || shape.batch_invariant) {
      add(decision, shape, requested_strategy(cluster, request_.split_k, asked));
      if (request_.split_k > 1 && asked == Reduction::automatic && !shape.batch_invariant)
        add(decision, shape, {cluster, request_.split_k, Reduction::cluster});
      return;
    }
    add(decision, shape, {cluster});
    const Tiling whole(plan, {cluster}, shape, gpu_);
    if (whole.obstacle != Obstacle::none) return;
    const int k_tiles = whole.work.k_tiles.value;
    const int room = min(whole.resident_workers / whole.work.items, k_tiles / 2); // slices that would all run at once
    const auto offer = [&](bool useful, int slices, Reduction reduction) {
      if (useful && (asked == Reduction::automatic || asked == reduction))
        add(decision, shape, {cluster, slices, reduction});
    };
    for (const int slices : {2, 3, 4, 6, 8})
      offer(slices <= room && plan.math == Math::wgmma, slices, Reduction::cluster);
    offer(room >= 2, room, Reduction::parallel);
    offer(room >= 8, room / 2, Reduction::parallel);
    offer(room >= 2 && room <= 3, room, Reduction::serial);
    offer(room < 2 && k_tiles >= 16 && whole.work.items % whole.resident_workers != 0, 1, Reduction::stream_k);
  }

  void add(Decision decision, const Shape& shape, const Strategy& full_width) {
    const Plan& plan = decision.kernel->plan;
    const Strategy strategy = narrowed(plan, full_width, shape, gpu_);
    const Tiling tiling(plan, strategy, shape, gpu_);
    if (tiling.obstacle != Obstacle::none) {
      if (found_.empty()) refusal_ = explain(tiling, plan, shape);
      return;
    }
    const auto panels = static_cast<double>(decision.panels);
    decision.strategy = strategy;
    decision.workspace_bytes = decision.launch_offset + tiling.workspace_bytes;
    decision.estimated_us = panels * Estimate(plan, strategy, shape, tiling, gpu_).us();
    for (const Index bytes : {decision.b_offset, decision.launch_offset - decision.b_offset})
      if (bytes > 0) decision.estimated_us += panels * estimate_repack_us(static_cast<double>(bytes), gpu_);
    found_.push_back(decision);
  }
};

} // namespace

Shape panel_shape(Shape shape, const Decision& decision, Panel panel) {
  shape.m = panel.rows;
  shape.n = panel.columns;
  shape.batches = panel.batches;
  shape.a_k_major = decision.a.k_major;
  shape.b_k_major = decision.b.k_major;
  shape.a_splits_lines = shape.a_splits_lines && !decision.a.needed;
  shape.b_splits_lines = shape.b_splits_lines && !decision.b.needed;
  return decision.swapped ? shape.transposed() : shape;
}

Status list_decisions(const Problem& problem, const Gpu& gpu, std::vector<Decision>& decisions) {
  return Search(Request(problem), gpu, decisions).run();
}

Status decide(const Problem& problem, const Gpu& gpu, unsigned long long context_id, Decision& decision) {
  constexpr std::size_t most_remembered = 4096;
  thread_local std::map<std::pair<unsigned long long, Request>, Decision> remembered;
  const std::pair key(context_id, Request(problem));
  if (const auto known = remembered.lower_bound(key); known != remembered.end() && known->first == key) {
    decision = known->second;
    return {};
  }
  std::vector<Decision> decisions;
  GEMM_TRY(Search(key.second, gpu, decisions).run());
  if (remembered.size() == most_remembered) remembered.clear();
  decision = remembered[key] = decisions.front();
  return {};
}

} // namespace gemm::detail
