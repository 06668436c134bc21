// A warp's way to D: it lays a piece out in a shared buffer of its own, from where TMA or the warp stores whole lines.
#pragma once

#include "ptx/copy.cuh"

namespace gemm::detail {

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
      if (ptx::elect()) ptx::wait_for_tma_reads<buffers - 1>();
    }
    __syncwarp();
    return shared_memory() + offset_;
  }

  // Stores the acquired buffer at `at`, which is inside D. Only its first `columns` belong to this tile.
  GEMM_DEVICE void send(const Params& params, PieceLayout piece, Position at, int columns) const {
    const Output& d = params.d;
    const int rows_inside = min(16, d.rows - at.row);
    const int columns_inside = min(min(columns, piece.columns), d.columns - at.column);
    const int bytes_inside = (piece.row_major ? columns_inside : rows_inside) * piece.element_bytes;
    // TMA clips a box at D's edge, but only in whole chunks of 16 bytes.
    const bool by_tma = has_tma && d.by_tma && columns >= piece.columns && bytes_inside % 16 == 0;
    if constexpr (has_tma)
      if (by_tma) ptx::fence_async_proxy();
    __syncwarp();
    if constexpr (has_tma) {
      if (ptx::elect()) {
        const ptx::Box box =
            piece.row_major ? ptx::Box{at.column, at.row, at.batch} : ptx::Box{at.row, at.column, at.batch};
        if (by_tma) ptx::tma_store(params.d_map, box, shared_memory() + offset_);
        ptx::commit_tma_stores(); // an empty group too: acquire() counts them
      }
    }
    if (by_tma) return;
    char* to = d.address(at, piece.row_major, piece.element_bytes);
    const auto copy = [&]<class Unit>(Unit) {
      const int shift = __ffs(piece.line_bytes()) - 1;
      const int end = (piece.row_major ? rows_inside : columns_inside) << shift;
#pragma unroll(sizeof(Unit) == 2 ? 4 : 1)
      for (int offset = LaneLayout().lane() * int{sizeof(Unit)}; offset < end; offset += 32 * sizeof(Unit)) {
        const Unit unit =
            *reinterpret_cast<const Unit*>(shared_memory() + offset_ + swizzle(offset, piece.line_bytes()));
        const int byte = offset & (piece.line_bytes() - 1);
        if (byte < bytes_inside) *reinterpret_cast<Unit*>(to + (offset >> shift) * d.pitch_bytes + byte) = unit;
      }
    };
    if ((reinterpret_cast<std::uintptr_t>(to) | d.pitch_bytes | bytes_inside) % 16 == 0) copy(uint4{});
    else if (piece.element_bytes >= 4) copy(std::uint32_t{});
    else if (piece.element_bytes == 2) copy(std::uint16_t{});
    else copy(std::uint8_t{});
  }

  // Shared memory must outlive the stores that read it.
  GEMM_DEVICE void finish() const {
    if constexpr (has_tma)
      if (ptx::elect()) ptx::wait_for_tma_reads<0>();
  }

private:
  int offset_;
};

} // namespace gemm::detail
