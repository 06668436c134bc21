// Threads copy an operand's tile into shared memory, in chunks as wide as its alignment. The edges become zeros.
#pragma once

#include "../ptx/copy.cuh"
#include "../support/policy.cuh"

namespace gemm::detail {

// One thread's place in an operand's tile in global memory, which moves along K.
template <class P, Side side, bool k_major> class TileCursor {
  static constexpr int element_bits = bits(P::plan.a.type);
  static constexpr int tile_k = P::plan.tile.k;
  static constexpr int tile_outer = side == Side::a ? P::plan.tile.m : P::plan.tile.n;

public:
  const Input& input;
  const char* data;

  // The thread starts at `byte` of the tile's line `line`.
  GEMM_DEVICE TileCursor(const ThreadLoads& arguments, const Job& job, int line, int byte)
      : input(arguments.input(side)), rows_(arguments.rows) {
    const Position tile = job.origin;
    const Range k = P::plan.groups == Groups::along_k ? job.group : Range{job.k_begin * tile_k, arguments.k};
    outer_ = side == Side::a ? tile.row : tile.column;
    k_left_ = opaque(k.size());
    outer_left_ = (side == Side::a && P::plan.groups == Groups::along_m ? job.group.end : input.extent) - outer_;
    data = input.matrices[tile.batch] + (gathers() ? 0 : (k_major ? outer_ : k.begin) + line) * input.pitch_bytes +
           Index{k_major ? k.begin : outer_} * element_bits / 8 + byte;
  }

  // Then `data` is in A's first row.
  [[nodiscard]] GEMM_DEVICE bool gathers() const {
    return side == Side::a && P::plan.gather && rows_.indices != nullptr;
  }

  // The thread's place in the tile's line `line`, which is `ahead` lines after its first. Null if that line is zeros.
  [[nodiscard]] GEMM_DEVICE const char* in_line(int line, int ahead) const {
    if (line >= lines_left()) return nullptr;
    const int step = gathers() ? rows_[outer_ + line] : ahead;
    return step < 0 ? nullptr : data + step * input.pitch_bytes;
  }

  // From the tile's start to the operand's end.
  [[nodiscard]] GEMM_DEVICE int lines_left() const { return k_major ? outer_left_ : k_left_; }
  [[nodiscard]] GEMM_DEVICE int elements_left() const { return k_major ? k_left_ : outer_left_; }
  [[nodiscard]] GEMM_DEVICE bool whole() const { return outer_left_ >= tile_outer && k_left_ >= tile_k && !gathers(); }

  [[nodiscard]] GEMM_DEVICE int whole_tiles() const { return whole() ? k_left_ / tile_k : 0; }

  GEMM_DEVICE void advance() {
    data += k_major ? tile_k * element_bits / 8 : tile_k * input.pitch_bytes;
    k_left_ -= tile_k;
  }

private:
  const GatheredRows& rows_;
  int outer_;
  int k_left_;
  int outer_left_;
};

// With cp.async, start() does it all. Without, chunks wait in registers until finish(), unless the kernel is lean.
template <class P, Side side, bool k_major, int threads> class TileCopy {
  static constexpr TileLayout shape = tile_layout(P::plan, side, k_major);
  static constexpr bool asynchronous = P::plan.loader == Loader::cp_async;
  static constexpr int chunk_bytes = alignment_bytes(side == Side::a ? P::plan.a : P::plan.b);
  static constexpr int row_bytes = shape.row_bytes;
  static constexpr int chunks_in_row = row_bytes / chunk_bytes;
  static constexpr int lines_in_pass = threads / chunks_in_row;
  static constexpr int passes = ceil_div(shape.lines, lines_in_pass);
  static constexpr int atoms = shape.atoms();
  // Then the compiler must not keep each chunk's offset in a register of its own.
  static constexpr bool has_many_chunks = is_lean || passes * atoms > 32;
  // A thread's lines are all aligned alike, and so are those of a warp.
  static constexpr bool widens =
      P::plan.math == Math::wgmma && chunk_bytes < 16 && lines_in_pass * chunk_bytes % 16 == 0;
  // Wide elements and narrow chunks make for many, which the loop for edges would take longer to load than to multiply.
  static constexpr bool clips =
      asynchronous && !P::plan.gather && (is_wide(P::plan) || (shape.element_bits == 16 && chunk_bytes < 16));
  using Unit = Vector<std::uint32_t, chunk_bytes / 4>;

public:
  GEMM_DEVICE TileCopy(const ThreadLoads& arguments, const Job& job)
      : source_(arguments, job, first_line(), first_byte()) {}

  // Each call takes the next tile along K.
  GEMM_DEVICE void start(char* shared) {
    whole_ = source_.whole() && is_aligned();
    if (whole_) {
      // Narrow chunks pass through L1, whose bandwidth wgmma needs. A line that happens to be aligned takes wide ones.
      if (!widens || (reinterpret_cast<std::uintptr_t>(source_.data) - first_byte()) % 16 != 0)
        copy_whole<chunk_bytes>(shared);
      else if (first_byte() % 16 == 0) copy_whole<widens ? 16 : chunk_bytes>(shared);
    } else if (clips && is_aligned()) {
      copy_clipped(shared);
    } else {
      copy_edge(shared);
    }
    source_.advance();
  }

  // How many of the next tiles start_whole() may take, which has no branch.
  [[nodiscard]] GEMM_DEVICE int whole_tiles() const { return is_aligned() ? source_.whole_tiles() : 0; }

  GEMM_DEVICE void start_whole(char* shared) {
    copy_whole<chunk_bytes>(shared);
    source_.advance();
  }

  GEMM_DEVICE void finish(char* shared) const {
    if (asynchronous || is_lean || !whole_) return;
    for_each_chunk(shared, [&](char* to, int pass, int atom) { *reinterpret_cast<Unit*>(to) = held_[pass][atom]; });
  }

private:
  Unit held_[passes][atoms] = {};
  bool whole_ = false;
  unsigned thread_ = thread_from_here_on() % threads;
  TileCursor<P, side, k_major> source_;

  [[nodiscard]] GEMM_DEVICE int first_line() const {
    return static_cast<int>(widens ? thread_ % 32 / chunks_in_row * (threads / 32) + thread_ / 32
                                   : thread_ / chunks_in_row);
  }
  [[nodiscard]] GEMM_DEVICE int first_byte() const { return static_cast<int>(thread_ % chunks_in_row * chunk_bytes); }

  // Only the GPU knows where the matrices of a pointer array start, or groups that lie inside lines.
  [[nodiscard]] GEMM_DEVICE bool is_aligned() const {
    return reinterpret_cast<std::uintptr_t>(source_.data) % chunk_bytes == 0;
  }

  template <class Body> GEMM_DEVICE void for_each_chunk(char* shared, Body&& body) const {
    constexpr TileLayout layout = shape;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int line = pass * lines_in_pass;
      if (line + lines_in_pass > layout.lines && first_line() + line >= layout.lines) break;
      // The swizzle repeats every 8 lines, so most of the offset is an immediate.
      const int swizzled = layout.offset(first_line() + line % 8, first_byte());
      char* to = shared + (has_many_chunks ? opaque(swizzled) : swizzled) + line / 8 * 8 * layout.row_bytes;
#pragma unroll
      for (int atom = 0; atom < atoms; ++atom) body(to + atom * layout.atom_bytes(), pass, atom);
    }
  }

