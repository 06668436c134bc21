// What the parts of a kernel fill their Arguments from.
#pragma once

#include "../api/any_view.hpp"
#include "epilogue/formula.hpp"
#include "plan.hpp"
#include "tiling.hpp"

namespace gemm::detail {

// What a unit's kernels are compiled for. A flexible kernel is told its operands' orders and related types, and D's
// type, at launch. The built-in kernels are flexible, and a user's Config fixes all of that.
struct Build {
  Plan plan;
  bool flexible = false;
  bool has_functor = false;
};

struct alignas(128) TensorMap {
  std::uint64_t opaque[16] = {};
};

// What one TMA instruction moves: `lines` lines of `line_bytes`, swizzled to that width.
struct BoxShape {
  int line_bytes;
  int lines;
  bool reads_ahead = false; // a miss in L2 fetches 256 bytes, not 128
};

// Only the CUDA driver can write a tensor map, so the runtime implements this.
class MapEncoder {
public:
  // The view is aligned to 16 bytes. `type` is the view's, or tf32, for which TMA rounds as it loads.
  virtual void encode(TensorMap& map, const AnyView& view, Type type, BoxShape box) = 0;

protected:
  ~MapEncoder() = default;
};

// A product whose operands suit the kernel.
struct Launch {
  const Build& build;
  const AnyView& a;
  const AnyView& b;
  const AnyMutableView& d;
  const Formula& formula;
  const Training& training;
  const Shape& shape;
  const Tiling& tiling;
  int variant;         // the mainloop's
  char* scratch;       // holds the Tiling's workspace
  std::uint64_t token; // random, and never 0
  bool starts_early;   // a thin product that is known to start while the previous kernel still runs
  MapEncoder& maps;
};

// The distances in a view. Those that are never stepped over are 0, since they may hold any number.
constexpr Index pitch_bytes(const AnyView& view) { return view.lines() > 1 ? view.pitch * bits(view.type) / 8 : 0; }
constexpr Index batch_stride_bytes(const AnyView& view) {
  return view.batches > 1 ? view.batch_stride * bits(view.type) / 8 : 0;
}

// The columns of D that one warp's accumulators cover.
constexpr int warp_columns(const Plan& plan, const Tiling& tiling) {
  return min(plan.warp_tile.n, tiling.tile_columns);
}

} // namespace gemm::detail
