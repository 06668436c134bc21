// What every wgmma mainloop does with a stage: it waits for it, multiplies from it, and frees it.
#pragma once

#include "../ptx/wgmma.cuh"
#include "pipeline.cuh"
#include "turns.cuh"

namespace gemm::detail {

// A layout's descriptor for a place in shared memory, which counts units of 16 bytes. Only its low word changes.
GEMM_DEVICE std::uint64_t descriptor_at(std::uint64_t descriptor, std::uint32_t start, std::uint32_t further) {
  return descriptor >> 32 << 32 | (static_cast<std::uint32_t>(descriptor) + start + further);
}

// The first of a thread's two rows among the 64 of a warpgroup's instruction. The other lies 8 below.
GEMM_DEVICE unsigned row_in_instruction(unsigned thread) { return thread / 32 % 4 * 16 + thread % 32 / 4; }

// A warpgroup's view of the pipeline. `group` is 0 or 1.
template <class P> class Consumer {
  static constexpr Type accumulator = P::plan.accumulator;
  static constexpr int n = P::plan.warp_tile.n / (in_halves(P::plan) ? 2 : 1);

public:
  static constexpr int blocks = Accumulators<P>::blocks;
  static constexpr int step_k = P::plan.instruction.k;
  static constexpr int steps = P::plan.tile.k / step_k;
  // How far the second warpgroup's part of a tile lies from the first's.
  static constexpr int group_rows = P::plan.schedule == Schedule::cooperative ? P::plan.tile.m / 2 : 0;
  static constexpr int group_columns = P::plan.tile.n - P::plan.warp_tile.n;
  // The accumulators of one instruction.
  using Registers =
      std::conditional_t<accumulator == Type::f32, float, std::int32_t>[n / (accumulator == Type::f16 ? 4 : 2)];

  Pipeline<P> pipeline;
  Turns<P> turns;
  int group;

  // Lane i tells block i of the worker when a stage is free.
  template <class Arguments>
  GEMM_DEVICE Consumer(const Arguments& arguments, const BlockPlace& place, int warpgroup)
      : pipeline(arguments), turns(warpgroup), group(warpgroup), tells_(lane() < place.blocks),
        empty_(Barriers<P>::empty(0).in_block(ptx::cluster_rank() - place.rank + (tells_ ? lane() : 0))) {}

  GEMM_DEVICE void wait_for_stage() const {
    pipeline.wait_until_full();
    if constexpr (P::plan.stage[0].loader == Loader::cp_async) ptx::fence_async_proxy();
  }

  GEMM_DEVICE void release(int stage) const {
    if (tells_) ptx::Mbarrier{empty_.address + 8 * stage}.arrive_in_cluster();
  }

  // For a stage that the warp's lanes have loaded from by themselves. Only some lanes arrive, and an arrival orders
  // only their own loads.
  GEMM_DEVICE void release_together(int stage) const {
    __syncwarp();
    release(stage);
  }

  // Where the warpgroup's operands start in a stage, as descriptors count addresses.
  struct Starts {
    std::uint32_t a;
    std::uint32_t b;
  };

  // They are opaque, or else each step's distance from them would be kept in a register of its own.
  template <Variant variant> [[nodiscard]] GEMM_DEVICE Starts locate_stage() const {
    constexpr int next_a = tile_layout(P::plan, Side::a, variant.a_k_major).element_offset(group_rows, 0);
    constexpr int next_b = tile_layout(P::plan, Side::b, variant.b_k_major).element_offset(group_columns, 0);
    // In a cluster, the address has the block's rank in its high bits.
    const std::uint32_t stage = ptx::shared_address(pipeline.stage()) % (1 << 18);
    return {opaque((stage + group * next_a) / 16), opaque((stage + pipeline.stages.offset[1] + group * next_b) / 16)};
  }

  // Issues one instruction, for a block of 64 rows and a step of K.
  template <Variant variant>
  GEMM_DEVICE void issue(Registers& registers, Starts starts, int block, int step, bool accumulate) const {
    constexpr int next_64_rows = tile_layout(P::plan, Side::a, variant.a_k_major).element_offset(64, 0) / 16;
    issue_with<variant>(registers, describe<Side::a, variant.a_k_major>(starts.a + block * next_64_rows, step), starts,
                        step, accumulate);
  }

  // The same with a given A: a descriptor, or registers.
  template <Variant variant, class A>
  GEMM_DEVICE void issue_with(Registers& registers, const A& a, Starts starts, int step, bool accumulate) const {
    ptx::wgmma<ptx::WgmmaName<n, accumulator, variant>, ptx::WgmmaFlags<accumulator, variant>>(
        registers, a, describe<Side::b, variant.b_k_major>(starts.b, step), accumulate);
  }

private:
  bool tells_;
  ptx::Mbarrier empty_;

  template <Side side, bool k_major>
  [[nodiscard]] GEMM_DEVICE std::uint64_t describe(std::uint32_t start, int step) const {
    constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
    constexpr std::uint64_t descriptor = layout.descriptor();
    constexpr int steps_in_row = layout.row_bytes / 32;
    constexpr int step_units = k_major ? 2 : step_k * layout.row_bytes / 16;
    const unsigned atom_units = static_cast<unsigned>(pipeline.stages.atom_bytes[side == Side::a ? 0 : 1]) / 16;
    const unsigned row = start + (k_major ? step / steps_in_row * atom_units : 0);
    return descriptor_at(descriptor, row, (k_major ? step % steps_in_row : step) * step_units);
  }
};

} // namespace gemm::detail
