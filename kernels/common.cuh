// What all device code shares: a kernel's compile-time description, and the sums that a warp holds.
#pragma once

#include "../modules/core/contract/kernel.hpp"
#include "../modules/core/contract/params.hpp"

#define GEMM_DEVICE __device__ __forceinline__

namespace gemm::detail {

// Kernels take this type, because nvcc cannot pass a struct to a __global__ template.
template <Config config, class UserFunctor, bool is_flexible> struct Policy {
  static constexpr Plan plan = make_plan(config);
  static constexpr bool flexible = is_flexible;
  static constexpr Variants variants{plan, flexible};
  using Functor = UserFunctor;
  using Partial = ElementOf<plan.accumulator>;
  using Sum = std::conditional_t<plan.accumulator == Type::f16, float, Partial>; // once the mainloop is over

  // A flexible kernel writes any type and order; for the others these fold to constants.
  static constexpr Type fixed_output = flexible ? Type::automatic : plan.d.type;
  static GEMM_DEVICE bool row_major(const Output& d) {
    if constexpr (flexible) return d.row_major;
    else return plan.d.order == Order::row_major;
  }
};

// A warp's sums, in the tensor cores' layout: `blocks` blocks of 16 rows, `row_step` rows apart. Of each
// 16 x 8, a lane holds two neighbours in row lane / 4, then the two that lie 8 rows below.
template <class Value, int block_count, int column_count, int block_row_step> struct Sums {
  static constexpr int blocks = block_count;
  static constexpr int columns = column_count;
  static constexpr int row_step = block_row_step;
  Value values[blocks][columns / 2];
};

GEMM_DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }

// The compiler cannot see through this, so it leaves what depends on it where it is written. Otherwise it would work
// out the addresses for every variant and kind of output ahead of the loops, in registers that the sums need.
template <class Word> GEMM_DEVICE Word opaque(Word value) {
  if constexpr (std::same_as<Word, float>) asm volatile("" : "+f"(value));
  else if constexpr (std::is_pointer_v<Word>) asm volatile("" : "+l"(value));
  else asm volatile("" : "+r"(value));
  return value;
}

template <class T> GEMM_DEVICE T load_global(const char* address) {
  __builtin_assume(__isGlobal(address));
  return *reinterpret_cast<const T*>(address);
}

// Where a lane's values lie in the warp's sums.
class LaneLayout {
public:
  [[nodiscard]] GEMM_DEVICE int lane() const { return static_cast<int>(lane_); }
  [[nodiscard]] GEMM_DEVICE int row(int index) const { return static_cast<int>(lane_ / 4) + row_offset(index); }
  [[nodiscard]] GEMM_DEVICE int column(int index) const {
    return static_cast<int>(lane_ % 4 * 2) + column_offset(index);
  }
  [[nodiscard]] GEMM_DEVICE Position position(Position first, int index) const {
    return {first.row + row(index), first.column + column(index), first.batch};
  }

  // From the lane's first value.
  static constexpr int row_offset(int index) { return index / 2 % 2 * 8; }
  static constexpr int column_offset(int index) { return index / 4 * 8 + index % 2; }

private:
  unsigned lane_ = opaque(threadIdx.x) % 32;
};

// ptxas sees through opaque(), but moves nothing ahead of a shuffle.
GEMM_DEVICE unsigned thread_from_here_on() { return __shfl_sync(~0U, threadIdx.x, lane()); }

// The shuffle tells the compiler that all lanes agree, so it keeps what follows in uniform registers.
GEMM_DEVICE int warp() { return __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0); }

GEMM_DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared[];
  std::uint32_t address = 0; // an asm's result is kept, where the symbol would take three instructions at each use
  asm("mov.u32 %0, %1;" : "=r"(address) : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(dynamic_shared))));
  return static_cast<char*>(__cvta_shared_to_generic(address));
}

// Values that move in one instruction, where they fit in 16 bytes.
template <class T, int count> struct alignas(min(sizeof(T) * count, 16U)) Vector {
  T values[count];
};

template <class To, class From> GEMM_DEVICE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <int value> using Constant = std::integral_constant<int, value>;

// Calls `body(Constant<index>)`. Registers cannot be indexed at run time, so this is how a rolled loop reaches them.
template <int count, int first = 0, class Body> GEMM_DEVICE void dispatch(int index, Body&& body) {
  if constexpr (count == 1) {
    body(Constant<first>{});
    asm volatile("// case %0" ::"n"(first)); // keeps the cases from being merged into one indexed access
  } else if (index < first + count / 2) {
    dispatch<count / 2, first>(index, body);
  } else {
    dispatch<count - count / 2, first + count / 2>(index, body);
  }
}

// Calls `body` with a zero of the type that the epilogue computes in.
template <class Sum, Type fixed_output, class Body> GEMM_DEVICE void with_value_type(Type output, Body&& body) {
  if constexpr (fixed_output != Type::automatic) body(ElementOf<value_type(fixed_output)>{});
  else if constexpr (!std::same_as<Sum, std::int32_t>) body(Sum{});
  else if (output == Type::s32) body(std::int32_t{});
  else body(float{});
}

// Calls `body` with a zero of D's element type.
template <class Value, Type fixed_output, class Body> GEMM_DEVICE void with_output_type(Type output, Body&& body) {
  if constexpr (fixed_output != Type::automatic) body(ElementOf<fixed_output>{});
  else visit(OutputsOf<Value>{}, output, body);
}

} // namespace gemm::detail
