// The second kernel of a parallel split: it sums the slices in K order and applies the epilogue. With no slices
// it serves the products that read neither A nor B.
#pragma once

#include "../modules/core/contract/reduce.hpp"
#include "epilogue/general.cuh"
#include "epilogue/tally.cuh"
#include "scheduler/groups.cuh"

namespace gemm::detail {

// One batch's partial sums. Nothing is read until the previous kernel has ended.
template <class Partial> struct SliceReader {
  using Quad = Vector<Partial, 4>;
  const Slices& slices;
  const Partial* first;
  Index stride;
  int group_end; // of the rows, with groups along M; otherwise 0

  GEMM_DEVICE SliceReader(const Slices& all, int batch, int end_of_group)
      : slices(all), first(static_cast<const Partial*>(all.data) + batch * all.batch_elements),
        stride(all.batches * all.batch_elements), group_end(end_of_group) {}

  [[nodiscard]] GEMM_DEVICE const Partial* at(int row, int column) const {
    return first + partial_offset(static_cast<unsigned>(row), static_cast<unsigned>(column), slices.block_columns);
  }

  // A lane's four sums in a block of 16 x 8, whose columns lie `step` apart.
  template <class Sum> GEMM_DEVICE void sum(Sum (&sums)[4], Position block, int step) const {
    const LaneLayout lane;
    const int count = slices.count;
    if ((block.column % 8 | group_end | (step - 1)) != 0) { // gating or a group has moved it off the grid
      ptx::wait_for_previous_kernel();
#pragma unroll 1
      for (int slice = 0; slice < count; ++slice) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          sums[i] = add(
              sums[i], convert<Sum>(at(min(block.row + lane.row(i), (group_end > 0 ? group_end : slices.rows) - 1),
                                       min(block.column + lane.column(i) * step, slices.columns - 1))[slice * stride]));
      }
      return;
    }
    const Partial* from = at(block.row, block.column) + 4 * lane.lane();
    compute_before_waiting(block.row | block.column | count, [] { ptx::wait_for_previous_kernel(); });
    const auto add_next = [&](int left, auto in_flight) { // the time goes to latency, so load far ahead
      Quad quads[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i, from = opaque(from + stride))
        if (i < left) quads[i] = load_global<Quad>(reinterpret_cast<const char*>(from));
#pragma unroll
      for (int i = 0; i < 4 * in_flight; ++i) sums[i % 4] = add(sums[i % 4], convert<Sum>(quads[i / 4].values[i % 4]));
    };
    constexpr int most = 256 / max(sizeof(Quad), 16U);
    int left = count;
#pragma unroll 1
    for (; left > most / 2; left -= most) add_next(left, Constant<most>{});
    if (left > 0) add_next(left, Constant<most / 2>{});
  }
};

// Two neighbours in a row of D, as far as they lie inside it. They go `offset` columns on from `at`.
template <class T> GEMM_DEVICE void store_pair(const Output& d, Position at, int offset, Vector<T, 2> pair) {
  if (at.row >= d.rows || at.column >= d.columns) return;
  char* to = d.address({at.row, at.column + offset, at.batch}, d.row_major, sizeof(T));
  const bool both = at.column + 1 < d.columns;
  if (both && d.row_major && reinterpret_cast<std::uintptr_t>(to) % sizeof pair == 0) {
    *reinterpret_cast<Vector<T, 2>*>(to) = pair;
    return;
  }
  *reinterpret_cast<T*>(to) = pair.values[0];
  if (both) *reinterpret_cast<T*>(to + (d.row_major ? sizeof(T) : d.pitch_bytes)) = pair.values[1];
}

// Calls `finish(at, load)` with Formula::evaluate's `load` for the block of D at `at`.
template <class Sum, class Partial, class Finish>
GEMM_DEVICE void sum_block(const ReduceArguments& arguments, const SliceReader<Partial>& slices, Position at,
                           Finish&& finish) {
  const int step = arguments.formula.gate_step;
  Sum sums[4] = {};
  Sum up_sums[4] = {};
#pragma unroll 1
  for (int offset = arguments.formula.up_offset;; offset = 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i) up_sums[i] = std::exchange(sums[i], Sum{});
    slices.sum(sums, {at.row, at.column * step + offset}, step);
    if (offset == 0) break;
  }
  finish(at, [&]<class Value>(Value(&values)[4], bool up) {
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = convert<Value>(up ? up_sums[i] : sums[i]);
  });
}

GEMM_DEVICE int reducing_warp() { return static_cast<int>(blockIdx.x) * (ReduceArguments::threads / 32) + warp(); }
GEMM_DEVICE int reducing_warps() { return static_cast<int>(gridDim.x) * (ReduceArguments::threads / 32); }

