// The parts that kernels are made of, and the kernels that are compiled for a Plan. This is the one place that names
// them all: the runtime and the kernel units go through these lists.
#pragma once

#include "epilogue/general.hpp"
#include "epilogue/plain.hpp"
#include "epilogue/quantizing.hpp"
#include "epilogue/registers.hpp"
#include "epilogue/tiles.hpp"
#include "epilogue/transposed.hpp"
#include "kernel.hpp"
#include "mainloop/gathering_loads.hpp"
#include "mainloop/with_scales.hpp"
#include "scheduler/groups_along_k.hpp"
#include "scheduler/groups_along_m.hpp"
#include "scheduler/split_k.hpp"
#include "scheduler/whole_tiles.hpp"

namespace gemm::detail {

using Schedulers = TypeList<WholeTiles, SplitK, GroupsAlongM, ReducingGroupsAlongM, GroupsAlongK>;
using Mainloops = TypeList<PackedLoads, WithScales<GatheringLoads>, WithScales<TmaLoads>, WithScales<ThreadLoads>,
                           GatheringLoads, TmaLoads, ThreadLoads>;
using Epilogues =
    TypeList<PlainEpilogue, VectorEpilogue, GatedEpilogue, SingleTileEpilogue, GatedTileEpilogue, GatedGradientEpilogue,
             QuantizingEpilogue<false>, QuantizingEpilogue<true>, GeneralEpilogue, TransposedEpilogue>;

// One kernel, as indices into those lists.
struct Parts {
  int scheduler = 0;
  int mainloop = 0;
  int epilogue = 0;
};

// Calls `body.template operator()<Part>()` for one entry of a list, and returns its result.
template <class First, class... Rest>
constexpr auto with_part(TypeList<First, Rest...> /*list*/, int index, auto body) {
  if constexpr (sizeof...(Rest) > 0) {
    if (index > 0) return with_part(TypeList<Rest...>{}, index - 1, body);
  }
  return body.template operator()<First>();
}

template <int index, class First, class... Rest> constexpr auto part_at(TypeList<First, Rest...> /*list*/) {
  if constexpr (index == 0) return static_cast<First*>(nullptr);
  else return part_at<index - 1>(TypeList<Rest...>{});
}
template <int index, class List> using PartAt = std::remove_pointer_t<decltype(part_at<index>(List{}))>;

template <class Part, class First, class... Rest> constexpr int index_of(TypeList<First, Rest...> /*list*/) {
  if constexpr (std::same_as<Part, First>) return 0;
  else return 1 + index_of<Part>(TypeList<Rest...>{});
}

// The kernels of one Build, the most specialised first. A launch takes the first whose parts serve it.
struct Kernels {
  Parts list[max_kernels] = {};
  int count = 0;

  constexpr explicit Kernels(const Build& build) {
    if (widens(build.plan)) add_packed(build);
    else if (build.plan.groups == Groups::along_m) add_grouped<GroupsAlongM, ReducingGroupsAlongM>(build);
    else if (build.plan.groups == Groups::along_k) add_grouped<GroupsAlongK, GroupsAlongK>(build);
    else add_dense(build);
  }

  // A kernel that leaves its slices to the reducing kernel never reaches its epilogue, so any will do.
  [[nodiscard]] constexpr int pick(const Build& build, const Shape& shape, const Tiling& tiling) const {
    const auto scheduler_serves = [&]<class Scheduler>() { return Scheduler::serves(shape, tiling); };
    const auto epilogue_serves = [&]<class Epilogue>() { return Epilogue::serves(build, shape, tiling); };
    int index = 0;
    while (!with_part(Schedulers{}, list[index].scheduler, scheduler_serves) ||
           !(tiling.reduced_slices > 0 || with_part(Epilogues{}, list[index].epilogue, epilogue_serves)))
      ++index;
    return index;
  }

private:
  constexpr void add_dense(const Build& build) {
    add<WholeTiles, PlainEpilogue>(build);
    // The vector epilogue serves plain products too, but not s32 ones, and 0.2 us later, which a small tile shows.
    const bool is_small = build.flexible && build.plan.tile.m * build.plan.tile.n <= 128 * 128;
    if (is_small || build.plan.accumulator == Type::s32) add<SplitK, PlainEpilogue>(build);
    add<SplitK, VectorEpilogue>(build);
    add<SplitK, GatedEpilogue>(build);
    add<SplitK, SingleTileEpilogue>(build);
    add<SplitK, GatedTileEpilogue>(build);
    add<SplitK, GatedGradientEpilogue>(build);
    add<SplitK, QuantizingEpilogue<false>>(build);
    add<SplitK, QuantizingEpilogue<true>>(build);
    add<SplitK, GeneralEpilogue>(build);
  }

  constexpr void add_packed(const Build& build) {
    if (build.plan.groups == Groups::along_m) add<GroupsAlongM, TransposedEpilogue>(build);
    else add<SplitK, TransposedEpilogue>(build);
  }

  template <class Scheduler, class ForAnyLaunch> constexpr void add_grouped(const Build& build) {
    add<Scheduler, PlainEpilogue>(build);
    add<Scheduler, VectorEpilogue>(build);
    if (build.plan.groups == Groups::along_m) add<Scheduler, GatedEpilogue>(build);
    add<Scheduler, QuantizingEpilogue<false>>(build);
    add<Scheduler, QuantizingEpilogue<true>>(build);
    add<ForAnyLaunch, GeneralEpilogue>(build);
  }

  template <class Scheduler, class Epilogue> constexpr void add(const Build& build) {
    int mainloop = 0;
    while (!with_part(Mainloops{}, mainloop, [&]<class Mainloop>() { return Mainloop::serves(build.plan); }))
      ++mainloop;
    if (Epilogue::fits(build))
      list[count++] = {index_of<Scheduler>(Schedulers{}), mainloop, index_of<Epilogue>(Epilogues{})};
  }
};

} // namespace gemm::detail
