// A consumer warpgroup's loops over K: from stages to accumulators. Each takes one k-tile or more, and calls
// `meanwhile(left)` while the tensor cores work on each, where `left` counts down to 1.
#pragma once

#include "block_scaled.cuh"
#include "consumer.cuh"

namespace gemm::detail {

// One k-tile's instructions, with both operands in shared memory.
template <class P, Variant variant>
GEMM_DEVICE void issue_k_tile(const Consumer<P>& consumer,
                              typename Consumer<P>::Registers (&registers)[Consumer<P>::blocks], bool accumulate) {
  constexpr int blocks = Consumer<P>::blocks;
  const auto starts = consumer.template locate_stage<variant>();
  ptx::wgmma_fence();
#pragma unroll
  for (int i = 0; i < Consumer<P>::steps * blocks; ++i)
    consumer.template issue<variant>(registers[i % blocks], starts, i % blocks, i / blocks, i >= blocks || accumulate);
  ptx::wgmma_commit();
}

// The same for an MN-major tf32 A, which the threads load. Register i holds the row lane / 4 + 8 * (i % 2) of the
// warp's, and the k lane % 4 + 4 * (i / 2).
template <class P, Variant variant>
GEMM_DEVICE void issue_k_tile_from_registers(const Consumer<P>& consumer, typename Consumer<P>::Registers& registers,
                                             bool accumulate) {
  constexpr TileLayout layout = tile_layout(P::plan, Side::a, false);
  const unsigned thread = threadIdx.x;
  const int first =
      layout.element_offset(consumer.group * Consumer<P>::group_rows + row_in_instruction(thread), thread % 4);
  const auto starts = consumer.template locate_stage<variant>();
#pragma unroll
  for (int step = 0; step < Consumer<P>::steps; ++step) {
    ptx::wgmma_wait<1>(); // so that two sets of A's registers are enough
    std::uint32_t a[4];
    const char* lines = consumer.pipeline.stage() + layout.element_offset(0, step * Consumer<P>::step_k);
#pragma unroll
    for (int i = 0; i < 4; ++i) // the swizzle is linear in the bits of an offset
      a[i] = *reinterpret_cast<const std::uint32_t*>(lines + (first ^ layout.element_offset(i % 2 * 8, i / 2 * 4)));
    ptx::wgmma_fence();
    consumer.template issue_with<variant>(registers, a, starts, step, step > 0 || accumulate);
    ptx::wgmma_commit();
  }
  __syncwarp(); // as in release_together, since the stage is released a k-tile later
}

// The tensor cores keep the accumulators for all of K.
template <class P, class Meanwhile>
GEMM_DEVICE void plain_mainloop(Consumer<P>& consumer, int variant_index, int k_tiles, Accumulators<P>& accumulators,
                                Meanwhile meanwhile) {
  typename Consumer<P>::Registers registers[Consumer<P>::blocks];
  // ptxas takes unset ones to hold the last job's sums, which would then stay beside their widened copies.
  if constexpr (is_lean && P::plan.accumulator == Type::f16) set_to_zero(registers);
  int previous = 0;
  dispatch<P::variants.count>(variant_index, [&](auto index) {
    constexpr Variant variant = P::variants.list[index];
    int k_tile = 0;
#pragma unroll 1
    do {
      consumer.turns.before(k_tile);
      consumer.wait_for_stage();
      if constexpr (has_a_in_registers(P::plan, variant))
        issue_k_tile_from_registers<P, variant>(consumer, registers[0], k_tile > 0);
      else issue_k_tile<P, variant>(consumer, registers, k_tile > 0);
      ptx::wgmma_wait<1>(); // one group stays in flight; the stage before it has been read
      if (k_tile > 0) consumer.release(previous);
      previous = consumer.pipeline.index();
      consumer.pipeline.advance();
      meanwhile(k_tiles - k_tile);
    } while (++k_tile < k_tiles);
  });
  consumer.turns.pass();
  ptx::wgmma_wait<0>();
  consumer.release(previous);
#pragma unroll
  for (int block = 0; block < Consumer<P>::blocks; ++block) {
    ptx::pin(registers[block]);
    ptx::unpack<P::plan.accumulator>(&accumulators.at(block, 0), registers[block]);
  }
}

// fp8 accumulators keep only about 14 bits in the tensor cores, so short runs of K are added up in f32 registers. The
// tensor cores stay busy only if that takes less time than the other warpgroup's run, so all else precedes the wait.
template <class P, Variant variant, class Meanwhile>
GEMM_DEVICE void promoting_mainloop(Consumer<P>& consumer, int k_tiles, Accumulators<P>& accumulators,
                                    Meanwhile meanwhile) {
  constexpr int blocks = Consumer<P>::blocks;
  constexpr int steps = Consumer<P>::steps;
  constexpr int steps_in_run = promotion_k / Consumer<P>::step_k;
  constexpr int runs = ceil_div(steps, steps_in_run) * blocks;
  accumulators = {};
  bool is_full = false;
  auto starts = consumer.template locate_stage<variant>();
#pragma unroll 1
  for (int left = k_tiles; left > 0; --left) {
    if (!is_full || P::plan.stage[0].loader != Loader::tma) consumer.wait_for_stage();
    const int current = consumer.pipeline.index();
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const int first = run / blocks * steps_in_run;
      typename Consumer<P>::Registers registers;
      ptx::wgmma_fence();
#pragma unroll
      for (int step = first; step < min(first + steps_in_run, steps); ++step)
        consumer.template issue<variant>(registers, starts, run % blocks, step, step > first);
      ptx::wgmma_commit();
      if (run == runs - 1) {
        consumer.pipeline.advance();
        starts = consumer.template locate_stage<variant>();
        is_full = consumer.pipeline.is_full();
        if (left == 1) consumer.turns.pass();
        meanwhile(left);
      }
      ptx::wgmma_wait<0>();
      if (run == runs - 1) consumer.release(current);
      ptx::pin(registers);
#pragma unroll
      for (int i = 0; i < Accumulators<P>::in_block; ++i) accumulators.at(run % blocks, i) += registers[i];
    }
  }
}

// For a warpgroup whose rows all lie past its group's end. It only frees the stages and takes its turn, so the other
// has the tensor cores to itself.
template <class P> GEMM_DEVICE void pass_over(Consumer<P>& consumer, int k_tiles) {
  consumer.turns.begin(k_tiles, consumer.pipeline.stages.count);
#pragma unroll 1
  for (int k_tile = 0; k_tile < k_tiles; ++k_tile, consumer.pipeline.advance()) {
    consumer.turns.before(k_tile);
    consumer.pipeline.wait_until_full();
    consumer.release_together(consumer.pipeline.index());
  }
  consumer.turns.pass();
}

template <class P, class Meanwhile>
GEMM_DEVICE void multiply(Consumer<P>& consumer, int variant, int k_tiles, Accumulators<P>& accumulators,
                          Meanwhile meanwhile) {
  consumer.turns.begin(k_tiles, consumer.pipeline.stages.count);
  if constexpr (!promotes(P::plan)) plain_mainloop(consumer, variant, k_tiles, accumulators, meanwhile);
  else
    dispatch<P::variants.count>(variant, [&](auto index) {
      constexpr Variant chosen = P::variants.list[index];
      if constexpr (has_block_scales(P::plan))
        block_scaled_mainloop<P, chosen>(consumer, k_tiles, accumulators, meanwhile);
      else promoting_mainloop<P, chosen>(consumer, k_tiles, accumulators, meanwhile);
    });
}

} // namespace gemm::detail
