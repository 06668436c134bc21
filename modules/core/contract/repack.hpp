// The pass that copies an operand into the alignment, order and type that a kernel needs.
#pragma once

#include "../api/type.hpp"

namespace gemm::detail {

inline constexpr int repack_threads = 256;

// The copy's lines are `length` elements long. A thread takes a chunk of them: 16 bytes of the source's type.
struct RepackParams {
  const char* from = nullptr;
  Index first_element = 0;
  Index line_stride = 0; // of the source, in elements, like the next two
  Index element_stride = 0;
  Index batch_stride = 0;
  Index past_pointers_bytes = -1; // if not negative, the source is a pointer array, as in AnyView
  char* to = nullptr;
  Index to_pitch_bytes = 0;
  int length = 0;
  int element_bits = 0;
  Type widened = Type::automatic; // the source's type, if it goes from 4 bits to 8, or from fp8 to f16
  // Threads go along `run` chunks of a line, then down the lines, then on along the line, then to the next batch.
  Divisor run;
  Divisor lines;
  Divisor runs_in_line;
  int chunks = 0;
};

// The host address of the __global__ function, which takes (RepackParams).
const void* repack_kernel_address();

} // namespace gemm::detail
