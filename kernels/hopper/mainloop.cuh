// A consumer warpgroup's loop over K.
#pragma once

#include "../ptx/wgmma.cuh"
#include "ring.cuh"

namespace gemm::detail {

template <class P> using HopperSums = Sums<typename P::Sum, P::plan.warp_tile.m / 16, P::plan.tile.n, 64>;

template <class P> class WgmmaLoop {
  static constexpr int n = P::plan.tile.n;
  static constexpr int blocks = HopperSums<P>::blocks;
  static constexpr int step_k = P::plan.instruction.k;
  static constexpr int steps = P::plan.tile.k / step_k;
  static constexpr Type accumulator = P::plan.accumulator;
  using Registers =
      std::conditional_t<accumulator == Type::f32, float, std::int32_t>[n / (accumulator == Type::f16 ? 4 : 2)];

public:
  // `first_row` is the warpgroup's in the tile. Lane i tells block i of the worker when a stage is free.
  GEMM_DEVICE WgmmaLoop(Ring<P>& ring, int variant, int first_row, int rank_to_tell)
      : ring_(ring), variant_(variant), first_row_(first_row), rank_to_tell_(rank_to_tell) {}

  // For one k-tile or more. `meanwhile(is_last)` runs after each is issued, while the tensor cores are busy.
  template <class Meanwhile> GEMM_DEVICE void run(HopperSums<P>& sums, int k_tiles, Meanwhile&& meanwhile) {
    Registers registers[blocks];
    ptx::Mbarrier previous = ring_.empty();
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, ring_.advance()) {
      wait_for_stage();
      locate_stage();
      dispatch<P::variants.count>(variant_, [&](auto variant) {
        if constexpr (a_in_registers(P::variants.list[variant])) {
#pragma unroll
          for (int step = 0; step < steps; ++step) {
            ptx::wgmma_wait<1>(); // so that two sets of A's registers are enough
            std::uint32_t a[4];
            load_a(a, step);
            ptx::wgmma_fence();
            multiply<variant>(registers[0], a, step, step > 0 || k_tile > 0);
            ptx::wgmma_commit();
          }
        } else {
          ptx::wgmma_fence();
#pragma unroll
          for (int i = 0; i < steps * blocks; ++i)
            issue<variant>(registers[i % blocks], i % blocks, i / blocks, i >= blocks || k_tile > 0);
          ptx::wgmma_commit();
        }
      });
      ptx::wgmma_wait<1>(); // one group stays in flight; the stage before it has been read
      if (k_tile > 0) release(previous);
      previous = ring_.empty();
      meanwhile(k_tile == k_tiles - 1);
    }
    ptx::wgmma_wait<0>();
    release(previous);
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      ptx::pin(registers[block]);
      ptx::unpack<accumulator>(sums.values[block], registers[block]);
    }
  }

  // fp8 sums keep only about 14 bits in the tensor cores, so short runs of K are added up in f32 registers. The tensor
  // cores stay busy only if that takes less time than the other warpgroup's run, so all else is done before the wait.
  // `meanwhile` runs only for the last k-tile.
  template <class Meanwhile> GEMM_DEVICE void run_promoting(HopperSums<P>& sums, int k_tiles, Meanwhile&& meanwhile) {
    constexpr int steps_in_run = promotion_k / step_k;
    constexpr int runs = ceil_div(steps, steps_in_run) * blocks;
    sums = {};
    dispatch<P::variants.count>(variant_, [&](auto variant) {
      bool is_full = false;
      locate_stage();
#pragma unroll 1
      for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
        if (!is_full || P::plan.loader != Loader::tma) wait_for_stage();
        const ptx::Mbarrier empty = ring_.empty();
#pragma unroll
        for (int run = 0; run < runs; ++run) {
          const int first = run / blocks * steps_in_run;
          Registers registers;
          ptx::wgmma_fence();
#pragma unroll
          for (int step = first; step < min(first + steps_in_run, steps); ++step)
            issue<variant>(registers, run % blocks, step, step > first);
          ptx::wgmma_commit();
          if (run == runs - 1) {
            ring_.advance();
            locate_stage();
            is_full = ring_.is_full();
            if (k_tile == k_tiles - 1) meanwhile(true);
          }
          ptx::wgmma_wait<0>();
          if (run == runs - 1) release(empty);
          ptx::pin(registers);
#pragma unroll
          for (int i = 0; i < n / 2; ++i) sums.values[run % blocks][i] += registers[i];
        }
      }
    });
  }

private:
  Ring<P>& ring_;
  int variant_;
  int first_row_;
  int rank_to_tell_;
  std::uint32_t stage_ = 0; // as a descriptor has its address

  GEMM_DEVICE void wait_for_stage() const {
    ring_.wait_until_full();
    if constexpr (P::plan.loader == Loader::cp_async) ptx::fence_async_proxy();
  }

  GEMM_DEVICE void release(ptx::Mbarrier empty) const {
    if (rank_to_tell_ >= 0) empty.arrive_in_block(rank_to_tell_);
  }

  static constexpr bool a_in_registers(Variant variant) { return !variant.a_k_major && bits(variant.a) == 32; }

  // In a cluster, the address has the block's rank in its high bits.
  GEMM_DEVICE void locate_stage() { stage_ = ptx::shared_address(ring_.stage()) / 16 % (1 << 14); }

  // Only a descriptor's low word changes.
  [[nodiscard]] GEMM_DEVICE std::uint64_t describe(std::uint64_t descriptor, unsigned offset) const {
    return descriptor >> 32 << 32 | (static_cast<std::uint32_t>(descriptor) + stage_ + offset);
  }

  template <int variant> GEMM_DEVICE void issue(Registers& registers, int block, int step, bool accumulate) const {
    constexpr TileLayout a = tile_layout(P::plan, Side::a, P::variants.list[variant].a_k_major);
    constexpr int next_64_rows = a.element_offset(64, 0) / 16;
    const int offset = (first_row_ / 64 + block) * next_64_rows + a.element_offset(0, step * step_k) / 16;
    multiply<variant>(registers, describe(a.descriptor(), offset), step, accumulate);
  }

  template <int variant_index, class A>
  GEMM_DEVICE void multiply(Registers& registers, const A& a, int step, bool accumulate) const {
    constexpr Variant variant = P::variants.list[variant_index];
    constexpr TileLayout b = tile_layout(P::plan, Side::b, variant.b_k_major);
    ptx::wgmma<ptx::WgmmaName<n, accumulator, variant>, ptx::WgmmaFlags<accumulator, variant>>(
        registers, a, describe(b.descriptor(), (P::plan.shared.a_bytes + b.element_offset(0, step * step_k)) / 16),
        accumulate);
  }

  // Register i holds the row lane / 4 + 8 * (i % 2) of the warp's, and the k lane % 4 + 4 * (i / 2).
  GEMM_DEVICE void load_a(std::uint32_t (&to)[4], int step) const {
    constexpr TileLayout a = tile_layout(P::plan, Side::a, false);
    const unsigned thread = threadIdx.x;
    const int first = a.element_offset(first_row_ + thread / 32 % 4 * 16 + thread % 32 / 4, thread % 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) // the swizzle is linear in the bits of an offset
      to[i] = *reinterpret_cast<const std::uint32_t*>(ring_.stage() + (first ^ a.element_offset(i % 2 * 8, i / 2 * 4)) +
                                                      a.element_offset(0, step * step_k));
  }
};

} // namespace gemm::detail
