// The kernels that make e4m3 values and their block scales, each in one pass.
#pragma once

#include "../modules/core/contract/quantize.hpp"
#include "epilogue/quantizing.cuh"
#include "reduce.cuh"

namespace gemm::detail {

// A lane's 8 neighbours in a row. Past the matrix they are zeros.
template <class T> class LanePiece {
public:
  float values[8] = {};

  GEMM_DEVICE void load(const QuantizeArguments& arguments, Position at) {
    const int inside = count_inside(arguments, at);
    if (inside <= 0) return;
    const T* from = element<T>(arguments.from, at);
    if (arguments.in_chunks && inside >= 8) {
      const auto chunk = load_global<Vector<T, 8>>(reinterpret_cast<const char*>(from));
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = chunk.values[i];
      return;
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (i < inside) values[i] = from[i];
  }

  GEMM_DEVICE void store(const QuantizeArguments& arguments, Position at) const {
    const int inside = count_inside(arguments, at);
    if (inside <= 0) return;
    Vector<std::uint16_t, 4> pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs.values[i] = ptx::pack_fp8<e4m3>(values[2 * i], values[2 * i + 1]);
    e4m3* to = element<e4m3>(arguments.values, at);
    if (arguments.in_chunks && inside >= 8) {
      *reinterpret_cast<Vector<std::uint16_t, 4>*>(to) = pairs;
      return;
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (i < inside)
        to[Index{i} * arguments.values.column_stride].bits =
            static_cast<std::uint8_t>(pairs.values[i / 2] >> i % 2 * 8);
  }

  template <class Element> static GEMM_DEVICE Element* element(const Term& term, Position at) {
    return const_cast<Element*>(term.data.as<Element>()) + at.batch * term.batch_stride +
           Index{at.row} * term.row_stride + Index{at.column} * term.column_stride;
  }

private:
  static GEMM_DEVICE int count_inside(const QuantizeArguments& arguments, Position at) {
    return at.row < arguments.rows ? arguments.columns - at.column : 0;
  }
};

GEMM_DEVICE float largest_in_half_warp(const float (&values)[8]) {
  float largest = 0;
#pragma unroll
  for (const float value : values) largest = larger_magnitude(largest, value);
#pragma unroll
  for (int distance = 8; distance > 0; distance /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, distance));
  return largest;
}

// The band and the run of an item, which are also the place of its scale if blocks are wide.
GEMM_DEVICE Position locate_item(const QuantizeArguments& arguments, int item) {
  const int band = item / arguments.runs_in_row;
  return {band % arguments.bands, item % arguments.runs_in_row, band / arguments.bands};
}

// Blocks of 1 x 128.
template <class T>
__global__ void __launch_bounds__(QuantizeArguments::threads)
    quantize_rows_kernel(const __grid_constant__ QuantizeArguments arguments) {
  const int item = static_cast<int>(blockIdx.x * QuantizeArguments::runs_in_pass + threadIdx.x / 16);
  const Position block = locate_item(arguments, item);
  const Position at{item < arguments.items ? block.row : arguments.rows, block.column * scale_block + lane() % 16 * 8,
                    block.batch};
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  LanePiece<T> piece;
  piece.load(arguments, at);
  const Quantizer quantize(largest_in_half_warp(piece.values));
#pragma unroll
  for (float& value : piece.values) value = quantize(value);
  piece.store(arguments, at);
  if (item < arguments.items && lane() % 16 == 0)
    *LanePiece<T>::template element<float>(arguments.scales, block) = quantize.scale();
}

// Blocks of 128 x 1 or 128 x 128. A block of threads holds 128 x 128 in its registers.
template <class T>
__global__ void __launch_bounds__(QuantizeArguments::threads)
    quantize_bands_kernel(const __grid_constant__ QuantizeArguments arguments) {
  constexpr int pass_rows = QuantizeArguments::runs_in_pass;
  __shared__ float of_passes[pass_rows][scale_block];
  const Position block = locate_item(arguments, static_cast<int>(blockIdx.x));
  const int row = static_cast<int>(threadIdx.x / 16);
  const int column = lane() % 16 * 8;
  const auto at = [&](int pass) {
    return Position{block.row * scale_block + pass * pass_rows + row, block.column * scale_block + column, block.batch};
  };
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  LanePiece<T> pieces[scale_block / pass_rows];
  float largest[8] = {};
#pragma unroll
  for (int pass = 0; pass < scale_block / pass_rows; ++pass) pieces[pass].load(arguments, at(pass));
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (const LanePiece<T>& piece : pieces) largest[i] = larger_magnitude(largest[i], piece.values[i]);
    of_passes[row][column + i] = largest[i];
  }
  __syncthreads();
#pragma unroll 1
  for (int other = 0; other < pass_rows; ++other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) largest[i] = fmaxf(largest[i], of_passes[other][column + i]);
  }
  const float of_all = largest_in_half_warp(largest);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const Quantizer quantize(arguments.wide ? of_all : largest[i]);
#pragma unroll
    for (LanePiece<T>& piece : pieces) piece.values[i] = quantize(piece.values[i]);
    const Position scale{block.row, arguments.wide ? block.column : at(0).column + i, block.batch};
    if (row == 0 && (arguments.wide ? column + i == 0 : scale.column < arguments.columns))
      *LanePiece<T>::template element<float>(arguments.scales, scale) = quantize.scale();
  }
