// What matmul decides, and the GPU that it decides for.
#pragma once

#include "config.hpp"
#include "options.hpp"
#include "status.hpp"

#include <array>

namespace gemm {

// The facts about a GPU that the chooser uses. The defaults are an H100 SXM's.
struct Gpu {
  Arch arch = Arch::sm90;
  int sms = 132;
  double memory_gb_per_s = 3352;
  int shared_bytes = 227 * 1024; // for one block
  // Entry i: the SMs that clusters of i blocks can fill, since a cluster cannot span GPCs. It is -1 if no such cluster
  // fits, and 0 to have it estimated.
  std::array<int, 9> sms_in_clusters{};
};

// A kernel in the library. It also serves the other orders, the related input types and every output type.
struct BuiltIn {
  std::string name;
  Config config;
};

// One way to run a problem.
struct Choice {
  Status status{};      // if this is not ok, the rest is empty
  std::string kernel{}; // a built-in's name; empty if there is nothing to multiply
  Config config{};      // that kernel for this problem's types and orders
  bool swapped = false; // the kernel computes the transpose of D, with B as its A
  int split_k = 1;
  Reduction reduction = Reduction::automatic; // automatic if there is none
  bool repacks_a = false; // into the workspace, for an alignment, order or type that the kernel needs
  bool repacks_b = false;
  bool transposes = false; // the kernel's A is column-major tf32, which a built-in can read and `config` cannot say
  int panels = 1;          // launches, each on a part of D, that keep the repacked operands small
  std::size_t workspace_bytes = 0;
  double estimated_us = 0;
  std::string why{};
};

} // namespace gemm
