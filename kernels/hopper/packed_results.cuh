// The short way to D, for 16-bit results that are only scaled. Packed in pairs they take half of the registers, so
// they can wait there and leave piece by piece during the next tile's mainloop, with the tensor cores busy.
#pragma once

#include "../staging.cuh"
#include "mainloop.cuh"

namespace gemm::detail {

template <class P> class PackedResults {
  static constexpr int columns = HopperSums<P>::columns;
  static constexpr int pieces_in_block = ceil_div(columns, packed_piece_columns);
  static constexpr int pieces = HopperSums<P>::blocks * pieces_in_block;
  static constexpr int pairs_in_piece = min(packed_piece_columns, round_up(columns, 16)) / 4;
  using Piece = Vector<std::uint32_t, pairs_in_piece>;

public:
  static constexpr bool exists =
      std::same_as<typename P::Functor, Identity> && (P::flexible || bits(P::plan.d.type) == 16);
  static constexpr bool waits = exists && results_can_wait(P::plan);

  GEMM_DEVICE PackedResults(const Params& params, Staging<P>& staging) : params_(params), staging_(staging) {}

  GEMM_DEVICE void write(const HopperSums<P>& sums, Position at, float factor) {
    at_ = at;
    next_ = 0;
    if constexpr (waits) {
      pack<0, pieces>(waiting_, sums, factor);
    } else {
      store_pieces(true, [&](auto index, Piece& piece) { pack<index, 1>(&piece, sums, factor); });
    }
  }

  // Stores one waiting piece, or all of them.
  GEMM_DEVICE void drain(bool all) {
    if constexpr (waits) store_pieces(all, [&](auto index, Piece& piece) { piece = waiting_[index]; });
  }

  // Tells the compiler that no piece is waiting, so that the registers are free.
  GEMM_DEVICE void forget() {
    next_ = pieces;
#pragma unroll
    for (Piece& piece : waiting_) piece = {};
  }

private:
  const Params& params_;
  Staging<P>& staging_;
  Piece waiting_[pieces];
  Position at_;
  int next_ = pieces;

  template <int first, int count> GEMM_DEVICE void pack(Piece* to, const HopperSums<P>& sums, float factor) const {
    const auto pack_as = [&]<class T>(T, auto scale) {
#pragma unroll
      for (int i = 0; i < count * pairs_in_piece; ++i) {
        const int piece = first + i / pairs_in_piece;
        const int pair = piece % pieces_in_block * pairs_in_piece + i % pairs_in_piece;
        const auto* values = &sums.values[piece / pieces_in_block][min(2 * pair, columns / 2 - 2)];
        to[i / pairs_in_piece].values[i % pairs_in_piece] =
            4 * pair < columns
                ? ptx::pack<T>(scale(convert<float>(opaque(values[0]))), scale(convert<float>(opaque(values[1]))))
                : 0;
      }
    };
    const auto pack_scaled = [&](auto type) {
      if (waits && factor == 1) pack_as(type, [](float sum) { return sum; });
      else pack_as(type, [&](float sum) { return factor * sum; });
    };
    if ((P::flexible ? params_.d.type : P::plan.d.type) == Type::f16) pack_scaled(f16{});
    else pack_scaled(bf16{});
    if (factor != 0) return;
#pragma unroll
    for (int i = 0; i < count; ++i) to[i] = {}; // as BuiltInEpilogue::scaled has it
  }

  template <class Fetch> GEMM_DEVICE void store_pieces(bool all, Fetch&& fetch) {
#pragma unroll 1
    for (bool more = true; more && next_ < pieces; more = all, ++next_) {
      const int start = next_ % pieces_in_block * packed_piece_columns;
      const Position at{at_.row + next_ / pieces_in_block * 64, at_.column + start, at_.batch};
      if (at.row >= params_.d.rows || at.column >= params_.d.columns) continue;
      Piece piece;
      dispatch<pieces>(next_, [&](auto index) { fetch(index, piece); });
      const bool row_major = P::row_major(params_.d);
      if (row_major) stage<true>(piece);
      else stage<false>(piece);
      staging_.send(params_, {packed_piece_columns, 2, row_major}, at, columns - start);
    }
  }

  // One stmatrix moves 16 x 16. Matrix j of its four lies 8 * (j % 2) rows down, and 8 * (j / 2) columns along.
  template <bool row_major> GEMM_DEVICE void stage(const Piece& piece) {
    constexpr PieceLayout layout{packed_piece_columns, 2, row_major};
    const std::uint32_t buffer = ptx::shared_address(staging_.acquire());
    const int lane = LaneLayout().lane();
    const int first =
        row_major ? layout.offset(lane % 16, lane / 16 * 8) : layout.offset(lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8);
#pragma unroll
    for (int i = 0; i < pairs_in_piece; i += 4)
      ptx::store_matrices<!row_major>(buffer + (first ^ layout.offset(0, 4 * i)), &piece.values[i]);
  }
};

} // namespace gemm::detail
