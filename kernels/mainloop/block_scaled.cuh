// A consumer warpgroup's loop over K with block scales. A run is 128 of K for one instruction's rows and columns. The
// tensor cores sum it from zero, and it joins the accumulators times the product of its row's and its column's scales.
#pragma once

#include "consumer.cuh"
#include "scale_copy.cuh"

namespace gemm::detail {

// Where a run lies in a warpgroup's part of a k-tile.
template <class P> struct Run {
  static constexpr int columns = P::plan.instruction.n;
  static constexpr int halves = P::plan.warp_tile.n / columns;
  static constexpr int in_k_block = Consumer<P>::blocks * halves;
  static constexpr int in_k_tile = P::plan.tile.k / scale_block * in_k_block;
  int k_block;
  int row_block;
  int half;

  GEMM_DEVICE explicit Run(int index)
      : k_block(index / in_k_block), row_block(index % in_k_block / halves), half(index % halves) {}
};

// The scales of a lane's sums in one run. They are loaded, and multiplied as far as there are registers, while the
// tensor cores work on it.
template <class P> class RunScales {
  static constexpr int columns = Run<P>::columns;
  static constexpr int width = columns_of_scale(P::plan);
  static constexpr int count = width == 1 ? columns / 4 : columns / width; // of B's, that a lane needs
  static constexpr bool holds_products =
      width > 1 || P::plan.accumulator_registers + 2 * count + 40 <= P::plan.registers;

public:
  GEMM_DEVICE RunScales(int stage, int group, unsigned thread, Run<P> run) {
    const float* all = staged_scales<P>(stage, run.k_block);
    const float* of_rows = all + group * Consumer<P>::group_rows + row_in_instruction(thread);
    const float* of_columns =
        all + P::plan.tile.m + group * (Consumer<P>::group_columns / width) + run.half * (columns / width);
    rows_[0] = of_rows[64 * run.row_block];
    rows_[1] = of_rows[64 * run.row_block + 8];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      using Pair = Vector<float, 2>;
      const float scale = width > 1
                              ? of_columns[i]
                              : Pair(reinterpret_cast<const Pair*>(of_columns)[i / 2 * 4 + thread % 4]).values[i % 2];
      held_[i] = holds_products ? rows_[0] * scale : scale;
      if constexpr (holds_products) held_[count + i] = rows_[1] * scale;
    }
    ptx::pin(held_);
  }

  // Of the run's sum `index`.
  [[nodiscard]] GEMM_DEVICE float operator[](int index) const {
    const int row = index / 2 % 2;
    const int column = width == 1 ? index / 4 * 2 + index % 2 : index / 4 * 8 / width;
    if constexpr (holds_products) return held_[row * count + column];
    else return rows_[row] * held_[column];
  }

private:
  float rows_[2];
  float held_[holds_products ? 2 * count : count];
};

// Two warpgroups on one tile keep the tensor cores busy through each other's additions. One that is alone has two runs
// in flight instead, if its registers hold them.
template <class P, Variant variant, class Meanwhile>
GEMM_DEVICE void block_scaled_mainloop(Consumer<P>& consumer, int k_tiles, Accumulators<P>& accumulators,
                                       Meanwhile meanwhile) {
  constexpr int runs = Run<P>::in_k_tile;
  constexpr int sums = Run<P>::columns / 2;
  constexpr int steps = scale_block / Consumer<P>::step_k;
  constexpr int second_half = tile_layout(P::plan, Side::b, true).element_offset(Run<P>::columns, 0) / 16;
  constexpr bool has_room = P::plan.accumulator_registers + 2 * sums + 56 <= P::plan.registers;
  constexpr int ahead = runs > 1 && has_room ? 1 : 0;
  // Such wide tiles are bound by their arithmetic, so their next stage is not late, and no branch need follow the sums.
  constexpr bool waits_early = Run<P>::halves > 1 && P::plan.stage[0].loader == Loader::tma;
  accumulators = {};
  const unsigned thread = thread_from_here_on();
  bool is_full = false;
  auto starts = consumer.template locate_stage<variant>();
  if constexpr (waits_early) consumer.wait_for_stage();
#pragma unroll 1
  for (int left = k_tiles; left > 0; --left) {
    if (!waits_early && (!is_full || P::plan.stage[0].loader != Loader::tma)) consumer.wait_for_stage();
    const int current = consumer.pipeline.index();
    typename Consumer<P>::Registers
        registers[1 + ahead]; // with one for each run, ptxas starts the next too soon, and spills
    const auto issue = [&](int index) {
      const Run<P> run(index);
      ptx::wgmma_fence();
#pragma unroll
      for (int step = 0; step < steps; ++step)
        consumer.template issue<variant>(registers[index % (1 + ahead)], {starts.a, starts.b + run.half * second_half},
                                         run.row_block, run.k_block * steps + step, step > 0);
      ptx::wgmma_commit();
      if constexpr (ahead == 0 && columns_of_scale(P::plan) > 1) load_shared_after_this();
    };
    if constexpr (ahead > 0) issue(0);
#pragma unroll
    for (int index = 0; index < runs; ++index) {
      if (index + ahead < runs) issue(index + ahead);
      const Run<P> run(index);
      const RunScales<P> scales(current, consumer.group, thread, run);
      if (index == runs - 1) {
        consumer.pipeline.advance();
        starts = consumer.template locate_stage<variant>();
        if constexpr (!waits_early) is_full = consumer.pipeline.is_full();
        else if (left > 1) consumer.wait_for_stage();
        if (left == 1) consumer.turns.pass();
        meanwhile(left);
        ptx::wgmma_wait<0>();
        consumer.release_together(current);
      } else {
        ptx::wgmma_wait<ahead>();
      }
      auto& finished = registers[index % (1 + ahead)];
      ptx::pin(finished);
#pragma unroll
      for (int i = 0; i < sums; ++i) {
        float& total = accumulators.at(run.row_block, run.half * sums + i);
        total = fmaf(scales[i], finished[i], total);
      }
    }
  }
}

} // namespace gemm::detail
