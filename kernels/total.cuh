// The kernel that combines the warps' parts of D's sums and of its largest magnitude, in a fixed order.
#pragma once

#include "epilogue/tally.cuh"
#include "ptx/sync.cuh"

namespace gemm::detail {

// Each of a block's 32 rows of threads adds up every 32nd part of `width` sums, and the first row adds up theirs.
template <class Real> GEMM_DEVICE void total_sums(const TotalArguments& arguments, Index group) {
  constexpr int width = TotalArguments::width;
  __shared__ Real of_row[32][width];
  const Tally& tally = arguments.tally;
  const int groups_in_batch = ceil_div(tally.length, width);
  const auto batch = static_cast<int>(group / groups_in_batch);
  const auto row = static_cast<int>(threadIdx.x / width);
  const auto column = static_cast<int>(threadIdx.x % width);
  const int index = static_cast<int>(group % groups_in_batch) * width + column;
  Real sum = 0;
  if (index < tally.length) {
    const Real* parts = static_cast<const Real*>(tally.sums) + Index{batch} * tally.parts * tally.length + index;
#pragma unroll 16
    for (int part = row; part < tally.parts; part += 32) sum += parts[Index{part} * tally.length];
  }
  __syncthreads(); // the last group has been read
  of_row[row][column] = sum;
  __syncthreads();
  if (row != 0 || index >= tally.length) return;
#pragma unroll
  for (int other = 1; other < 32; ++other) sum += of_row[other][column];
  arguments.sums.store(tally.side == Sums::of_columns ? Position{0, index, batch} : Position{index, 0, batch}, sum);
}

template <class Real> GEMM_DEVICE void total_largest(const TotalArguments& arguments) {
  __shared__ Real of_warp[TotalArguments::threads / 32];
  Magnitude<Real> largest;
  for (int index = static_cast<int>(threadIdx.x); index < arguments.warps; index += TotalArguments::threads)
    largest.include(static_cast<const Real*>(arguments.tally.largest)[index]);
  of_warp[threadIdx.x / 32] = largest.of_warp();
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll
  for (const Real value : of_warp) largest.include(value);
  arguments.amax.store({}, reinterpret<Real>(largest.bits()));
}

template <class Real>
__global__ void __launch_bounds__(TotalArguments::threads)
    total_kernel(const __grid_constant__ TotalArguments arguments) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  for (Index group = blockIdx.x; group < arguments.groups; group += gridDim.x) total_sums<Real>(arguments, group);
  if (arguments.amax && blockIdx.x == gridDim.x - 1) total_largest<Real>(arguments);
}

} // namespace gemm::detail
