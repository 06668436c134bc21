// The search among the built-in kernels, their clusters and the ways to split K.
#pragma once

#include "chooser.hpp"

namespace gemm::detail {

inline constexpr Index workspace_limit = Index{64} << 20;

// Everything that a decision depends on, besides the GPU.
struct Request {
  Shape shape{};
  Shape swapped{};    // if its epilogue has tensors whose layouts matter, since then it does not follow from that one
  Type types[2] = {}; // of A and B, like the next
  int alignment_bits[2] = {};
  bool pointer_arrays[2] = {};
  bool reads_operands = false;
  bool fast_accumulation = false;
  bool split_precision = false;
  Popcount popcount = Popcount::of_and;
  int split_k = 0;
  Reduction reduction = Reduction::automatic;
  const BuiltInKernel* kernel = nullptr; // if one was asked for
  Index room = workspace_limit;          // for scratch memory
  Packing packing{};
  Index arranged_bytes = 0; // of the copy of A that a kernel for packed weights needs, whose shape is then the above

  bool operator==(const Request&) const = default;
};

Request request_of(const Problem& problem, const BuiltInKernel* kernel);

// The decision with the least estimate, of those on a shortlist. It passes the room only if every decision does.
Status search_best(const Problem& problem, const Request& request, const Gpu& gpu, Decision& best);

// Every decision, the fastest first.
Status search_all(const Problem& problem, const Request& request, const Gpu& gpu, std::vector<Decision>& all);

} // namespace gemm::detail
