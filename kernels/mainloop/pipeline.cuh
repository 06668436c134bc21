// The pipeline of stages between a Hopper block's producer and its consumers.
#pragma once

#include "../support/barriers.cuh"

namespace gemm::detail {

// One side's position in it. Each stage has a barrier that says it is full, and one that says it is empty.
template <class P> class Pipeline {
public:
  const Stages stages; // constants, unless the kernel packs its stages

  template <class Arguments> GEMM_DEVICE explicit Pipeline(const Arguments& arguments) : stages(stages_of(arguments)) {}

  // By one lane of each consumer warp, because a thread takes up to 50 ns for each barrier. A stage is empty only when
  // every block that receives its multicasts has read it.
  GEMM_DEVICE void initialise(int consumer_warp, int producers, int blocks) const {
#pragma unroll 1
    for (int stage = consumer_warp; stage < stages.count; stage += hopper_consumer_warps) {
      Barriers<P>::full(stage).init(producers);
      Barriers<P>::empty(stage).init(warps_on_tile(P::plan) * blocks);
    }
  }

  [[nodiscard]] GEMM_DEVICE int index() const { return stage_; }
  [[nodiscard]] GEMM_DEVICE char* stage() const { return shared_memory() + stage_ * stages.bytes; }
  [[nodiscard]] GEMM_DEVICE ptx::Mbarrier full() const { return Barriers<P>::full(stage_); }
  [[nodiscard]] GEMM_DEVICE bool is_full() const { return full().has_ended(phase_); }
  GEMM_DEVICE void wait_until_full() const { full().wait(phase_); }
  GEMM_DEVICE void wait_until_empty() const { Barriers<P>::empty(stage_).wait(phase_ ^ 1); }

  GEMM_DEVICE void advance() {
    if (++stage_ < stages.count) return;
    stage_ = 0;
    phase_ ^= 1;
  }

  GEMM_DEVICE void skip(int count) {
    const auto ahead = static_cast<unsigned>(stage_ + count);
    stage_ = static_cast<int>(ahead % stages.count);
    phase_ ^= static_cast<int>(ahead / stages.count % 2);
  }

private:
  int stage_ = 0;
  int phase_ = 0;

  template <class Arguments> static GEMM_DEVICE Stages stages_of(const Arguments& arguments) {
    constexpr Stages planned(P::plan);
    if constexpr (packs_stages(P::build) || widens(P::plan)) return arguments.stages;
    else return planned;
  }
};

} // namespace gemm::detail
