// How the rows of a grouped shape fall to its groups. The draws depend only on the shape, and repeat on any machine.
module;
#include "kernels.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>
export module bench.routing;

import bench.shape;

namespace bench {

std::mt19937_64 generator_for(const Shape& shape) {
  std::seed_seq seeds{shape.m, shape.n, shape.k, shape.groups};
  return std::mt19937_64(seeds);
}

// Each group's share is the square of a uniform random number, and each row draws its group by those shares.
export std::vector<std::int32_t> draw_ends(const Shape& shape) {
  std::mt19937_64 random = generator_for(shape);
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  std::vector<double> bounds(shape.groups);
  double total = 0;
  for (double& bound : bounds) {
    const double root = uniform();
    bound = total += root * root;
  }
  std::vector<std::int32_t> ends(shape.groups);
  for (std::int64_t row = 0; row < (shape.mode == Mode::groups_k ? shape.k : shape.m); ++row)
    ++ends[std::ranges::lower_bound(bounds, uniform() * total) - bounds.begin()];
  std::inclusive_scan(ends.begin(), ends.end(), ends.begin());
  return ends;
}

// A gathered row is used as often as a token is in a model: by a quarter of the experts, and by at most 8.
export std::int64_t rows_of_a(const Shape& shape) {
  const std::int64_t uses = gathers(shape.mode) ? std::clamp<std::int64_t>(shape.groups / 4, 1, 8) : 1;
  return (shape.m + uses - 1) / uses;
}

// Random rows of A, which rise within each group.
export std::vector<std::int32_t> draw_indices(const Shape& shape) {
  std::mt19937_64 random = generator_for(shape);
  std::vector<std::int32_t> indices(shape.m);
  for (std::int32_t& index : indices) index = static_cast<std::int32_t>(random() % rows_of_a(shape));
  for (std::int32_t begin = 0; const std::int32_t end : draw_ends(shape))
    std::sort(indices.begin() + std::exchange(begin, end), indices.begin() + end);
  return indices;
}

} // namespace bench
