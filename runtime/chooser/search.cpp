#include "search.hpp"

#include "../compiler/own_kernels.hpp"
#include "../packed/arranged_a.hpp"
#include "../shape_of.hpp"
#include "direct_search.hpp"
#include "group_costs.hpp"
#include "kernel_list.hpp"
#include "packed_search.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

namespace gemm::detail {
namespace {

constexpr Cluster clusters[] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};

// A kernel and an orientation, before a cluster and a split of K are chosen.
struct Basis {
  const BuiltInKernel* kernel;
  bool swapped;
  Split split; // of its best strategy so far
  double us;
};

// Sorts the `count` least to the front, and returns them.
std::span<Basis> shortlist(std::span<Basis> bases, std::size_t count) {
  const auto best = bases.first(min(count, bases.size()));
  std::ranges::partial_sort(bases, best.end(), {}, &Basis::us);
  return best;
}

// Whether a kernel's blocks can form a cluster, and the product is wide enough for each to have a tile.
bool suits(Cluster cluster, const Decision& decision) {
  const Plan& plan = decision.kernel->set.build.plan;
  const Shape& shape = decision.shape;
  if (cluster_blocks(cluster) == 1) return true;
  return plan.loader == Loader::tma && (cluster.n == 1 || !plan.gather) && shape.m > plan.tile.m * (cluster.m - 1) &&
         shape.n > plan.tile.n * (cluster.n - 1) &&
         (cluster.m == 1 || can_multicast(shape.b_k_major ? plan.tile.n : plan.tile.k, cluster.m));
}

// Multicasts pay most in a parallel split, whose few tiles all read the same operands, and in stream-K, whose workers
// are at different K.
Cluster widest_cluster(const Decision& decision) {
  for (const Cluster cluster : {Cluster{2, 2}, {2, 1}, {1, 2}})
    if (suits(cluster, decision)) return cluster;
  return {1, 1};
}

// The narrow kernels compete with awkward ways to use the main model's kernels, so their estimates are made as hopeful.
double hope_for(const Plan& plan) { return MultistageModel::is_narrow(plan) ? 1 / awkward_slowdown : 1; }

Request plain_request(const Problem& problem, const BuiltInKernel* kernel, Index room) {
  const Options& options = problem.options;
  const Shape shape = shape_of(problem);
  return {.shape = shape,
          .swapped = shape.whole_inputs > 0 || shape.trains() ? shape_of(transposed(problem)) : Shape{},
          .types = {problem.multiplied_as(problem.a), problem.multiplied_as(problem.b)},
          .alignment_bits = {alignment_bits(problem.a), alignment_bits(problem.b)},
          .pointer_arrays = {problem.a.is_pointer_array(), problem.b.is_pointer_array()},
          .reads_operands = problem.reads_operands(),
          .fast_accumulation = options.fast_accumulation,
          .split_precision = options.split_precision,
          .popcount = options.popcount,
          .split_k = options.split_k,
          .reduction = options.reduction,
          .kernel = kernel != nullptr && kernel->is_direct() && !problem.reads_operands() ? nullptr : kernel,
          .room = room};
}

class Search {
public:
  Search(const Problem& problem, const Request& request, const Gpu& gpu)
      : requests_{request, plain_request(transposed(problem), request.kernel, request.room)}, gpu_(gpu) {
    list_bases();
  }

  // Estimating every decision would take a call with a new shape 100 us. So a rough estimate picks a few kernels, each
  // of their splits of K is estimated in the cluster that usually suits it, and only the best are tried in other
  // clusters.
  [[gnu::flatten]] bool find_best(Decision& best) {
    if (!request().reads_operands && count_ > 0) return best = start(bases_[0]), true;
    if (request().shape.groups != Groups::none) return false; // there are few enough to estimate all
    constexpr double hopeless = 1.12;                         // times the least estimate
    best.kernel = nullptr;
    const std::span first = shortlist({bases_, count_}, 8);
    const double hopeless_us = first.empty() ? 0 : hopeless * first.front().us;
    for (Basis& basis : first) {
      const double rough_us = std::exchange(basis.us, INFINITY);
      if (rough_us > hopeless_us && best.kernel != nullptr) continue;
      Trial trial{*this, basis, best};
      const Cluster widest = widest_cluster(trial.decision);
      trial.estimate({1, 1}, [](Split split) { return split != Split::parallel; });
      trial.estimate(widest, [](Split split) { return split == Split::parallel || split == Split::stream_k; });
      basis.us = (basis.us + rough_us) / 2; // the rough one also stands for what clusters might gain
    }
    for (Basis& basis : shortlist(first, 2)) {
      if (basis.us > hopeless * first.front().us) break;
      Trial trial{*this, basis, best};
      const auto is_best = [split = basis.split](Split other) {
        return other == split || (split == Split::stream_k && other == Split::none);
      };
      if (basis.split == Split::parallel) trial.estimate({1, 1}, is_best);
      for (const Cluster cluster : std::span(clusters).subspan(1)) trial.estimate(cluster, is_best);
    }
    return best.kernel != nullptr;
  }

