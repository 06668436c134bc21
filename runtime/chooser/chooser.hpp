// The chooser: it lists the ways in which the built-in kernels can run a problem, and estimates each one's time.
#pragma once

#include "../../modules/core/contract/kernel.hpp"
#include "../tiling.hpp"

#include <vector>

namespace gemm::detail {

struct BuiltInKernel {
  std::string name;
  Config config;
  Plan plan;
  KernelCode code;
};

const std::vector<BuiltInKernel>& built_in_table();

// How A or B reaches the kernel.
struct Repacking {
  bool needed = false;
  bool k_major = true; // as the kernel reads it, like the type
  Type type = Type::automatic;

  // Of the copy of `outer` rows of A or columns of B. Lines start on 128 bytes, which TMA reads fastest.
  [[nodiscard]] constexpr Index pitch_bytes(Index outer, Index k) const {
    const Index line_bytes = ceil_div((k_major ? k : outer) * bits(type), 8);
    return round_up(line_bytes, line_bytes > 128 ? 128 : 32);
  }
  [[nodiscard]] constexpr Index bytes(Index outer, Index k, Index batches) const {
    return needed ? round_up(pitch_bytes(outer, k) * (k_major ? outer : k) * batches, 256) : 0;
  }
};

// The part of D that one launch computes.
struct Panel {
  Index rows = 0;
  Index columns = 0; // of B
  Index batches = 0;
};

struct Decision {
  const BuiltInKernel* kernel = nullptr;
  bool swapped = false;
  Strategy strategy{};
  Repacking a{};
  Repacking b{};
  Panel panel{};
  Index panels = 1;
  // The workspace holds A's copy, then B's, then the launch's own.
  Index b_offset = 0;
  Index launch_offset = 0;
  Index workspace_bytes = 0;
  double estimated_us = 0;
};

// `shape` cut down to a panel, as the decision's kernel sees it.
Shape panel_shape(Shape shape, const Decision& decision, Panel panel);

// Every decision that can run a valid problem with something to write, the fastest first.
Status list_decisions(const Problem& problem, const Gpu& gpu, std::vector<Decision>& decisions);

// The first of those. Each thread remembers its answers for a context, since a search costs far more than a launch.
Status decide(const Problem& problem, const Gpu& gpu, unsigned long long context_id, Decision& decision);

Choice describe(const Decision& decision, const Problem& problem, const Gpu& gpu);

} // namespace gemm::detail
