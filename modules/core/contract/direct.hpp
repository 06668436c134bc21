// The direct kernels, for thin products and tiny batched ones. They read operands as they lie, in any order and
// alignment, and multiply without the tensor cores, so nothing is repacked or padded to a tile.
#pragma once

#include "launch.hpp"

namespace gemm::detail {

inline constexpr int direct_threads = 128;

// The results that one thread holds. There is a kernel for each, and for each type of sum.
struct Patch {
  int m = 0;
  int n = 0;
  bool shallow = false; // for a short K: its thread reads and writes global memory by itself

  // The k that a shallow kernel loads at a time. A small product's time goes to latency, so it loads ahead.
  [[nodiscard]] constexpr int k_in_flight() const { return m == 1 ? 8 : 1; }
  constexpr bool operator==(const Patch&) const = default;
};
inline constexpr Patch patches[] = {{1, 1}, {4, 1}, {2, 2}, {4, 4}, {1, 1, true}, {8, 1, true}};

// The blocks that an SM has registers for.
constexpr int direct_blocks_per_sm(Type sum, Patch patch) {
  const int sum_bytes = patch.m * patch.n * bytes(sum);
  return sum_bytes > 128 ? 3 : sum_bytes > 64 || bytes(sum) > 8 ? 4 : bytes(sum) > 4 ? 5 : 7;
}

// How a launch covers a product. A job is a slice of K of a tile, which may span several batches. Its threads form a
// grid of patches, and `k_lanes` of them share each patch by taking turns along K.
struct DirectTiling {
  Patch patch{};
  int m_lanes = 1;
  int n_lanes = 1;
  int k_lanes = 1; // a power of two
  int batches = 1;
  int slices = 1;
  int slice_k = 0;

  [[nodiscard]] constexpr int rows() const { return patch.m * m_lanes; }
  [[nodiscard]] constexpr int columns() const { return patch.n * n_lanes; }
  [[nodiscard]] constexpr Index jobs(const Shape& shape) const {
    return ceil_div(shape.m, rows()) * ceil_div(shape.n, columns()) * ceil_div(shape.batches, batches) * slices;
  }
};

// What a distance grows by with each row, column and batch.
struct Steps {
  int row = 0;
  int column = 0;
  int batch = 0;

  [[nodiscard]] constexpr int to(int rows, int columns, int batches) const {
    return rows * row + columns * column + batches * batch;
  }
};

// A tile of A, B or D in shared memory. It moves in runs of bytes that are contiguous in global memory: a line, or all
// lines of a batch, or even all batches. Each byte keeps its address modulo 16, so that any alignment moves in chunks.
// All distances are in bytes.
struct Runs {
  Matrices matrices;
  Index row_stride;
  Index column_stride;
  Index line_stride;
  Steps shared;
  Steps run_bytes; // beyond those of one element
  Steps runs;      // beyond one
  Divisor runs_in_batch;
  int line_step;
  int offset = 0;
  int bytes;
  int element_bytes;
  int lanes_log2; // that share a run
  bool conjugate;

  // What lies a multiple of 32 bytes apart would share few banks, so it is parted by an odd number of chunks. Few
  // threads share a small matrix, though, and its lines would be slow to move one by one.
  static constexpr bool spreads_over_banks(Index stride) { return stride == 0 || stride % 32 != 0; }
  static constexpr bool may_join_lines(Index stride, Index all_bytes) {
    return spreads_over_banks(stride) || all_bytes <= 1024;
  }
  static constexpr unsigned least_lanes(Index run) { return run >= 256 ? 8 : run >= 128 ? 4 : run > 16 ? 2 : 1; }