  Status list_all(std::vector<Decision>& all) {
    for (const Basis& basis : std::span(bases_, count_)) {
      Decision decision = start(basis);
      const ProductFigures product{decision.shape, gpu_};
      const CostModel model(basis.kernel->set, basis.kernel->figures, product);
      for (const Cluster cluster : clusters)
        for_each_strategy(decision, cluster, [&](const Strategy& strategy) {
          if (complete(decision, model, strategy)) all.push_back(decision);
        });
    }
    if (all.empty()) return refusal();
    std::ranges::stable_sort(all, {}, &Decision::estimated_us);
    // Only when nothing else runs may a decision pass the room, and then by little more than it must.
    const Index least = std::ranges::min_element(all, {}, &Decision::workspace_bytes)->workspace_bytes;
    const Index limit = least <= request().room ? request().room : least + workspace_limit / 4;
    std::erase_if(all, [&](const Decision& decision) { return decision.workspace_bytes > limit; });
    return {};
  }

private:
  const Request requests_[2]; // as it is, and swapped
  const Gpu& gpu_;
  Basis bases_[2 * max_built_ins];
  std::size_t count_ = 0;
  Decision refused_;
  Obstacle obstacle_ = Obstacle::none;

  // Estimates strategies of one basis. It keeps the basis's best in it, and the best of all in `best`.
  struct Trial {
    Search& search;
    Basis& basis;
    Decision& best;
    Decision decision = search.start(basis);
    ProductFigures product{decision.shape, search.gpu_};
    CostModel model{basis.kernel->set, basis.kernel->figures, product};

    void estimate(Cluster cluster, auto is_wanted) {
      search.for_each_strategy(decision, cluster, [&](const Strategy& strategy) {
        if (!is_wanted(strategy.split) || !search.complete(decision, model, strategy)) return;
        if (decision.workspace_bytes > search.request().room) return;
        if (decision.estimated_us < basis.us)
          basis = {basis.kernel, basis.swapped, strategy.split, decision.estimated_us};
        if (best.kernel == nullptr || decision.estimated_us < best.estimated_us) best = decision;
      });
    }
  };

  [[nodiscard]] const Request& request() const { return requests_[0]; }

  [[nodiscard]] Status refusal() const {
    const Request& r = request();
    if (obstacle_ != Obstacle::none)
      return explain(obstacle_, refused_.tiling, refused_.kernel->set.build.plan, refused_.shape);
    if (r.kernel != nullptr && r.kernel->config.split_precision && !r.split_precision)
      return unsupported(r.kernel->name, " needs the option split_precision");
    return unsupported(r.kernel == nullptr
                           ? text("no built-in kernel for sm", static_cast<int>(gpu_.arch), " multiplies ")
                           : r.kernel->name + " does not multiply ",
                       r.types[0], " by ", r.types[1],
                       r.shape.groups == Groups::none ? " with these options" : " in groups with these options");
  }

  static Repacking repacking(const BuiltInKernel& kernel, const Request& request, int side) {
    const Plan& plan = kernel.set.build.plan;
    const Type type = request.types[side];
    const bool k_major = side == 0 ? request.shape.a_k_major : request.shape.b_k_major;
    const bool transposes = !kernel.reads[side][k_major ? 1 : 0] ||
                            (request.shape.has_text_epilogue && !k_major && !reads_either_order(plan, type));
    const bool unreachable = request.alignment_bits[side] < kernel.alignment_bits ||
                             (request.pointer_arrays[side] && plan.loader == Loader::tma);
    const Type read_as = type_for(plan, type);
    return {read_as != type || transposes || unreachable, k_major != transposes, read_as};
  }

  // Hopper has no 4-bit unit. fp8 must be K-major, where groups along K would start inside lines.
  static Type type_for(const Plan& plan, Type type) {
    if (plan.math == Math::wgmma && bits(type) == 4) return type == Type::s4 ? Type::s8 : Type::u8;
    return plan.groups == Groups::along_k && is_fp8(type) ? Type::f16 : type;
  }

  // Threads that can gather can also do without.
  static bool suits_groups(const Plan& plan, const Shape& shape) {
    return plan.groups == shape.groups &&
           (shape.gathered_from > 0 ? plan.gather : !plan.gather || plan.loader != Loader::tma);
  }

