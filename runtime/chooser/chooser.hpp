// The chooser: it finds the way in which the built-in kernels should run a problem fastest.
#pragma once

#include "built_ins.hpp"
#include "panels.hpp"

namespace gemm::detail {

// Below this, f32's own sums have so few roundings that split precision could have over twice their error.
inline constexpr Index least_split_k = 512;

// Everything that matmul needs in order to launch. If it is swapped, all else describes the transposed problem.
struct Decision {
  const BuiltInKernel* kernel = nullptr;
  bool swapped = false;
  Strategy strategy{};
  Panels panels{};
  Shape shape{}; // of a whole panel, once it is repacked
  Tiling tiling{};
  DirectTiling direct{}; // in its place, for a direct kernel
  Index workspace_bytes = 0;
  double estimated_us = 0;
  WeightType weights = WeightType::none; // that the kernel widens
  bool expands = false; // in place of all the above: packed weights become 16-bit panels, each with its own decision
};

// For a valid problem with something to write. Each thread remembers its recent answers.
Status decide(const Problem& problem, const Gpu& gpu, Decision& decision);

// Appends every other decision that can run the problem, the fastest first.
void add_other_decisions(const Problem& problem, const Gpu& gpu, std::vector<Decision>& decisions);

inline Status not_a_candidate() { return invalid("the Choice is not one of the candidates for these arguments"); }

// The decision that `choice` describes.
Status find_decision(const Problem& problem, const Gpu& gpu, const Choice& choice, Decision& decision);

// The decision's kernel as a Config, for the problem's types and orders.
Config config_for(const Decision& decision);

// Its status is not ok only if the decision expands weights, and no kernel can multiply them then.
Choice describe(const Decision& decision, const Problem& problem, const Gpu& gpu);

} // namespace gemm::detail
