#include "gpu_helpers.hpp"

#include <gemm/warp.cuh>

namespace harness {
namespace {

constexpr int blocks = 2048;
constexpr int threads = 256;

__device__ std::int64_t first_index() { return std::int64_t{blockIdx.x} * threads + threadIdx.x; }

__global__ void fill_kernel(std::uint16_t* data, std::int64_t count, std::uint16_t bits) {
  for (std::int64_t i = first_index(); i < count; i += blocks * threads) data[i] = bits;
}

__global__ void count_kernel(const std::uint16_t* data, std::int64_t count, std::uint16_t bits,
                             unsigned long long* others) {
  unsigned long long found = 0;
  for (std::int64_t i = first_index(); i < count; i += blocks * threads) found += data[i] != bits ? 1 : 0;
  if (found != 0) atomicAdd(others, found);
}

__global__ void occupy_kernel(volatile Occupation* occupation) {
  if (threadIdx.x == 0) {
    constexpr long long patience_cycles = 5'000'000'000;
    const long long start = clock64();
    occupation->started[blockIdx.x] = 1;
    __threadfence_system();
    while (occupation->release == 0 && clock64() - start < patience_cycles) __nanosleep(2000);
    if (occupation->release == 0) occupation->timed_out = 1;
  }
  __syncthreads();
}

template <class T, int m, int n, int k> __global__ void warp_kernel(const T* a, const T* b, int* d) {
  __shared__ alignas(32) T shared_a[m * k];
  __shared__ alignas(32) T shared_b[k * n];
  for (unsigned i = threadIdx.x; i < m * k; i += 32) shared_a[i] = a[i];
  for (unsigned i = threadIdx.x; i < k * n; i += 32) shared_b[i] = b[i];
  __syncwarp();
  gemm::WarpMultiply<T, m, n, k, gemm::Order::row_major, gemm::Order::column_major> multiply;
  multiply.multiply_add(shared_a, k, shared_b, k);
  multiply.store(d, n);
}

} // namespace

void fill_halves(void* data, std::int64_t count, std::uint16_t bits, CUstream_st* stream) {
  fill_kernel<<<blocks, threads, 0, stream>>>(static_cast<std::uint16_t*>(data), count, bits);
}

void count_other_halves(const void* data, std::int64_t count, std::uint16_t bits, unsigned long long* others,
                        CUstream_st* stream) {
  count_kernel<<<blocks, threads, 0, stream>>>(static_cast<const std::uint16_t*>(data), count, bits, others);
}

void occupy(int sms, int shared_bytes, volatile Occupation* occupation, CUstream_st* stream) {
  cudaFuncSetAttribute(occupy_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  occupy_kernel<<<sms, 1024, shared_bytes, stream>>>(occupation);
}

template <class T, int m, int n, int k> void multiply_in_one_warp(const T* a, const T* b, int* d, CUstream_st* stream) {
  warp_kernel<T, m, n, k><<<1, 32, 0, stream>>>(a, b, d);
}

using std::int8_t, std::uint8_t;
template void multiply_in_one_warp<int8_t, 16, 16, 16>(const int8_t*, const int8_t*, int*, CUstream_st*);
template void multiply_in_one_warp<int8_t, 32, 8, 16>(const int8_t*, const int8_t*, int*, CUstream_st*);
template void multiply_in_one_warp<int8_t, 8, 32, 16>(const int8_t*, const int8_t*, int*, CUstream_st*);
template void multiply_in_one_warp<uint8_t, 16, 16, 16>(const uint8_t*, const uint8_t*, int*, CUstream_st*);
template void multiply_in_one_warp<uint8_t, 32, 8, 16>(const uint8_t*, const uint8_t*, int*, CUstream_st*);
template void multiply_in_one_warp<uint8_t, 8, 32, 16>(const uint8_t*, const uint8_t*, int*, CUstream_st*);

} // namespace harness