  [[gnu::flatten]] void list_bases() {
    const Request& r = request();
    const ProductFigures products[] = {{requests_[0].shape, gpu_}, {requests_[1].shape, gpu_}};
    const bool are_aligned =
        min(r.alignment_bits[0], r.alignment_bits[1]) >= 128 && !r.pointer_arrays[0] && !r.pointer_arrays[1];
    const Plan* first = nullptr;
    for (const BuiltInKernel& kernel : built_in_table(gpu_.arch)) {
      const Plan& plan = kernel.set.build.plan;
      if (kernel.is_direct() || widens(plan) || (r.kernel != nullptr && r.kernel != &kernel)) continue;
      if (plan.split_precision && (!r.split_precision || (r.kernel == nullptr && r.shape.k < least_split_k))) continue;
      if (plan.shared.total_bytes > gpu_.shared_bytes || (plan.fast_accumulation && !r.fast_accumulation)) continue;
      if (are_aligned && r.kernel == nullptr && MultistageModel::is_narrow(plan)) continue;
      if (!suits_groups(plan, r.shape) || has_block_scales(plan) != (r.shape.scale_rows > 0)) continue;
      const Repacking a = repacking(kernel, r, 0);
      const Repacking b = repacking(kernel, r, 1);
      if (kernel.set.variants.find({a.type, b.type, a.k_major, b.k_major, r.popcount == Popcount::of_xor}) < 0)
        continue;
      if (r.shape.batch_invariant && r.kernel == nullptr && plan.warp_tile.k != plan.tile.k) continue;
      if (first == nullptr) first = &plan;
      // The same instructions over the same slices of K give the same bits, whatever the tile.
      if (r.shape.batch_invariant && (plan.math != first->math || promotes(plan) != promotes(*first) ||
                                      (r.split_k > 1 && plan.tile.k != first->tile.k)))
        continue;
      // Gate and up are columns of B. Swapping complex operands would reorder the imaginary part's sum.
      const bool may_swap = r.reads_operands && plan.groups == Groups::none && !is_gated(r.shape.activation) &&
                            !r.shape.quantizes && !(r.shape.batch_invariant && is_complex(plan.a.type));
      for (int swapped = 0; swapped <= (may_swap ? 1 : 0); ++swapped) {
        const Request& turned = requests_[swapped];
        if (!takes_scales(plan, turned.shape)) continue;
        const CostModel model(kernel.set, kernel.figures, products[swapped]);
        double us = model.rough_us(may_split());
        for (const int side : {0, 1})
          if (repacking(kernel, turned, side).needed) us += model.repack_us(model.operand_bytes(side));
        bases_[count_++] = {&kernel, swapped == 1, Split::none, us * hope_for(plan)};
      }
    }
  }

  [[nodiscard]] bool may_split() const { return request().split_k != 1 && !request().shape.batch_invariant; }

  [[nodiscard]] Decision start(const Basis& basis) const {
    const Request& r = requests_[basis.swapped ? 1 : 0];
    Decision decision{.kernel = basis.kernel, .swapped = basis.swapped, .shape = r.shape};
    if (!r.reads_operands) {
      add_tally(r.shape, decision.tiling);
      decision.workspace_bytes = decision.tiling.workspace_bytes;
      return decision;
    }
    Panels& panels = decision.panels;
    panels = {repacking(*basis.kernel, r, 0), repacking(*basis.kernel, r, 1)};
    plan_panels(basis.kernel->set.build, r.shape, r.room, panels);
    Shape& shape = decision.shape;
    shape.m = panels.panel.rows;
    shape.n = panels.panel.columns;
    shape.batches = panels.panel.batches;
    shape.a_k_major = panels.a.k_major;
    shape.b_k_major = panels.b.k_major;
    shape.a_splits_lines = shape.a_splits_lines && !panels.a.needed;
    shape.b_splits_lines = shape.b_splits_lines && !panels.b.needed;
    return decision;
  }

