// Finished results of 16 or 32 bits on their way to D. Where there are registers to spare, pieces wait in them and
// leave one by one during the next tile's mainloop, with the tensor cores busy: all 16-bit results, or half of the
// others.
#pragma once

#include "../staging.cuh"
#include "in_place.cuh"

namespace gemm::detail {

template <class P> class ResultQueue {
  static constexpr int columns = Results<P>::columns;
  template <int element_bytes> static constexpr int width = queued_piece_columns(P::plan, element_bytes);
  static constexpr int width_of(int element_bytes) { return element_bytes == 2 ? width<2> : width<4>; }
  using Piece = Vector<std::uint32_t, width<4> / 2>; // a lane's part
  static constexpr int pieces_in_block(int element_bytes) { return ceil_div(columns, width_of(element_bytes)); }
  static constexpr int pieces(int element_bytes) { return Results<P>::blocks * pieces_in_block(element_bytes); }
  // A block's last piece overlaps the one before rather than end short, which TMA could not store.
  static constexpr int first_column(int index, int element_bytes) {
    return min(index % pieces_in_block(element_bytes) * width_of(element_bytes),
               max(columns - width_of(element_bytes), 0));
  }
  static constexpr bool waits = can_finish_in_place<P> && results_can_wait(P::plan);
  static constexpr int room = waits ? pieces(2) - (P::flexible && transposes_a_in_registers(P::plan) ? 1 : 0) : 0;

public:
  GEMM_DEVICE ResultQueue(const Params& params, Staging<P>& staging) : params_(params), staging_(staging) {}

  GEMM_DEVICE void push(const Results<P>& results, Position at, bool is_last) {
    at_ = at;
    if constexpr (P::plan.store == Store::tma) {
      if (params_.d.regular && (is_last || !waits)) {
        if (at.row < params_.d.rows)
          with_type([&]<class T>(T) {
            if (P::row_major(params_.d)) store_all<T, true>(results);
            else store_all<T, false>(results);
          });
        return forget();
      }
    }
    with_type([&]<class T>(T) {
      constexpr int at_once = pieces(sizeof(T)) - room;
      if constexpr (at_once > 0) {
#pragma unroll 1
        for (int index = 0; index < at_once; ++index)
          store<sizeof(T)>(index, [&](Piece& piece) {
            dispatch<at_once>(index, [&](auto known) { piece = cut<T>(results, known); });
          });
      }
#pragma unroll
      for (int slot = 0; slot < room; ++slot) waiting_[slot] = cut<T>(results, at_once + slot);
    });
    next_ = 0;
  }

  // Stores one waiting piece, or all of them.
  GEMM_DEVICE void drain(bool all) {
    if constexpr (waits) {
#pragma unroll 1
      for (bool more = true; more && next_ < room; more = all, ++next_) {
        const auto fetch = [&](Piece& piece) { dispatch<room>(next_, [&](auto slot) { piece = waiting_[slot]; }); };
        if (P::flexible ? params_.d.element_bytes == 2 : bytes(P::plan.d.type) == 2)
          store<2>(pieces(2) - room + next_, fetch);
        else store<4>(pieces(4) - room + next_, fetch);
      }
    }
  }

  // Tells the compiler that no piece is waiting, so that the registers are free.
  GEMM_DEVICE void forget() {
    next_ = room;
#pragma unroll
    for (Piece& piece : waiting_) piece = {};
  }

private:
  const Params& params_;
  Staging<P>& staging_;
  Piece waiting_[max(room, 1)];
  Position at_;
  int next_ = room;

  template <class Body> GEMM_DEVICE void with_type(Body&& body) const {
    const Type type = P::flexible ? params_.d.type : P::plan.d.type;
    if (type == Type::bf16) body(bf16{});
    else if (type == Type::f16) body(f16{});
    else body(float{});
  }

  // What lies beyond the tile's last column is never stored.
  template <class T> static GEMM_DEVICE Piece cut(const Results<P>& results, int index) {
    constexpr int in_word = 4 / sizeof(T);
    Piece piece = {};
#pragma unroll
    for (int i = 0; i < width<sizeof(T)> / 2 / in_word; ++i) {
      const int first = first_column(index, sizeof(T)) / 2 + i * in_word;
      if (first >= columns / 2) break;
      const float* values = &results.values[index / pieces_in_block(sizeof(T))][first];
      if constexpr (in_word == 2) piece.values[i] = ptx::pack<T>(opaque(values[0]), opaque(values[1]));
      else piece.values[i] = reinterpret<std::uint32_t>(values[0]);
    }
    return piece;
  }

  [[nodiscard]] GEMM_DEVICE Position position(int index, int element_bytes) const {
    return {at_.row + index / pieces_in_block(element_bytes) * 64, at_.column + first_column(index, element_bytes),
            at_.batch};
  }

  // Without a branch, because the next kernel waits for a block's last stores.
  template <class T, bool row_major> GEMM_DEVICE void store_all(const Results<P>& results) {
#pragma unroll
    for (int index = 0; index < pieces(sizeof(T)); ++index) {
      stage<sizeof(T)>(cut<T>(results, index), row_major);
      staging_.send_by_tma(params_, row_major, position(index, sizeof(T)));
    }
  }

  template <int element_bytes, class Fetch> GEMM_DEVICE void store(int index, Fetch&& fetch) {
    const Position at = position(index, element_bytes);
    const int columns_left = params_.tile_columns - first_column(index, element_bytes);
    if (at.row >= params_.d.rows || at.column >= params_.d.columns || columns_left <= 0) return;
    Piece piece;
    fetch(piece);
    const bool row_major = P::row_major(params_.d);
    stage<element_bytes>(piece, row_major);
    staging_.send(params_, {width<element_bytes>, element_bytes, row_major}, at, columns_left);
  }

  template <int element_bytes> GEMM_DEVICE void stage(const Piece& piece, bool row_major) {
    char* buffer = staging_.acquire();
    if constexpr (element_bytes == 4) stage_values<std::uint32_t>(buffer, width<4>, row_major, 0, piece.values);
    else if (row_major) stage_pairs<true>(buffer, piece);
    else stage_pairs<false>(buffer, piece);
  }

  // One stmatrix moves 16 x 16. Matrix j of its four lies 8 * (j % 2) rows down, and 8 * (j / 2) columns along.
  template <bool row_major> static GEMM_DEVICE void stage_pairs(char* buffer, const Piece& piece) {
    constexpr PieceLayout layout{width<2>, 2, row_major};
    const int lane = LaneLayout().lane();
    const int first =
        row_major ? layout.offset(lane % 16, lane / 16 * 8) : layout.offset(lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8);
#pragma unroll
    for (int i = 0; i < width<2> / 4; i += 4)
      ptx::store_matrices<!row_major>(ptx::shared_address(buffer) + (first ^ layout.offset(0, 4 * i)),
                                      &piece.values[i]);
  }
};

} // namespace gemm::detail
