// What the parts of a kernel fill their Arguments from.
#pragma once

#include "../api/any_view.hpp"
#include "block_scales.hpp"
#include "epilogue/formula.hpp"
#include "groups.hpp"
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

// The type in which the reducing kernel for training computes; `automatic` if the Build has none. A flexible kernel
// with integer sums can also write floats.
constexpr Type training_type(const Build& build) {
  const Plan& plan = build.plan;
  const Type value = build.flexible && plan.d.type == Type::s32 ? Type::f32 : value_type(plan.d.type);
  return plan.groups == Groups::none && (value == Type::f32 || value == Type::f64) ? value : Type::automatic;
}

struct alignas(128) TensorMap {
  std::uint64_t opaque[16] = {};
};

// What one TMA instruction moves: `lines` lines of `line_bytes`, swizzled to that width.
struct BoxShape {
  int line_bytes;
  int lines;
  bool reads_ahead = false; // a miss in L2 fetches 256 bytes, not 128
  bool ragged = false;      // the map is for loads, the view has one batch, and boxes come from Box::in_group
};

// A box's first element. Every tensor map has these three dimensions.
struct Box {
  int along_line;
  int line;
  int batch;

  // In a ragged map, whose batches are one line apart. The batch moves the map's first line to the group's, and TMA
  // loads zeros for the lines before that. So a group is padded at its start, to `padded_lines`, which `line` counts
  // in. Moving the map's end instead would need a start before the view, and TMA faults if that address is not mapped.
  static constexpr Box in_group(int along, int line, Range group, int padded_lines) {
    return {along, line + group.size() - padded_lines, group.size() > 0 ? group.begin : 0};
  }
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
  const GroupEnds& ends;
  const std::int32_t* gather;
  bool zeroes_ungrouped_rows;
  const Shape& shape;
  const Tiling& tiling;
  int variant;         // the mainloop's
  char* scratch;       // holds the Tiling's workspace
  std::uint64_t token; // random, and never 0
  bool starts_early;   // a thin product that is known to start while the previous kernel still runs
  MapEncoder& maps;
  ProductScales scales{};
};

// Those of a view's distances that are never stepped over are 0, since they may hold any number.
constexpr Index pitch_bytes(const AnyView& view) { return view.lines() > 1 ? view.pitch * bits(view.type) / 8 : 0; }

// Where the matrices of a batch start.
class Matrices {
public:
  explicit Matrices(const AnyView& view)
      : data_(static_cast<const char*>(view.data())),
        stride_bytes_(view.batches > 1 ? view.batch_stride * (view.is_pointer_array() ? 64 : bits(view.type)) / 8 : 0),
        past_pointers_bytes_(view.past_pointers * bytes(view.type)) {}

  [[nodiscard]] constexpr const char* operator[](int batch) const {
    const char* start = data_ + batch * stride_bytes_;
    return past_pointers_bytes_ < 0 ? start : *reinterpret_cast<const char* const*>(start) + past_pointers_bytes_;
  }

private:
  const char* data_;
  Index stride_bytes_;
  Index past_pointers_bytes_;
};

// The columns of D that one warp's accumulators cover.
constexpr int warp_columns(const Plan& plan, const Tiling& tiling) {
  return min(plan.warp_tile.n, tiling.tile_columns);
}

} // namespace gemm::detail