// A warp takes one block of D at a time.
template <class Partial, class Sum, class Finish>
GEMM_DEVICE void for_each_block(const ReduceArguments& arguments, Finish&& finish) {
  for (int index = reducing_warp(); index < arguments.tiles; index += reducing_warps()) {
    const TileIndex block = arguments.order.locate(index);
    sum_block<Sum>(arguments, SliceReader<Partial>(arguments.slices, block.batch, 0),
                   {16 * block.m, 8 * block.n, block.batch}, finish);
  }
}

// Applies a user's functor to a lane's values of the block at `at`, and stores them `offset` columns on.
template <Type fixed_output, class Value, class Functor>
GEMM_DEVICE void store_block(const Output& d, Position at, int offset, const Functor& functor, Value (&values)[4]) {
  const LaneLayout lane;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Position inside = d.nearest(lane.position(at, i));
    values[i] = functor(values[i], Position{inside.row, inside.column + offset, inside.batch});
  }
  with_output_type<Value, fixed_output>(d.type, [&]<class T>(T) {
#pragma unroll
    for (int i = 0; i < 4; i += 2)
      store_pair<T>(d, lane.position(at, i), offset, {convert<T>(values[i]), convert<T>(values[i + 1])});
  });
}

template <class Sum, Type fixed_output, class Load, class Functor>
GEMM_DEVICE void finish_block(const Output& d, const Formula& formula, Position at, Load load, const Functor& functor) {
  const LaneLayout lane;
  with_value_type<Sum, fixed_output>(d.type, [&]<class Value>(Value) {
    Value values[4];
    formula.evaluate<true>(values, formula.factor.read<Value>(), load,
                           [&](int i) { return d.nearest(lane.position(at, i)); });
    store_block<fixed_output>(d, at, 0, functor, values);
  });
}

template <class Partial, class Sum, Type fixed_output, class Functor>
__global__ void __launch_bounds__(ReduceArguments::threads, 4)
    reduce_kernel(const __grid_constant__ ReduceArguments arguments, const __grid_constant__ Functor functor) {
  ptx::let_next_kernel_start();
  for_each_block<Partial, Sum>(arguments, [&](Position at, auto load) {
    finish_block<Sum, fixed_output>(arguments.d, arguments.formula, at, load, functor);
  });
}

// The same with groups along M.
template <class Partial, class Sum, Type fixed_output, class Functor>
__global__ void __launch_bounds__(ReduceArguments::threads, 2)
    reduce_groups_kernel(const __grid_constant__ GroupedReduceArguments arguments,
                         const __grid_constant__ Functor functor) {
  const GroupTiles& tiles = arguments.group_tiles;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  GroupCursor cursor;
  for (int index = reducing_warp();; index += reducing_warps()) {
    const Group group = cursor.find(tiles, index / tiles.columns);
    if (group.rows.size() == 0) break;
    const TileIndex block = tiles.locate(group, index);
    Output d = arguments.d;
    d.rows = group.rows.end;
    sum_block<Sum>(arguments, SliceReader<Partial>(arguments.slices, 0, d.rows),
                   {group.rows.begin + 16 * block.m, 8 * block.n, group.index}, [&](Position at, auto load) {
                     finish_block<Sum, fixed_output>(d, arguments.formula, at, load, functor);
                   });
  }
  cursor.zero(arguments.ungrouped, reducing_warp(), reducing_warps());
}

// The same with the options for training. It serves every product that no tile epilogue can.
template <class Partial, class Sum, class Real, Type fixed_output, class Functor>
__global__ void __launch_bounds__(ReduceArguments::threads, 2)
    reduce_for_training_kernel(const __grid_constant__ TrainingReduceArguments arguments,
                               const __grid_constant__ Functor functor) {
  const Output& d = arguments.d;
  const Formula& formula = arguments.formula;
  const Training& training = arguments.training;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  WarpTally<Real, Tally::columns_in_reduced_part> tally(arguments.tally, d);
  for_each_block<Partial, Sum>(arguments, [&](Position at, auto load) {
    const LaneLayout lane;
    const auto where = [&](int i) { return d.nearest(lane.position(at, i)); };
    const auto is_inside = [&](int i) {
      return at.row + lane.row(i) < d.rows && at.column + lane.column(i) < d.columns;
    };
#pragma unroll 1
    for (int half = 0; half < (training.up_gradients == 0 ? 1 : 2); ++half) {
      const int offset = half * training.up_gradients;
      Real values[4];
      formula.evaluate(values, formula.factor.read<Real>(), load, where, training, is_inside, offset);
      store_block<fixed_output>(d, at, offset, functor, values);
      tally.add(values, at, half);
    }
  });
  tally.close(reducing_warp());
}

} // namespace gemm::detail
