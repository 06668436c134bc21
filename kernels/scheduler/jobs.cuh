// How a kernel asks its scheduler for jobs.
#pragma once

#include "../support/policy.cuh"

namespace gemm::detail {

// For a scheduler that works out a job from its number alone.
template <class Scheduler> class Jobs {
public:
  // If so, this class is made only once the previous kernel has ended, and whole warps call it.
  static constexpr bool reads_memory = std::same_as<Scheduler, GroupsAlongK>;

  GEMM_DEVICE explicit Jobs(const Scheduler& scheduler) : scheduler_(scheduler) {}

  // Steps never go back.
  GEMM_DEVICE auto at(const BlockPlace& place, int step) const { return scheduler_.job(place, step); }

  // By each of a block's `warps` warps that multiply, once no job is left.
  GEMM_DEVICE void close(int /*warp_index*/, int /*warps*/) const {}

private:
  const Scheduler& scheduler_;
};

// A scheduler without slices needs no reduction: its accumulators always go to the epilogue.
template <class P, class Scheduler> GEMM_DEVICE void set_up_reduction(const Scheduler& /*scheduler*/, int /*warp*/) {}
template <class P, class Scheduler>
  requires(!requires(Scheduler scheduler) { scheduler.slices; })
GEMM_DEVICE bool reduce(const Scheduler& /*scheduler*/, const Job& /*job*/, WarpPlace /*place*/,
                        Accumulators<P>& /*accumulators*/) {
  return true;
}

} // namespace gemm::detail