#pragma unroll
  for (int pass = 0; pass < scale_block / pass_rows; ++pass) pieces[pass].store(arguments, at(pass));
}

// Finishes 16 x 128 of D from `first` on. `d` ends where the group does.
GEMM_DEVICE void quantize_sums(const QuantizingReduceArguments& arguments, const Output& d, Position first,
                               const SliceReader<float>& slices) {
  constexpr int warps = QuantizingReduceArguments::threads / 32;
  __shared__ float of_warps[warps][16];
  const LaneLayout lane;
  const int warp_index = warp();
  const Position at{first.row, first.column + 8 * warp_index, first.batch};
  const Formula& formula = arguments.formula;
  float values[4] = {};
  if (at.column < d.columns) // positions beyond D repeat its edge, but their sums are junk
    sum_block<float>(arguments, slices, at, [&](Position /*at*/, auto load) {
      formula.evaluate<true>(values, formula.factor.read<float>(), load,
                             [&](int i) { return d.nearest(lane.position(at, i)); });
    });
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] = at.column + lane.column(i) < d.columns ? values[i] : 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float largest = largest_in_row(values, half);
    if (lane.column(0) == 0) of_warps[warp_index][lane.row(2 * half)] = largest;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    float largest = 0;
#pragma unroll
    for (int other = 0; other < warps; ++other) largest = fmaxf(largest, of_warps[other][lane.row(i)]);
    const Quantizer quantize(largest);
    const Position to = lane.position(at, i);
    store_pair<e4m3>(d, to, 0, {quantize(values[i]), quantize(values[i + 1])});
    if (to.column == first.column && to.row < d.rows)
      arguments.scales.at(to.batch, to.row, to.column / scale_block) = quantize.scale();
  }
  __syncthreads();
}

// The reducing kernel of a product that quantises D.
__global__ void __launch_bounds__(QuantizingReduceArguments::threads)
    quantizing_reduce_kernel(const __grid_constant__ QuantizingReduceArguments arguments) {
  constexpr int warps = QuantizingReduceArguments::threads / 32;
  const GroupTiles& blocks = arguments.blocks;
  const bool in_groups = blocks.ends.count > 0;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  GroupCursor cursor;
  for (int index = static_cast<int>(blockIdx.x);; index += static_cast<int>(gridDim.x)) {
    const int block_row = index / blocks.columns;
    Position first{16 * (block_row % arguments.block_rows), scale_block * (index % blocks.columns),
                   block_row / arguments.block_rows};
    Output d = arguments.d;
    if (in_groups) {
      const Group group = cursor.find(blocks, block_row);
      if (group.rows.size() == 0) break;
      first = {group.rows.begin + 16 * (block_row - group.tile_rows.begin), first.column, group.index};
      d.rows = group.rows.end;
    } else if (index >= arguments.count()) {
      return;
    }
    quantize_sums(arguments, d, first, {arguments.slices, in_groups ? 0 : first.batch, in_groups ? d.rows : 0});
  }
  cursor.zero(arguments.ungrouped, static_cast<int>(blockIdx.x) * warps + warp(), static_cast<int>(gridDim.x) * warps);
}

} // namespace gemm::detail
