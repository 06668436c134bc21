// The short way to D, for 16-bit results that are only scaled. Packed in pairs they take half of the registers, so
// they can wait there and leave piece by piece during the next tile's mainloop, with the tensor cores busy.
#pragma once

#include "../staging.cuh"
#include "mainloop.cuh"

namespace gemm::detail {

template <class P> class PackedResults {
  static constexpr int blocks = HopperSums<P>::blocks;
  static constexpr int columns = HopperSums<P>::columns;
  static constexpr int pieces_in_block = ceil_div(columns, packed_piece_columns);
  static constexpr int pieces = blocks * pieces_in_block;

public:
  static constexpr bool exists =
      std::same_as<typename P::Functor, Identity> && (P::flexible || bits(P::plan.d.type) == 16);
  // Pingpong has no need to wait: the other warpgroup keeps the tensor cores busy.
  static constexpr bool can_wait =
      exists && !Ring<P>::pingpong && P::plan.accumulator_registers + blocks * columns / 4 <= P::plan.registers - 40;

  GEMM_DEVICE PackedResults(const Params& params, Staging<P>& staging) : params_(params), staging_(staging) {}

  GEMM_DEVICE void take(const HopperSums<P>& sums, Position at, float factor) {
    const auto pack = [&]<class T>(T, auto scale) {
#pragma unroll
      for (int i = 0; i < blocks * columns / 4; ++i) {
        const auto* pair = &sums.values[i / (columns / 4)][i % (columns / 4) * 2];
        pairs_[i / (columns / 4)][i % (columns / 4)] =
            ptx::pack<T>(scale(convert<float>(pair[0])), scale(convert<float>(pair[1])));
      }
    };
    const auto pack_scaled = [&](auto type) {
      if (factor == 1) pack(type, [](float sum) { return sum; });
      else pack(type, [&](float sum) { return BuiltInEpilogue::scaled(factor, sum); });
    };
    if ((P::flexible ? params_.d.type : P::plan.d.type) == Type::f16) pack_scaled(f16{});
    else pack_scaled(bf16{});
    at_ = at;
    next_ = 0;
  }

  // Stores one waiting piece, or all of them.
  GEMM_DEVICE void store(bool all) {
#pragma unroll 1
    while (next_ < pieces) {
      store_piece(next_++);
      if (!all) break;
    }
  }

  // Tells the compiler that no piece is waiting, so that the registers are free.
  GEMM_DEVICE void forget() {
    next_ = pieces;
#pragma unroll
    for (auto& block : pairs_)
#pragma unroll
      for (std::uint32_t& pair : block) pair = 0;
  }

private:
  const Params& params_;
  Staging<P>& staging_;
  std::uint32_t pairs_[blocks][round_up(columns, 16) / 4];
  Position at_;
  int next_ = pieces;

  GEMM_DEVICE void store_piece(int piece) {
    const int start = piece % pieces_in_block * packed_piece_columns;
    const Position at{at_.row + piece / pieces_in_block * 64, at_.column + start, at_.batch};
    if (at.row >= params_.d.rows || at.column >= params_.d.columns) return;
    const std::uint32_t buffer = ptx::shared_address(staging_.acquire());
    // One stmatrix moves 16 x 16. Matrix j of its four lies 8 * (j % 2) rows down, and 8 * (j / 2) columns along.
    const auto stage = [&](auto row_major) {
      constexpr PieceLayout layout{packed_piece_columns, 2, row_major};
      const std::uint32_t first =
          buffer + (row_major ? layout.offset(lane() % 16, lane() / 16 * 8)
                              : layout.offset(lane() / 8 % 2 * 8, lane() / 16 * 8 + lane() % 8));
      dispatch<pieces>(piece, [&](auto index) {
        constexpr int from = index % pieces_in_block * packed_piece_columns;
#pragma unroll
        for (int column = 0; column < min(packed_piece_columns, columns - from); column += 16)
          ptx::store_matrices<!row_major>(first ^ layout.offset(0, column),
                                          &pairs_[index / pieces_in_block][(from + column) / 4]);
      });
    };
    const bool row_major = P::row_major(params_.d);
    if (row_major) stage(std::true_type{});
    else stage(std::false_type{});
    staging_.send(params_, {packed_piece_columns, 2, row_major}, at, columns - start);
  }
};

} // namespace gemm::detail
