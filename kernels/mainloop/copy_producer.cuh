// The producer warpgroup of a kernel whose operands are not aligned for TMA. All of its threads load, by cp.async.
#pragma once

#include "pipeline.cuh"
#include "tile_copy.cuh"

namespace gemm::detail {

GEMM_DEVICE int producers(const ThreadLoads& /*arguments*/) { return 128; }

// Calls `body` with the operand's order as a compile-time "is K-major".
template <class P, Side side, class Body> GEMM_DEVICE void with_order(const ThreadLoads& arguments, Body&& body) {
  if constexpr (!P::variants.reads(side, false)) body(std::true_type{});
  else if constexpr (!P::variants.reads(side, true)) body(std::false_type{});
  else if (arguments.input(side).k_major) body(std::true_type{});
  else body(std::false_type{});
}

template <class P, class Jobs, class Scheduler>
GEMM_DEVICE void produce(const ThreadLoads& arguments, const Scheduler& scheduler, int /*warp_index*/) {
  Pipeline<P> pipeline(arguments);
  Barriers<P>::wait_until_initialised(1);
  ptx::wait_for_previous_kernel();
  Jobs jobs(scheduler);
#pragma unroll 1
  for (int step = 0; const Job job = jobs.at(place_of_block(scheduler), step); ++step) {
    with_order<P, Side::a>(arguments, [&](auto a_k_major) {
      with_order<P, Side::b>(arguments, [&](auto b_k_major) {
        TileCopy<P, Side::a, decltype(a_k_major)::value, 128> a(arguments, job);
        TileCopy<P, Side::b, decltype(b_k_major)::value, 128> b(arguments, job);
#pragma unroll 1
        for (int left = job.k_tiles(); left > 0; --left, pipeline.advance()) {
          pipeline.wait_until_empty();
          a.start(pipeline.stage());
          b.start(pipeline.stage() + P::plan.stage[1].offset);
          pipeline.full().arrive_after_cp_async();
        }
      });
    });
  }
  ptx::let_next_kernel_start();
  ptx::commit_cp_async();
  ptx::wait_for_cp_async<0>();
}

} // namespace gemm::detail
