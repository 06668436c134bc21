// The second kernel of a parallel split: it sums the slices in K order and applies the epilogue. With no slices
// it serves the products that read neither A nor B.
#pragma once

#include "ptx/sync.cuh"

namespace gemm::detail {

// A lane's four sums in the block of 16 x 8 at `block`, which gating may have moved off the grid of blocks.
template <class Partial, class Sum> GEMM_DEVICE void sum_slices(Sum (&sums)[4], const Params& params, Position block) {
  using Quad = Vector<Partial, 4>;
  const LaneLayout lane;
  const Partials& partials = params.partials;
  const Partial* first = static_cast<const Partial*>(partials.data) + block.batch * partials.batch_elements;
  const Index stride = params.d.batches * partials.batch_elements;
  if (block.row % 16 == 0 && block.column % 8 == 0) {
    first += partial_offset(block.row, block.column, partials.block_columns) + 4 * lane.lane();
    constexpr int in_flight = 256 / max(sizeof(Quad), 16U); // the time goes to latency, so load far ahead
    for (int start = 0; start < partials.slices; start += in_flight) {
      Quad quads[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i)
        if (start + i < partials.slices) quads[i] = *reinterpret_cast<const Quad*>(first + (start + i) * stride);
#pragma unroll
      for (int i = 0; i < 4 * in_flight; ++i) sums[i % 4] = add(sums[i % 4], convert<Sum>(quads[i / 4].values[i % 4]));
    }
    return;
  }
#pragma unroll 1
  for (int slice = 0; slice < partials.slices; ++slice) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Index offset =
          partial_offset(min(block.row + lane.row(i), params.a.extent - 1),
                         min(block.column + lane.column(i), params.b.extent - 1), partials.block_columns);
      sums[i] = add(sums[i], convert<Sum>(first[slice * stride + offset]));
    }
  }
}

// A warp takes one block of D at a time. params.order counts those blocks.
template <class Partial, class Sum, Type fixed_output, class Functor>
__global__ void __launch_bounds__(reduce_threads)
    reduce_kernel(const __grid_constant__ Params params, const __grid_constant__ Functor functor) {
  const Output& d = params.d;
  const BuiltInEpilogue& epilogue = params.epilogue;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  constexpr int warps = reduce_threads / 32;
  for (int index = static_cast<int>(blockIdx.x) * warps + warp(); index < params.work.items;
       index += static_cast<int>(gridDim.x) * warps) {
    const TileIndex block = params.order.locate(index);
    const Position at{16 * block.m, 8 * block.n, block.batch};
    const LaneLayout lane;
    const auto position = [&](int i) { return lane.position(at, i); };
    with_value_type<Sum, fixed_output>(d.type, [&]<class Value>(Value) {
      const auto load_sums = [&](Value(&values)[4], bool up) {
        const int offset = up ? epilogue.up_offset : 0;
        Sum sums[4] = {};
        sum_slices<Partial>(
            sums, params,
            {at.row + (epilogue.transposed ? offset : 0), at.column + (epilogue.transposed ? 0 : offset), at.batch});
#pragma unroll
        for (int i = 0; i < 4; ++i) values[i] = convert<Value>(sums[i]);
      };
      Value values[4];
      epilogue.evaluate<true>(values, epilogue.factor<Value>(), load_sums,
                              [&](int i) { return d.nearest(position(i)); });
      with_output_type<Value, fixed_output>(d.type, [&]<class T>(T) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          if (const Position to = position(i); to.row < d.rows && to.column < d.columns)
            *reinterpret_cast<T*>(d.address(to, d.row_major, sizeof(T))) =
                convert<T>(static_cast<Value>(functor(values[i], to)));
      });
    });
  }
}

} // namespace gemm::detail
