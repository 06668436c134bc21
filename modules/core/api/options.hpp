// What a call can ask for besides its three operands.
#pragma once

#include "any_view.hpp"
#include "names.hpp"
#include "text_epilogue.hpp"

#include <cstddef>

struct CUstream_st;

namespace gemm {

// Device memory that a call may overwrite, aligned to 16 bytes. Its contents do not matter.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

// D = activation(alpha * row_scale * column_scale * (A B) + beta * C + bias) + residual
struct Options {
  Scalar alpha = 1;
  Scalar beta = 0;
  AnyView c{};            // D's type and extents; may be D itself; not read when beta is 0
  AnyView bias{};         // 1 x N for each column, or M x 1 for each row
  AnyView row_scale{};    // f32: M x 1, or 1 x 1 for all of A
  AnyView column_scale{}; // f32: 1 x N, or 1 x 1 for all of B
  Activation activation = Activation::none;
  CUstream_st* stream = nullptr;
  int split_k = 0; // slices of K; 0 leaves it to matmul, and means 1 to run
  Reduction reduction = Reduction::automatic;
  Workspace workspace{};        // without one, the library uses memory that it keeps: see release_memory
  bool batch_invariant = false; // a row's bits do not depend on M, the batch count or the SMs
  int max_sms = 0;              // 0 uses every SM of the stream's context, which may be a green one
  Popcount popcount = Popcount::of_and;
  // For matmul. A Config states these itself.
  bool tf32 = false;              // multiply f32 operands as tf32
  bool fast_accumulation = false; // leave fp8 sums in the tensor cores' short accumulator
  std::string_view kernel{};      // the name of the built-in kernel to use

  AnyView residual{}; // D's type and extents; may be D itself

  // For training. Each has a type that D could have, and the last two see D's values before they are rounded.
  AnyMutableView pre_activation{}; // M x N, with N as in B: takes the values before the activation
  AnyView gradient_at{};           // D's extents: multiply by the activation's derivative here, instead of applying it
  AnyMutableView sums{};           // takes the sum of each of D's columns if it is one row, or of each row if a column
  AnyMutableView amax{};           // 1 x 1: takes the largest magnitude in all of D's batches

  // For mixtures of experts. The host never reads `ends` or `gather`, which are contiguous vectors of s32.
  Groups groups = Groups::none;
  AnyView ends{};                   // where each group ends, along M or K
  AnyView gather{};                 // along M: the row of A that each row of D takes; zeros if A has no such row
  bool zero_ungrouped_rows = false; // along M: set D's rows past the last end to 0, instead of leaving them
  bool interleaved_gates = false;   // a gated activation's gate and up columns take turns in B

  // For matmul: f32 and c32 operands may be multiplied on the tensor cores, as sums of tf32 pieces.
  bool split_precision = false;

  // For fp8 with scales in blocks. They are f32, and a count of blocks is rounded up. A and B need both or neither.
  AnyView a_block_scales{};        // M x K/128, or M/128 x K/128. With `gather`, its rows are A's
  AnyView b_block_scales{};        // K/128 x N/128, or K/128 x N
  AnyMutableView d_block_scales{}; // M x N/128, with N as in D: an e4m3 D is quantised, and this takes its scales

  const TextEpilogue* epilogue = nullptr; // follows the built-in one; its kernel is compiled on first use
};

namespace detail {

// Whether two views of the same type and extents have each element at the same address.
constexpr bool same_elements(const AnyView& a, const AnyView& b) {
  bool same_start = false;
  visit(Elements{}, a.type, [&]<class T>(T) { same_start = a.pointer.as<T>() == b.pointer.as<T>(); });
  return same_start && a.past_pointers == b.past_pointers && a.batches == b.batches &&
         (a.batches == 1 || a.batch_stride == b.batch_stride) && (a.rows == 1 || a.offset(1, 0) == b.offset(1, 0)) &&
         (a.columns == 1 || a.offset(0, 1) == b.offset(0, 1));
}

// The arguments of one call.
struct Problem {
  AnyView a;
  AnyView b;
  AnyMutableView d;
  Options options;

  [[nodiscard]] constexpr Index m() const { return options.gather.given() ? d.rows : a.rows; }
  [[nodiscard]] constexpr Index n() const { return b.columns; } // twice D's when gated
  [[nodiscard]] constexpr Index k() const { return a.columns; }
  // Of A or B.
  [[nodiscard]] constexpr Type multiplied_as(const AnyView& operand) const {
    return options.tf32 ? Type::tf32 : operand.type;
  }
  // For scratch memory, in bytes. Only the caller's workspace limits it.
  [[nodiscard]] constexpr Index room() const {
    return static_cast<Index>(options.workspace.data == nullptr ? INT64_MAX
                                                                : min(options.workspace.bytes, std::size_t{INT64_MAX}));
  }
  [[nodiscard]] constexpr Index group_count() const { return options.ends.size(); }
  // A gated activation halves B's columns, and its gradient doubles them.
  [[nodiscard]] constexpr bool gated() const { return is_gated(options.activation) && !options.gradient_at.given(); }
  [[nodiscard]] constexpr int halves_of_d() const { return is_gated(options.activation) && !gated() ? 2 : 1; }
  [[nodiscard]] constexpr bool tallies() const { return options.sums.given() || options.amax.given(); }
  [[nodiscard]] constexpr bool trains() const {
    return tallies() || options.pre_activation.given() || options.gradient_at.given();
  }
  [[nodiscard]] constexpr bool has_block_scales() const {
    return options.a_block_scales.given() || options.b_block_scales.given();
  }
  [[nodiscard]] constexpr bool quantizes() const { return options.d_block_scales.given(); }
  [[nodiscard]] constexpr bool sums_columns() const {
    return options.sums.rows == 1 && options.sums.columns == d.columns;
  }
  [[nodiscard]] constexpr bool reads_operands() const { return k() > 0 && !options.alpha.is_known_zero(); }

  // Whether a valid problem leaves D as it is, so that nothing need be launched unless a functor follows.
  [[nodiscard]] constexpr bool changes_nothing() const {
    if (d.empty()) return true;
    if (options.epilogue != nullptr) return false;
    if (reads_operands() || trains() || options.zero_ungrouped_rows || options.beta.is_pointer() ||
        options.beta.value != c64(1))
      return false;
    return options.activation == Activation::none && !options.bias.given() && !options.row_scale.given() &&
           !options.column_scale.given() && !options.residual.given() && same_elements(options.c, d);
  }
};

} // namespace detail
} // namespace gemm
