#include "chooser.hpp"

#include "../architectures.hpp"
#include "search.hpp"

#include <memory>

namespace gemm::detail {
namespace {

// A thread's recent decisions. A request has one set of a few places, where it replaces the oldest.
class Recent {
public:
  Status decide(const Problem& problem, const Request& request, const Gpu& gpu, Decision& decision) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15; // its multiples spread evenly spaced sizes
    std::uint64_t hash = 0;
    for (const Index size : {request.shape.m, request.shape.n, request.shape.k, request.shape.batches, request.room})
      hash = (hash + static_cast<std::uint64_t>(size)) * golden_ratio;
    std::unique_ptr<Set>& set = sets_[hash >> (64 - index_bits)];
    if (set == nullptr) set = std::make_unique<Set>();
    for (const Entry& entry : set->entries) {
      if (entry.request != request || !same(entry.gpu, gpu)) continue;
      decision = entry.decision;
      return {};
    }
    GEMM_TRY(search_best(problem, request, gpu, decision));
    set->entries[set->filled++ % std::size(set->entries)] = {request, gpu, decision};
    return {};
  }

private:
  static constexpr int index_bits = 7;
  struct Entry {
    Request request;
    Gpu gpu;
    Decision decision;
  };
  struct Set {
    Entry entries[6];
    std::size_t filled = 0;
  };
  std::unique_ptr<Set> sets_[1 << index_bits];

  static bool same(const Gpu& a, const Gpu& b) {
    return a.arch == b.arch && a.sms == b.sms && a.memory_gb_per_s == b.memory_gb_per_s &&
           a.shared_bytes == b.shared_bytes && a.sms_in_clusters == b.sms_in_clusters;
  }
};

Status make_request(const Problem& problem, const Gpu& gpu, std::string_view name, Request& request) {
  GEMM_TRY(require_architecture(gpu));
  if (built_in_table(gpu.arch).empty())
    return unsupported("gemm was built with GEMM_BUILT_INS off, so it has only run<config>");
  const BuiltInKernel* kernel = name.empty() ? nullptr : find_built_in(name, gpu.arch);
  if (kernel == nullptr && !name.empty()) return invalid("there is no built-in kernel named ", name);
  request = request_of(problem, kernel);
  return {};
}

bool same_way(const Decision& a, const Decision& b) {
  if (a.expands || b.expands) return a.expands == b.expands;
  return a.kernel == b.kernel && a.swapped == b.swapped && a.strategy.cluster == b.strategy.cluster &&
         a.strategy.slices == b.strategy.slices && a.strategy.split == b.strategy.split;
}

// Calls `find(request, decision)`, and again with less room if the caller's workspace is too small for what it found.
// If nothing fits, the first answer stands, and the call fails with its size.
Status within_workspace(const Problem& problem, Request request, Decision& decision, auto find) {
  Status status = find(request, decision);
  const Options& options = problem.options;
  const auto room = problem.room();
  const bool forced = options.split_k > 1 || options.reduction == Reduction::stream_k;
  if (options.workspace.data == nullptr || forced || (status && decision.workspace_bytes <= room)) return status;
  request.room = min(room, request.room);
  Decision smaller;
  if (!find(request, smaller) || smaller.workspace_bytes > room) return status;
  decision = smaller;
  return {};
}

} // namespace

Status decide(const Problem& problem, const Gpu& gpu, Decision& decision) {
  thread_local Recent recent;
  Request request;
  GEMM_TRY(make_request(problem, gpu, problem.options.kernel, request));
  return within_workspace(problem, request, decision, [&](const Request& asked, Decision& found) {
    return recent.decide(problem, asked, gpu, found);
  });
}

void add_other_decisions(const Problem& problem, const Gpu& gpu, std::vector<Decision>& decisions) {
  Request request;
  std::vector<Decision> all;
  if (!make_request(problem, gpu, problem.options.kernel, request) || !search_all(problem, request, gpu, all)) return;
  for (const Decision& other : all)
    if (!same_way(other, decisions.front())) decisions.push_back(other);
}

Status find_decision(const Problem& problem, const Gpu& gpu, const Choice& choice, Decision& decision) {
  if (!problem.reads_operands()) return decide(problem, gpu, decision);
  Request request;
  GEMM_TRY(make_request(problem, gpu, problem.options.kernel, request));
  const Decision wanted{.kernel = find_built_in(choice.kernel, gpu.arch),
                        .swapped = choice.swapped,
                        .strategy = {choice.config.cluster, choice.split_k, split_of(choice.reduction)},
                        .expands = problem.b.is_packed() && choice.repacks_b};
  // Naming the kernel shortens the search, but batch_invariant compares kernels with each other.
  if (request.kernel == nullptr && !request.shape.batch_invariant) request.kernel = wanted.kernel;
  return within_workspace(problem, request, decision, [&](const Request& asked, Decision& found) {
    std::vector<Decision> all;
    GEMM_TRY(search_all(problem, asked, gpu, all));
    for (const Decision& each : all)
      if (same_way(each, wanted)) return found = each, Status{};
    return not_a_candidate();
  });
}

} // namespace gemm::detail
