// The Arguments of the mainloop whose threads gather A's rows by cp.async, while TMA loads B.
#pragma once

#include "thread_loads.hpp"
#include "tma_loads.hpp"

namespace gemm::detail {

struct GatheringLoads : TmaLoads {
  static constexpr int warps = 2; // that gather
  Input a;
  GatheredRows rows;

  static constexpr bool serves(const Plan& plan) { return plan.loader == Loader::tma && plan.gather; }

  explicit GatheringLoads(const Launch& launch) : TmaLoads(launch), a(launch.a, launch.shape.m, true), rows(launch) {}
};

} // namespace gemm::detail