  // Calls `offer` with each strategy that is worth an estimate.
  void for_each_strategy(const Decision& decision, Cluster cluster, auto offer) const {
    const Plan& plan = decision.kernel->set.build.plan;
    const Shape& shape = decision.shape;
    const int blocks = cluster_blocks(cluster);
    if (!suits(cluster, decision)) return;

    const Reduction asked = request().reduction;
    const int split_k = request().split_k;
    if (split_k > 0 || asked == Reduction::stream_k || shape.batch_invariant || shape.groups != Groups::none) {
      offer(requested_strategy(cluster, split_k, asked));
      if (split_k > 1 && asked == Reduction::automatic && !shape.batch_invariant)
        offer(Strategy{cluster, split_k, Split::cluster});
      return;
    }
    offer(Strategy{cluster});
    const auto offer_if = [&](bool useful, int slices, Split split) {
      if (useful && (asked == Reduction::automatic || split_of(asked) == split))
        offer(Strategy{cluster, slices, split});
    };
    const int k_tiles = ceil_div(static_cast<int>(shape.k), plan.tile.k);
    const int resident = resident_workers(plan, shape, usable_sms(gpu_, blocks), blocks);
    const Index tiles = Index{ceil_div(static_cast<int>(shape.m), plan.tile.m * cluster.m)} *
                        ceil_div(static_cast<int>(shape.n), plan.tile.n * cluster.n) * shape.batches;
    const int room = tiles > resident ? 0 : min(resident / static_cast<int>(tiles), k_tiles / 2); // slices at once
    for (const int slices : {2, 3, 4, 6, 8})
      offer_if(slices <= room && slices * blocks <= max_cluster_blocks && 4 * slices > min(room, 8) &&
                   plan.math == Math::wgmma,
               slices, Split::cluster);
    offer_if(room >= 2, room, Split::parallel);
    offer_if(room >= 8, room / 2, Split::parallel);
    offer_if(room >= 2 && room <= 3, room, Split::serial);
    offer_if(room < 2 && k_tiles >= 16 && tiles % resident != 0, 1, Split::stream_k);
  }

  // Fills in the rest of a decision, unless the strategy cannot run.
  bool complete(Decision& decision, const CostModel& model, const Strategy& full_width) {
    const KernelSet& set = decision.kernel->set;
    const Panels& panels = decision.panels;
    decision.strategy = narrowed(set.build.plan, full_width, decision.shape, gpu_);
    const Obstacle obstacle = make_tiling(set.build, decision.strategy, decision.shape, gpu_, decision.tiling);
    if (obstacle != Obstacle::none) {
      if (obstacle_ == Obstacle::none) std::tie(obstacle_, refused_) = std::tie(obstacle, decision);
      return false;
    }
    decision.workspace_bytes = panels.launch_offset + decision.tiling.workspace_bytes;
    double us = decision.shape.groups == Groups::none
                    ? model.us(decision.tiling)
                    : grouped_us(*decision.kernel, decision.strategy, decision.shape, gpu_);
    for (const Index bytes : {panels.b_offset, panels.launch_offset - panels.b_offset})
      if (bytes > 0) us += model.repack_us(static_cast<double>(bytes));
    decision.estimated_us = us * hope_for(set.build.plan) * static_cast<double>(panels.count);
    return true;
  }
};

// An epilogue's text is compiled into a Config's kernel, which may have fewer stages or parts than the built-in one.
Status tile_for_text(const Gpu& gpu, Decision& decision) {
  if (!decision.shape.has_text_epilogue || decision.tiling.blocks == 0) return {};
  const Config config = config_for(decision);
  GEMM_TRY(require_valid(config));
  const Build build{make_plan(config), false, true};
  const Obstacle obstacle = make_tiling(build, decision.strategy, decision.shape, gpu, decision.tiling);
  decision.workspace_bytes = decision.panels.launch_offset + decision.tiling.workspace_bytes;
  return explain(obstacle, decision.tiling, build.plan, decision.shape);
}

} // namespace

Request request_of(const Problem& problem, const BuiltInKernel* kernel) {
  if (!problem.b.is_packed()) return plain_request(problem, kernel, workspace_limit);
  const ArrangedA arranged(problem, false);
  Request request = plain_request(arranged.product(nullptr), kernel, problem.room());
  request.packing = problem.b.packing;
  request.arranged_bytes = arranged.bytes();
  return request;
}

Status search_best(const Problem& problem, const Request& request, const Gpu& gpu, Decision& best) {
  if (request.packing) {
    GEMM_TRY(search_best_packed(request, gpu, best));
    return tile_for_text(gpu, best);
  }
  if (Search(problem, request, gpu).find_best(best) && tile_for_text(gpu, best)) {
    improve_with_direct(problem, request, gpu, best);
    return {};
  }
  std::vector<Decision> all;
  GEMM_TRY(search_all(problem, request, gpu, all));
  best = all.front();
  return {};
}

Status search_all(const Problem& problem, const Request& request, const Gpu& gpu, std::vector<Decision>& all) {
  std::vector<Decision> found;
  if (!request.packing) list_direct(problem, request, gpu, found);
  GEMM_TRY(request.packing ? search_all_packed(request, gpu, found) : Search(problem, request, gpu).list_all(found));
  Status status;
  for (Decision& decision : found)
    if (status = tile_for_text(gpu, decision); status.ok()) all.push_back(decision);
  return all.empty() ? status : Status{};
}

} // namespace gemm::detail
