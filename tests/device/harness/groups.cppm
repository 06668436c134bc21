// Cases with groups.
module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>
export module harness:groups;
import :cases;
import :dice;

export namespace harness {

enum class Grouping { along_m, gathered, along_k };
inline constexpr Grouping all_groupings[] = {Grouping::along_m, Grouping::gathered, Grouping::along_k};

// That of a grouped Config.
Grouping grouping_of(const Config& config) {
  return config.groups == Groups::along_k ? Grouping::along_k : config.gather ? Grouping::gathered : Grouping::along_m;
}

using Sizes = std::vector<int>;

// `test` with groups of these sizes and `spare` rows after them, which together make its M, or its K along K.
// Its shape is given as {0, n, side}, where `side` becomes the other of those two. Options that the grouping
// lacks are dropped.
Case grouped(Grouping grouping, const Sizes& sizes, Case test, Index spare = 0) {
  std::int32_t end = 0;
  for (const int size : sizes) test.ends.push_back(end += size);
  const auto [m, n, side, batches] = test.shape;
  const bool along_k = grouping == Grouping::along_k;
  test.shape = along_k ? Shape{side, n, end + spare} : Shape{end + spare, n, side};
  test.options.groups = along_k ? Groups::along_k : Groups::along_m;
  if (along_k) test.options.zero_ungrouped_rows = test.options.interleaved_gates = false;
  if (along_k && is_gated(test.options.activation)) test.options.activation = Activation::silu;
  if (grouping != Grouping::gathered) test.gather.reset();
  else if (!test.gather) test.gather = Gather{test.shape.m / 2 + 3};
  return test;
}

// About `empty_percent` of them are 0, and small ones are the most common.
Sizes draw_sizes(Dice& dice, Index groups, Index largest, int empty_percent) {
  Sizes sizes(groups);
  for (int& size : sizes)
    if (!dice.percent(empty_percent)) size = static_cast<int>(1 + dice.below(1 + dice.below(largest)));
  return sizes;
}

// How much of M, or of K, is in some group.
Index grouped_extent(const Case& test) {
  const Index whole = test.options.groups == Groups::along_k ? test.shape.k : test.shape.m;
  return test.ends.empty() ? whole : std::clamp<Index>(std::ranges::max(test.ends), 0, whole);
}

} // namespace harness
