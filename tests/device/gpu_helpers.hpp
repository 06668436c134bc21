// Small kernels that the tests need. Each function queues its work in `stream`.
#pragma once

#include <cstdint>

struct CUstream_st;

namespace harness {

void fill_halves(void* data, std::int64_t count, std::uint16_t bits, CUstream_st* stream);

// Adds to `*others` how many of the halves are not `bits`.
void count_other_halves(const void* data, std::int64_t count, std::uint16_t bits, unsigned long long* others,
                        CUstream_st* stream);

// In memory that both the host and the GPU can reach.
struct Occupation {
  int started[256] = {}; // by block
  int release = 0;
  int timed_out = 0;
};

// Each block takes all the shared memory of an SM, until it is released or about 3 s have passed.
void occupy(int sms, int shared_bytes, volatile Occupation* occupation, CUstream_st* stream);

// One warp copies a row-major A and a column-major B to shared memory, and multiplies them by one instruction.
// All three matrices are packed.
template <class T, int m, int n, int k> void multiply_in_one_warp(const T* a, const T* b, int* d, CUstream_st* stream);

} // namespace harness
