// Threads copy an operand's tile into shared memory, in chunks as wide as its alignment. The edges become zeros.
#pragma once

#include "ptx/copy.cuh"

namespace gemm::detail {

// A tile in global memory, and how much of the operand is left from there on. Either count may be negative.
struct TileSource {
  const char* data;
  Index pitch_bytes;
  int lines_left;
  int elements_left; // along a line
};

// `outer` is the tile's first row of A, or column of B.
template <bool k_major, int element_bits>
GEMM_DEVICE TileSource tile_source(const Input& input, int k_extent, int outer, int k, int batch) {
  const int line = k_major ? outer : k;
  const int along = k_major ? k : outer;
  return {input.data + batch * input.batch_stride_bytes + line * input.pitch_bytes + Index{along} * element_bits / 8,
          input.pitch_bytes, (k_major ? input.extent : k_extent) - line, (k_major ? k_extent : input.extent) - along};
}

// With cp.async, start() does it all. Without, chunks wait in registers until finish().
template <class P, Side side, bool k_major, int threads> class TileCopy {
  static constexpr TileLayout shape = tile_layout(P::plan, side, k_major);
  static constexpr bool asynchronous = P::plan.loader == Loader::cp_async;
  static constexpr int chunk_bytes = alignment_bytes(side == Side::a ? P::plan.a : P::plan.b);
  static constexpr int chunks_in_row = shape.row_bytes / chunk_bytes;
  static constexpr int lines_in_pass = threads / chunks_in_row;
  static constexpr int passes = ceil_div(shape.lines, lines_in_pass);
  static constexpr int atoms = shape.atoms();
  using Chunk = Vector<std::uint32_t, chunk_bytes / 4>;

public:
  GEMM_DEVICE void start(char* shared, const Params& params, int outer, int k, int batch) {
    constexpr TileLayout layout = shape;
    const TileSource source =
        tile_source<k_major, layout.element_bits>(side == Side::a ? params.a : params.b, params.k, outer, k, batch);
    whole_ = source.lines_left >= layout.lines && source.elements_left >= layout.line_bytes * 8 / layout.element_bits;
    if (!whole_) return copy_edge(shared, source);
    const char* from = source.data + first_line() * source.pitch_bytes + first_byte();
    for_each_chunk(shared, [&](char* to, int pass, int atom) {
      if (pass > 0 && atom == 0) from += lines_in_pass * source.pitch_bytes;
      if constexpr (asynchronous) ptx::cp_async<chunk_bytes>(to, from + atom * layout.row_bytes);
      else held_[pass][atom] = *reinterpret_cast<const Chunk*>(from + atom * layout.row_bytes);
    });
  }

  GEMM_DEVICE void finish(char* shared) const {
    if (asynchronous || !whole_) return;
    for_each_chunk(shared, [&](char* to, int pass, int atom) { *reinterpret_cast<Chunk*>(to) = held_[pass][atom]; });
  }

private:
  Chunk held_[passes][atoms];
  bool whole_ = false;
  unsigned thread_ = opaque(threadIdx.x) % threads;

  [[nodiscard]] GEMM_DEVICE int first_line() const { return static_cast<int>(thread_ / chunks_in_row); }
  [[nodiscard]] GEMM_DEVICE int first_byte() const { return static_cast<int>(thread_ % chunks_in_row * chunk_bytes); }

  template <class Body> GEMM_DEVICE void for_each_chunk(char* shared, Body&& body) const {
    constexpr TileLayout layout = shape;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int line = pass * lines_in_pass;
      if (line + lines_in_pass > layout.lines && first_line() + line >= layout.lines) break;
      // The swizzle repeats every 8 lines, so most of the offset is an immediate.
      char* to = shared + layout.offset(first_line() + line % 8, first_byte()) + line / 8 * 8 * layout.row_bytes;
#pragma unroll
      for (int atom = 0; atom < atoms; ++atom) body(to + atom * layout.atom_bytes(), pass, atom);
    }
  }

  // Reads no byte outside the operand, and drops the bits that follow it in its last byte.
  GEMM_DEVICE void copy_edge(char* shared, const TileSource& source) const {
    constexpr TileLayout layout = shape;
    const int line_bits = max(min(source.elements_left, 2048), 0) * layout.element_bits;
#pragma unroll 1
    for (int line = first_line(); line < layout.lines; line += lines_in_pass) {
#pragma unroll 1
      for (int byte = first_byte(); byte < layout.line_bytes; byte += layout.row_bytes) {
        const int present_bits = line < source.lines_left ? max(min(line_bits - byte * 8, chunk_bytes * 8), 0) : 0;
        const char* from = source.data + (present_bits > 0 ? line * source.pitch_bytes + byte : 0);
        char* to = shared + layout.offset(line, byte);
        if constexpr (asynchronous) {
          if (layout.element_bits >= 8 || present_bits % 8 == 0) {
            ptx::cp_async<chunk_bytes>(to, from, present_bits / 8);
            continue;
          }
        }
        *reinterpret_cast<Chunk*>(to) =
            present_bits == chunk_bytes * 8 ? *reinterpret_cast<const Chunk*>(from) : Chunk{};
#pragma unroll 1
        for (int bit = 0; bit < present_bits % (chunk_bytes * 8); bit += 8)
          to[bit / 8] = static_cast<char>(from[bit / 8] & ((1 << min(present_bits - bit, 8)) - 1));
      }
    }
  }
};

} // namespace gemm::detail
