// A warp's way to D: it lays a piece out in a shared buffer of its own, from where TMA or the warp stores whole lines.
#pragma once

#include "ptx/copy.cuh"

namespace gemm::detail {

// Writes a lane's values into a staged piece, from column `first_column` on.
template <class T, class Value, int count>
GEMM_DEVICE void stage_values(char* buffer, int columns, bool row_major, int first_column,
                              const Value (&values)[count]) {
  const LaneLayout lane;
  const auto stage = [&](auto by_rows) {
    const PieceLayout layout{columns, sizeof(T), by_rows};
    const int first = layout.offset(lane.row(0), first_column + lane.column(0));
    constexpr int together = by_rows && sizeof(T) <= 8 ? 2 : 1;
#pragma unroll
    for (int i = 0; i < count; i += together) {
      Vector<T, together> converted;
      converted.values[0] = convert<T>(values[i]);
      converted.values[together - 1] = convert<T>(values[i + together - 1]);
      // The swizzle is linear in the bits of an offset.
      *reinterpret_cast<Vector<T, together>*>(
          buffer + (first ^ layout.offset(LaneLayout::row_offset(i), LaneLayout::column_offset(i)))) = converted;
    }
  };
  if (row_major) stage(std::true_type{});
  else stage(std::false_type{});
}

template <class P> class Staging {
  static constexpr bool has_tma = P::plan.store == Store::tma;
  static constexpr int warps = P::plan.math == Math::wgmma ? hopper_consumer_warps : P::plan.threads / 32;
  static constexpr int buffers = P::plan.shared.staging_bytes / (warps * staging_buffer_bytes);

public:
  GEMM_DEVICE explicit Staging(int warp_index)
      : offset_(P::plan.shared.staging_offset + warp_index * buffers * staging_buffer_bytes) {}

  // A buffer that no earlier store is still reading.
  GEMM_DEVICE char* acquire() {
    if constexpr (has_tma) {
      if constexpr (buffers == 2)
        offset_ = (offset_ - P::plan.shared.staging_offset ^ staging_buffer_bytes) + P::plan.shared.staging_offset;
      ptx::wait_for_tma_reads<buffers - 1>();
    }
    __syncwarp();
    return shared_memory() + offset_;
  }

  // Stores the acquired buffer at `at`. TMA clips it at D's edge, but only in whole chunks of 16 bytes.
  GEMM_DEVICE void send_by_tma(const Params& params, bool row_major, Position at) const {
    ptx::fence_async_proxy();
    __syncwarp();
    const ptx::Box box = row_major ? ptx::Box{at.column, at.row, at.batch} : ptx::Box{at.row, at.column, at.batch};
    if (ptx::elect()) ptx::tma_store(params.d_map, box, shared_memory() + offset_);
    ptx::commit_tma_stores();
  }

  // Stores the acquired buffer at `at`, which is inside D. Only its first `columns` belong to this tile.
  GEMM_DEVICE void send(const Params& params, PieceLayout piece, Position at, int columns) const {
    const Output& d = params.d;
    const int rows_inside = min(16, d.rows - at.row);
    const int columns_inside = min(min(columns, piece.columns), d.columns - at.column);
    const int bytes_inside = (piece.row_major ? columns_inside : rows_inside) * piece.element_bytes;
    if constexpr (has_tma) {
      if (d.by_tma && columns >= piece.columns && bytes_inside % 16 == 0)
        return send_by_tma(params, piece.row_major, at);
      ptx::commit_tma_stores(); // an empty group, since acquire() counts them
    }
    __syncwarp();
    char* to = d.address(at, piece.row_major, piece.element_bytes);
    const int lines = piece.row_major ? rows_inside : columns_inside;
    const auto copy = [&]<class Unit>(Unit) {
      copy_lines<Unit>(to, d.pitch_bytes, piece.line_bytes(), lines, bytes_inside);
    };
    if ((reinterpret_cast<std::uintptr_t>(to) | d.pitch_bytes | bytes_inside) % 16 == 0) copy(uint4{});
    else if (piece.element_bytes >= 4) copy(std::uint32_t{});
    else if (piece.element_bytes == 2) copy(std::uint16_t{});
    else copy(std::uint8_t{});
  }

  // Shared memory must outlive the stores that read it.
  GEMM_DEVICE void finish() const {
    if constexpr (has_tma) ptx::wait_for_tma_reads<0>();
  }

private:
  int offset_;

  // The first `bytes` of each line of the buffer.
  template <class Unit>
  GEMM_DEVICE void copy_lines(char* to, Index pitch_bytes, int line_bytes, int lines, int bytes) const {
    const int shift = __ffs(line_bytes) - 1;
#pragma unroll(sizeof(Unit) == 2 ? 4 : 1)
    for (int offset = LaneLayout().lane() * int{sizeof(Unit)}; offset < lines << shift; offset += 32 * sizeof(Unit)) {
      const Unit unit = *reinterpret_cast<const Unit*>(shared_memory() + offset_ + swizzle(offset, line_bytes));
      const int byte = offset & (line_bytes - 1);
      if (byte < bytes) *reinterpret_cast<Unit*>(to + (offset >> shift) * pitch_bytes + byte) = unit;
    }
  }
};

} // namespace gemm::detail
