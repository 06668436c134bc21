// A warp's way to D. Stores straight from the accumulators would each fill a fraction of a line, which is slow. So the
// warp lays a subtile out in a shared buffer of its own, from where TMA or the warp stores whole lines.
#pragma once

#include "subtile.cuh"

namespace gemm::detail {

// An epilogue's device code. Each has a constructor that may read device memory, `prepare(at, group)`, which runs
// before a tile's mainloop, `meanwhile(at, left)`, which a Hopper mainloop calls for each k-tile, `finish(at,
// accumulators)`, and `close()` for when the warp has no job left. `at` is the warp's first row and column. A warp that
// hands its accumulators on does not finish the tile that it prepared.
template <class P, class Arguments> class DeviceEpilogue;

template <class P> class Staging {
  static constexpr bool has_tma = P::plan.store == Store::tma;
  static constexpr bool is_ragged = P::plan.groups == Groups::along_m;
  static constexpr int warps = P::plan.math == Math::wgmma ? hopper_consumer_warps : P::plan.threads / 32;

public:
  static constexpr int buffers = P::plan.shared.staging_bytes / (warps * staging_buffer_bytes);

  GEMM_DEVICE void prepare(Position /*at*/, Range group) { group_end_ = group.end; }
  GEMM_DEVICE void meanwhile(Position /*at*/, int /*left*/) const {}

  // Shared memory must outlive the stores that read it.
  GEMM_DEVICE void close() const {
    if constexpr (has_tma) ptx::wait_for_tma_reads<0>();
  }

protected:
  const StagedOutput& d_;

  GEMM_DEVICE Staging(const StagedOutput& d, int warp_index)
      : d_(d), offset_(P::plan.shared.staging_offset + warp_index * buffers * staging_buffer_bytes) {
    if constexpr (has_tma) {
      if (d.by_tma && warp_index == 0 && ptx::elect()) ptx::prefetch_map(d.map);
    }
  }

  // The job writes none from here on.
  [[nodiscard]] GEMM_DEVICE int rows() const { return is_ragged ? group_end_ : d_.rows; }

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

  // Stores the acquired buffer at `at`, or `adds` it there. TMA clips it at D's edge, but only in whole chunks of 16
  // bytes, and not at a group's end.
  GEMM_DEVICE void send_by_tma(bool row_major, Position at, bool adds = false) const {
    ptx::fence_async_proxy();
    __syncwarp();
    const int batch = is_ragged ? 0 : at.batch; // there it counts the groups, which share one D
    const Box box = row_major ? Box{at.column, at.row, batch} : Box{at.row, at.column, batch};
    if (ptx::elect()) {
      if (adds) ptx::tma_add(d_.map, box, shared_memory() + offset_);
      else ptx::tma_store(d_.map, box, shared_memory() + offset_);
    }
    ptx::commit_tma_stores();
  }

  // Stores the first `columns` of the acquired buffer at `at`. If `aligned`, they are whole chunks of 16 bytes.
  template <bool aligned>
  GEMM_DEVICE void send(SubtileLayout subtile, Position at, int columns, bool adds = false) const {
    const int rows_inside = min(16, rows() - at.row);
    const int columns_inside = min(min(columns, subtile.columns), d_.columns - at.column);
    const int bytes_inside = (subtile.row_major ? columns_inside : rows_inside) * subtile.element_bytes;
    if constexpr (has_tma) {
      const bool is_whole = columns >= subtile.columns && (!is_ragged || rows_inside == 16);
      if (is_whole && (aligned || (d_.by_tma && bytes_inside % 16 == 0)))
        return send_by_tma(subtile.row_major, at, adds);
      ptx::commit_tma_stores(); // an empty group, since acquire() counts them
    }
    __syncwarp();
    const Lines lines{d_.address(at, subtile.row_major, subtile.element_bytes),
                      subtile.row_major ? rows_inside : columns_inside, bytes_inside, subtile.line_bytes()};
    if (aligned || (reinterpret_cast<std::uintptr_t>(lines.to) | d_.pitch_bytes | bytes_inside) % 16 == 0)
      return copy_chunks<true>(lines);
    copy_chunks<false>(lines);
    if (subtile.element_bytes >= 4) copy_ends<std::uint32_t>(lines);
    else if (subtile.element_bytes == 2) copy_ends<std::uint16_t>(lines);
    else copy_ends<std::uint8_t>(lines);
  }

  // Stores a warp's accumulators, unrolled and nearly free of branches. D's elements are of their type or of 16 bits,
  // and Output::suits_straight_stores must hold.
  template <int element_bytes, class S, int width>
  GEMM_DEVICE void store_straight(Position at, const S& accumulators, const PairStager<width>& pairs,
                                  bool adds = false) {
    if constexpr (element_bytes == 4) store_straight_as<typename S::Value>(at, accumulators, pairs, adds);
    else if (P::type(d_) == Type::bf16) store_straight_as<bf16>(at, accumulators, pairs, false);
    else store_straight_as<f16>(at, accumulators, pairs, false);
  }

  // Stores a warp's accumulators of type S in rolled loops, so that a kernel holds one copy of `stage` however large
  // its tile is. `stage(buffer, step, column, at)` writes step `step` of them, which lies at `at`, from the subtile's
  // `column` on.
  template <class S, int width, int step_width, class Stage>
  GEMM_DEVICE void store_in_steps(Position at, int element_bytes, Stage&& stage, bool adds = false) {
    const int columns_inside = min(d_.columns_of_warp, d_.columns - at.column);
#pragma unroll 1
    for (int block = 0; block < S::blocks && at.row < rows(); ++block, at.row += S::row_step) {
#pragma unroll 1
      for (int start = 0; start < columns_inside; start += width) {
        char* buffer = acquire();
        int column = start;
#pragma unroll 1
        do {
          stage(buffer, block * ceil_div(S::columns, step_width) + column / step_width,
                step_width == width ? 0 : column - start, Position{at.row, at.column + column, at.batch});
          column += step_width;
        } while (step_width < width && column < min(start + width, columns_inside));
        send<false>({width, element_bytes, P::row_major(d_)}, {at.row, at.column + start, at.batch},
                    d_.columns_of_warp - start, adds);
      }
    }
  }

private:
  int offset_;
  int group_end_ = 0;

  // The first `bytes` of `count` lines of the buffer, which lie `staged_bytes` apart, and where they go.
  struct Lines {
    char* to;
    int count;
    int bytes;
    int staged_bytes;
  };

  template <class Unit> [[nodiscard]] GEMM_DEVICE Unit staged(const Lines& lines, int offset) const {
    return *reinterpret_cast<const Unit*>(shared_memory() + offset_ + swizzle(offset, lines.staged_bytes));
  }

  // The bytes of a line before its first aligned chunk.
  static GEMM_DEVICE int head_of(const char* line) {
    return static_cast<int>(-reinterpret_cast<std::uintptr_t>(line) % 16);
  }

  // The aligned chunks of D that lie wholly inside the lines.
  template <bool aligned> GEMM_DEVICE void copy_chunks(const Lines& lines) const {
    const int shift = __ffs(lines.staged_bytes) - 1;
#pragma unroll 1
    for (int offset = LaneLayout().lane() * 16; offset < lines.count * lines.staged_bytes; offset += 32 * 16) {
      char* line = lines.to + (offset >> shift) * d_.pitch_bytes;
      const int head = aligned ? 0 : head_of(line);
      const int byte = head + (offset & (lines.staged_bytes - 1));
      if (byte + 16 > lines.bytes) continue;
      Chunk chunk = staged<Chunk>(lines, offset);
      if constexpr (!aligned) chunk = straddling(chunk, staged<Chunk>(lines, offset + (head > 0 ? 16 : 0)), head);
      *reinterpret_cast<Chunk*>(line + byte) = chunk;
    }
  }

  // What those leave of each line: 16 bytes if its length is whole chunks, and under 32 otherwise.
  template <class Unit> GEMM_DEVICE void copy_ends(const Lines& lines) const {
    const int shift = lines.bytes % 16 == 0 ? 4 : 5;
#pragma unroll 1
    for (int index = LaneLayout().lane() * int{sizeof(Unit)}; index < lines.count << shift;
         index += 32 * sizeof(Unit)) {
      char* line = lines.to + (index >> shift) * d_.pitch_bytes;
      const int head = head_of(line);
      const int left = index & ((1 << shift) - 1);
      const int byte = left < head ? left : left + (max(lines.bytes - head, 0) & ~15);
      if (byte < lines.bytes)
        *reinterpret_cast<Unit*>(line + byte) = staged<Unit>(lines, (index >> shift) * lines.staged_bytes + byte);
    }
  }

  template <class T, class S, int width>
  GEMM_DEVICE void store_straight_as(Position at, const S& accumulators, const PairStager<width>& pairs, bool adds) {
    constexpr int subtiles = ceil_div(S::columns, width); // of a block
    constexpr bool may_end_short = S::columns % width != 0 || packs_stages(P::build);
    const bool row_major = P::row_major(d_);
#pragma unroll
    for (int block = 0; block < S::blocks; ++block, at.row += S::row_step) {
      if (at.row >= rows()) return;
#pragma unroll
      for (int subtile = 0; subtile < subtiles; ++subtile) {
        std::conditional_t<sizeof(T) == 4, T, float> values[width / 2];
#pragma unroll
        for (int i = 0; i < width / 2; ++i)
          values[i] = accumulators.at(block, min(subtile * width / 2 + i, S::in_block - 1));
        char* buffer = acquire();
        if constexpr (sizeof(T) == 4) stage_values<T>(buffer, width, row_major, 0, values);
        else pairs.template stage<T>(buffer, 0, values);
        const Position to{at.row, at.column + subtile * width, at.batch};
        if (is_ragged || (may_end_short && subtile == subtiles - 1))
          send<true>({width, sizeof(T), row_major}, to, d_.columns_of_warp - subtile * width, adds);
        else send_by_tma(row_major, to, adds);
      }
    }
  }
};

} // namespace gemm::detail
