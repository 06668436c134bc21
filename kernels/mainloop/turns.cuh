// The order in which two consumer warpgroups use the tensor cores, so that one's epilogue runs beside the other's
// multiplies.
//
// Pingpong warpgroups have a tile each, and take turns for a whole mainloop. Cooperating ones share a tile and its
// stages, so they can be only a few k-tiles apart: near the end, the second waits until the first has issued its last.
// The first then stores its half while the second, alone and so at twice its speed, catches up.
#pragma once

#include "../support/barriers.cuh"

namespace gemm::detail {

template <class P> class Turns {
  static constexpr bool pingpong = P::plan.schedule == Schedule::pingpong;
  static constexpr int lead = leading_k_tiles(P::plan);
  static constexpr bool staggers = lead > 0;

public:
  GEMM_DEVICE explicit Turns(int consumer) : consumer_(consumer), phase_(1 - consumer) {}

  static GEMM_DEVICE void initialise(int consumer) {
    if constexpr (pingpong || staggers) Barriers<P>::turn(consumer).init(4);
  }

  // A tile that fits the stages is not staggered, because the first warpgroup could get a whole phase ahead.
  GEMM_DEVICE void begin(int k_tiles, int stages) {
    if constexpr (pingpong) wait();
    if constexpr (!staggers) return;
    const bool staggered = k_tiles > stages;
    passes_ = staggered && consumer_ == 0;
    waits_at_ = staggered && consumer_ == 1 ? k_tiles - lead : -1;
  }

  GEMM_DEVICE void before(int k_tile) {
    if (staggers && k_tile == waits_at_) wait();
  }

  // Once the tile's last k-tile is issued.
  GEMM_DEVICE void pass() const {
    if ((pingpong || passes_) && lane() == 0) Barriers<P>::turn(1 - consumer_).arrive();
  }

private:
  int consumer_;
  int phase_; // the first warpgroup's first wait passes at once
  int waits_at_ = -1;
  bool passes_ = false;

  GEMM_DEVICE void wait() {
    Barriers<P>::turn(consumer_).wait(phase_);
    phase_ ^= 1;
  }
};

} // namespace gemm::detail
