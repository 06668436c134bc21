// The loop over K of the mma, wmma and simt policies, which differ only in their multiplier.
#pragma once

#include "scaling_multiplier.cuh"
#include "simt.cuh"
#include "wmma.cuh"

namespace gemm::detail {

template <class P, Variant variant>
GEMM_DEVICE auto make_multiplier(const ThreadLoads& arguments, const Job& /*job*/, Tile first) {
  if constexpr (P::plan.math == Math::simt) return SimtMultiplier<P>(arguments, first);
  else if constexpr (P::plan.math == Math::wmma) return WmmaMultiplier<P, variant>(arguments, first);
  else if constexpr (bits(variant.a) >= 64) return WideMultiplier<P, variant>(arguments, first);
  else return MmaMultiplier<P, variant>(arguments, first);
}

template <class P, Variant variant>
GEMM_DEVICE auto make_multiplier(const WithScales<ThreadLoads>& arguments, const Job& job, Tile first) {
  using Inner = std::conditional_t<P::plan.math == Math::simt, SimtMultiplier<P>, MmaMultiplier<P, variant>>;
  return ScalingMultiplier<P, Inner>(arguments, job, first);
}

template <class P, Side side, bool k_major>
using CopyOf = std::conditional_t<P::plan.math == Math::simt, ElementCopy<P, side, k_major, P::plan.threads>,
                                  TileCopy<P, side, k_major, P::plan.threads>>;

// The steps of a k-tile that run in a loop, two at a time. Over 1024 multiply-adds in a row outgrow the instruction
// cache, and ptxas also picks worse register banks for them.
constexpr int rolled_steps(const Plan& plan) {
  const int multiply_adds = plan.accumulator_registers * (is_complex(plan.a.type) ? 2 : 1) * plan.warp_tile.k;
  const bool in_f32 = plan.accumulator == Type::f32 || plan.accumulator == Type::c32;
  return plan.math == Math::simt && in_f32 && multiply_adds > 1024 ? (plan.warp_tile.k - 1) / 2 * 2 : 0;
}

// The warps pass a barrier together, so nothing would be multiplied while they all start their loads. With wide
// elements that takes long, so whole tiles have a loop without branches, whose loads lie between the multiplies.
constexpr bool loads_between_multiplies(const Plan& plan) {
  return !is_lean && plan.loader == Loader::cp_async && is_wide(plan) && plan.groups == Groups::none;
}

// Loads run stages - 1 k-tiles ahead of the multiplies, and operands reach the registers one step ahead. A lean kernel
// loads each step's operands as it needs them, in a rolled loop, so that no step's addresses are kept either.
template <class P, Variant variant, class Arguments>
GEMM_DEVICE void multistage_mainloop(const Arguments& arguments, const Job& job, Tile first,
                                     Accumulators<P>& accumulators) {
  constexpr int stages = P::plan.stages;
  constexpr bool asynchronous = P::plan.loader == Loader::cp_async;
  const auto stage = [](int index) { return shared_memory() + index * P::plan.shared.stage_bytes; };
  CopyOf<P, Side::a, variant.a_k_major> a(arguments, job);
  CopyOf<P, Side::b, variant.b_k_major> b(arguments, job);
  const auto start_loading = [&](bool exists, int index) {
    if (exists) {
      a.start(stage(index));
      b.start(stage(index) + P::plan.stage[1].offset);
    }
    if constexpr (asynchronous) ptx::commit_cp_async();
  };
  const auto finish_loading = [&](bool exists, int index) {
    if constexpr (asynchronous) ptx::wait_for_cp_async<stages - 2>();
    if (exists) {
      a.finish(stage(index));
      b.finish(stage(index) + P::plan.stage[1].offset);
    }
    __syncthreads(); // also frees the stage before: every warp has its last operands in registers
  };

  auto multiplier = make_multiplier<P, variant>(arguments, job, first);
  using Multiplier = decltype(multiplier);
  typename Multiplier::Operands next;
#pragma unroll 1
  for (int index = 0; index < stages - 1; ++index) start_loading(index < job.k_tiles(), index);
  finish_loading(true, 0);
  if constexpr (!is_lean) multiplier.load(next, stage(0), 0);
  int left = job.k_tiles();
  int index = 0;
  const auto free_index = [&] { return index == 0 ? stages - 1 : index - 1; };
  const auto move_on = [&] {
    index = index == stages - 1 ? 0 : index + 1;
    finish_loading(left > 1, index);
  };
  const auto take = [&](int step, bool is_last) {
    const typename Multiplier::Operands current = next;
    if (is_last) move_on();
    multiplier.load(next, stage(index), is_last ? 0 : step);
    multiplier.multiply(current);
  };

  // `before` is called with the number of each unrolled step, from 0 on.
  const auto take_k_tile = [&](auto before) {
#pragma unroll 1
    for (int step = 1; step <= rolled_steps(P::plan); step += 2) {
      take(step, false);
      take(step + 1, false);
    }
#pragma unroll
    for (int step = rolled_steps(P::plan) + 1; step <= Multiplier::steps; ++step) {
      before(step - rolled_steps(P::plan) - 1);
      take(step, step == Multiplier::steps);
    }
  };

  if constexpr (loads_between_multiplies(P::plan)) {
    const int whole = min(min(a.whole_tiles(), b.whole_tiles()), left - (stages - 1));
#pragma unroll 1
    for (const int rest = left - whole; left > rest; --left)
      take_k_tile([&](int step) {
        if (step == 0) a.start_whole(stage(free_index()));
        if (step != min(Multiplier::steps - rolled_steps(P::plan) - 1, 1)) return;
        b.start_whole(stage(free_index()) + P::plan.stage[1].offset);
        ptx::commit_cp_async();
      });
  }
#pragma unroll 1
  for (; left > 0; --left) {
    start_loading(left >= stages, free_index());
    if constexpr (is_lean) {
#pragma unroll 1
      for (int step = 0; step < Multiplier::steps; ++step) {
        multiplier.load(next, stage(index), step);
        multiplier.multiply(next);
      }
      move_on();
    } else {
      take_k_tile([](int /*step*/) {});
    }
    if constexpr (has_block_scales(P::plan)) multiplier.end_k_tile(left == 1);
  }
  __syncthreads(); // the stages become scratch memory
  multiplier.finish(accumulators, shared_memory() + threadIdx.x / 32 * 2 * staging_buffer_bytes);
}

} // namespace gemm::detail