  template <int bytes> GEMM_DEVICE void copy_whole(char* shared) {
    const char* from = opaque(source_.data);
    for_each_chunk(shared, [&](char* to, int pass, int atom) {
      if (pass > 0 && atom == 0) from = opaque(from + lines_in_pass * source_.input.pitch_bytes);
      if constexpr (asynchronous) ptx::cp_async<bytes>(to, from + atom * row_bytes);
      else if constexpr (is_lean) *reinterpret_cast<Unit*>(to) = load_global<Unit>(from + atom * row_bytes);
      else held_[pass][atom] = load_global<Unit>(from + atom * row_bytes);
    });
  }

  GEMM_DEVICE void copy_clipped(char* shared) const {
    const char* from = opaque(source_.data);
    const int lines_left = source_.lines_left() - first_line();
    const int bytes_left = min(source_.elements_left(), 2048) * (shape.element_bits / 8) - first_byte();
    for_each_chunk(shared, [&](char* to, int pass, int atom) {
      if (pass > 0 && atom == 0) from = opaque(from + lines_in_pass * source_.input.pitch_bytes);
      const int present =
          pass * lines_in_pass < lines_left ? max(min(bytes_left - atom * row_bytes, chunk_bytes), 0) : 0;
      if constexpr (clips) ptx::cp_async<chunk_bytes>(to, from + atom * row_bytes, present);
    });
  }

  // Reads no byte outside the operand, and drops the bits that follow it in its last byte.
  GEMM_DEVICE void copy_edge(char* shared) const {
    constexpr TileLayout layout = shape;
    const int line_bits = max(min(source_.elements_left(), 2048), 0) * layout.element_bits;
    const bool aligned = is_aligned();
#pragma unroll 1
    for (int line = first_line(); line < layout.lines; line += lines_in_pass) {
      const char* from = source_.in_line(line, line - first_line());
      const int bits = from == nullptr ? 0 : line_bits;
#pragma unroll 1
      for (int byte = first_byte(); byte < layout.line_bytes; byte += layout.row_bytes, from += layout.row_bytes) {
        const int bits_left = bits - byte * 8;
        const int present_bits = min(bits_left, chunk_bytes * 8);
        char* to = shared + layout.offset(line, byte);
        if constexpr (asynchronous) {
          if (aligned && (layout.element_bits >= 8 || present_bits % 8 == 0)) {
            ptx::cp_async<chunk_bytes>(to, bits_left > 0 ? from : source_.input.somewhere(), max(present_bits, 0) / 8);
            continue;
          }
        }
        const bool at_once = aligned && bits_left >= chunk_bytes * 8;
        *reinterpret_cast<Unit*>(to) = at_once ? *reinterpret_cast<const Unit*>(from) : Unit{};
#pragma unroll 1
        for (int bit = 0; bit < (at_once ? 0 : present_bits); bit += 8)
          to[bit / 8] = static_cast<char>(from[bit / 8] & ((1 << min(present_bits - bit, 8)) - 1));
      }
    }
    if (P::plan.math == Math::wgmma && !aligned) __threadfence_block(); // a stage's barrier only waits for cp.async
  }
};

} // namespace gemm::detail