  // Of tiles of `rows`, `columns` and `batches`. Only what is read may be joined across gaps, which move with it.
  Runs(const AnyView& view, bool is_read, int rows, int columns, int batches)
      : matrices(view), line_stride(pitch_bytes(view)), element_bytes(detail::bytes(view.type)),
        conjugate(view.conjugate) {
    const bool by_rows = view.order == Order::row_major;
    const auto in_order = [&](int line, int along, int batch) {
      return Steps{by_rows ? line : along, by_rows ? along : line, batch};
    };
    row_stride = by_rows ? line_stride : element_bytes;
    column_stride = by_rows ? element_bytes : line_stride;
    const Index batch_stride = view.batches > 1 ? view.batch_stride * element_bytes : 0;
    const bool listed = view.is_pointer_array();
    const int whole_line = (by_rows ? columns : rows) * element_bytes;
    const auto line = static_cast<int>(min(whole_line, view.line_length() * element_bytes));
    const auto lines = static_cast<int>(min(by_rows ? rows : columns, view.lines()));
    const auto starts = (listed ? element_bytes : reinterpret_cast<std::uintptr_t>(view.data()) | batch_stride) |
                        line_stride | (line < view.line_length() * element_bytes ? line : 0);
    int run = line;
    const auto room = [&] { return round_up(run + 16 - power_of_two_factor(starts, 16), 16); };
    const auto adjoins = [&](Index stride) { return is_read ? stride <= run + run / 4 : stride == run; };
    const bool joins_lines = lines == 1 || (adjoins(line_stride) && may_join_lines(line_stride, lines * line));
    const auto skew = static_cast<int>(line_stride % 16);
    line_step = lines == 1 ? 0 : joins_lines ? static_cast<int>(line_stride) : skew == 0 ? room() | 16 : room() + skew;
    if (joins_lines) run += (lines - 1) * line_step;
    const int of_batch = joins_lines ? room() : round_up(lines * line_step + 16, 16);
    const bool joins_batches = batches == 1 || (is_read && batch_stride == 0) ||
                               (!listed && joins_lines && adjoins(batch_stride) && spreads_over_banks(batch_stride));
    const int batch_step = batches == 1 ? 0 : joins_batches ? static_cast<int>(batch_stride) : of_batch | 16;
    if (joins_batches) run += (batches - 1) * batch_step;

    shared = in_order(line_step, element_bytes, batch_step);
    run_bytes = in_order(joins_lines ? line_step : 0, element_bytes, joins_batches ? batch_step : 0);
    runs_in_batch = Divisor(joins_lines ? 1 : lines);
    runs = in_order(joins_lines ? 0 : 1, 0, joins_batches ? 0 : runs_in_batch.value);
    const auto all_runs = static_cast<unsigned>(runs_in_batch.value * (joins_batches ? 1 : batches));
    lanes_log2 = std::bit_width(max(least_lanes(run), direct_threads / all_runs)) - 1;
    // Threads also read the part of a patch that lies past the edge, into results that are never stored.
    const int overrun = ((by_rows ? rows : columns) - lines) * line_step + whole_line - line;
    bytes = round_up((batches - 1) * batch_step + of_batch + overrun + 16, 16);
  }
};

struct DirectArguments {
  Runs a;
  Runs b; // transposed, so that its columns are K too
  Runs d;
  int m;
  int n;
  int k;
  int batches;
  int step_k; // that shared memory holds at a time
  int slice_k;
  int jobs;
  int variant;
  Divisor inner_k_lanes; // a thread's index counts these first, then the others in this order
  Divisor n_lanes;
  Divisor m_lanes;
  Divisor outer_k_lanes;
  int tile_batches;
  Divisor column_tiles; // the same for a job's
  Divisor row_tiles;
  Divisor slices;
  Type d_type;
  bool leaves_sums; // D is the workspace, with a set of batches for each slice
  Formula formula;
};

// The kernel that adds up those sums, and applies the formula.
struct DirectSumArguments {
  const void* sums;
  int slices;
  int slice_elements;
  int sums_in_row; // twice D's when gated
  int results;
  int lanes_log2; // that share the slices of a result
  Divisor columns;
  Divisor rows;
  Term d;
  Formula formula;
};

// A shallow kernel's threads follow the columns, then the patches down, and then the batches.
struct ShallowArguments {
  struct Operand {
    Matrices matrices;
    Index outer_stride; // in bytes
    Index k_stride;
    bool conjugate;
  };
  int threads;
  int m;
  int k;
  int variant;
  Divisor columns;
  Divisor patches_down;
  Operand a;
  Operand b;
  Term d;
  Formula formula;
};

constexpr Index shallow_threads(const Shape& shape, Patch patch) {
  return ceil_div(shape.m, patch.m) * shape.n * shape.batches;
}

// The types of A and B that a kernel has a loop for.
struct DirectVariants {
  Type list[8][2] = {};
  int count = 0;

  constexpr explicit DirectVariants(Type sum) {
    for (int index = 0; index < static_cast<int>(Type::automatic); ++index) {
      const auto type = static_cast<Type>(index);
      if (format(type).accumulator != sum || bits(type) < 8) continue;
      add(type, type);
      if (format(type).partner != type) add(type, format(type).partner);
    }
  }

  [[nodiscard]] constexpr int find(Type a, Type b) const {
    for (int index = 0; index < count; ++index)
      if (list[index][0] == a && list[index][1] == b) return index;
    return -1;
  }

private:
  constexpr void add(Type a, Type b) {
    list[count][0] = a;
    list[count++][1] = b;
  }
};

// Host addresses of the __global__ functions, which take those Arguments.
const void* direct_kernel_address(Type sum, Patch patch);
const void* direct_sum_kernel_address(Type sum);

} // namespace gemm::detail
