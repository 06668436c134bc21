// A consumer warpgroup's loop over K for packed weights. It widens one run of them while the tensor cores multiply the
// run before.
#pragma once

#include "consumer.cuh"
#include "widen.cuh"

namespace gemm::detail {

// A is in registers, so only B has a flag for its order.
struct RegisterOperandFlags {
  static constexpr ptx::Spelling spelling() { return ptx::Spelling(", 1, 1, 0"); }
};

template <class P> class PackedMainloop {
  static constexpr int rows = P::plan.tile.m;
  static constexpr int blocks = P::plan.warp_tile.n / strip_columns;
  static constexpr int steps_in_run = (rows <= 16 ? 4 : 2) / blocks; // thin tiles have registers for longer ones
  static constexpr Widenings widenings{P::build};

public:
  GEMM_DEVICE PackedMainloop(const PackedLoads& arguments, int warp_index) : arguments_(arguments) {
    const PackedLayout& layout = arguments.layout;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int column = ColumnPairs::pair(warp_index, lane()) * arguments.pairs.step + i * arguments.pairs.up;
      places_[i] = {opaque(static_cast<int>(layout.codes_of(column)) + lane() % 4 * 16),
                    opaque(static_cast<int>(layout.scale_of(column, 0))),
                    opaque(static_cast<int>(layout.zero_of(column, 0)))};
    }
  }

  // Value 4j + 2i + e of a block is column i of the lane's pair, in row 8j + 2 * (lane % 4) + e of the tile.
  GEMM_DEVICE void multiply(Consumer<P>& consumer, int k_tiles, Accumulators<P>& accumulators) const {
    Sums sums = {};
    float unit = 1;
    dispatch<widenings.count * P::variants.count>(arguments_.variant, [&](auto index) {
      constexpr Widening widening = widenings.list[index / P::variants.count];
      constexpr Type type = P::variants.list[index % P::variants.count].a;
      unit = multiply_as<type, widening>(consumer, k_tiles, sums);
    });
#pragma unroll
    for (int i = 0; i < blocks * rows / 2; ++i) accumulators.values[i] = sums[i / (rows / 2)][i % (rows / 2)] * unit;
  }

private:
  using Sums = float[blocks][rows / 2];
  using Run = std::uint32_t[steps_in_run * blocks][4];

  const PackedLoads& arguments_;
  ColumnPlace places_[2]; // of the first block's pair

  // No wgmma is in flight where the loop closes, or ptxas would reserve its A's registers for the whole kernel, in
  // every variant. So a k-tile's first run is widened at the end of the turn before: after the last, from junk.
  // Returns what the sums must still be multiplied by.
  template <Type type, Widening widening>
  GEMM_DEVICE float multiply_as(Consumer<P>& consumer, int k_tiles, Sums& sums) const {
    using Column = Widener<ElementOf<type>, widening>;
    Column columns[blocks][2];
    Run first_run;
    consumer.wait_for_stage();
    load(columns, consumer.pipeline.stage());
    widen(first_run, columns, 0);
#pragma unroll 1
    for (int left = k_tiles; left > 0; --left) {
      const char* stage = consumer.pipeline.stage();
      const int current = consumer.pipeline.index();
      Sums of_k_tile;
      Sums& running = widening.scales_sums ? of_k_tile : sums;
      issue<type>(running, first_run, stage, 0, !widening.scales_sums);
#pragma unroll
      for (int step = steps_in_run; step < packed_k / 16; step += steps_in_run) {
        Run run;
        widen(run, columns, step);
        issue<type>(running, run, stage, step, true);
        ptx::wgmma_wait<1>(); // so that two runs' registers are enough
      }
      float scales[blocks][2];
#pragma unroll
      for (int i = 0; i < 2 * blocks; ++i) scales[i / 2][i % 2] = columns[i / 2][i % 2].scale();
      consumer.pipeline.advance();
      if (left > 1) consumer.wait_for_stage();
      load(columns, left > 1 ? consumer.pipeline.stage() : stage);
      widen(first_run, columns, 0);
      ptx::wgmma_wait<0>();
      consumer.release_together(current);
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        ptx::pin(running[block]);
#pragma unroll
        for (int i = 0; i < (widening.scales_sums ? rows / 2 : 0); ++i)
          sums[block][i] += running[block][i] * scales[block][i / 2 % 2];
      }
    }
    return Column::unit;
  }

  template <class Column> GEMM_DEVICE void load(Column (&columns)[blocks][2], const char* stage) const {
    const PackedLayout& layout = arguments_.layout;
    const int block_bytes = ColumnPairs::pairs_in_block / strip_columns * arguments_.pairs.step * layout.strip_bytes;
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i)
      columns[i / 2][i % 2].load(stage + P::plan.stage[1].offset + i / 2 * block_bytes, places_[i % 2], layout);
  }

  template <class Column> static GEMM_DEVICE void widen(Run& run, const Column (&columns)[blocks][2], int first_step) {
#pragma unroll
    for (int i = 0; i < steps_in_run * blocks; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) run[i][j] = columns[i % blocks][j % 2].pair(2 * (first_step + i / blocks) + j / 2);
      ptx::pin(run[i]);
    }
  }

  template <Type type>
  static GEMM_DEVICE void issue(Sums& sums, const Run& run, const char* stage, int first_step, bool accumulate) {
    constexpr TileLayout layout = tile_layout(P::plan, Side::a, true);
    constexpr std::uint64_t descriptor = layout.descriptor();
    // In a cluster, the address has the block's rank in its high bits.
    const std::uint32_t start = ptx::shared_address(stage) % (1 << 18) / 16;
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < steps_in_run * blocks; ++i)
      ptx::wgmma<ptx::WgmmaName<rows, Type::f32, Variant{type, type}>, RegisterOperandFlags>(
          sums[i % blocks], run[i],
          descriptor_at(descriptor, start, layout.element_offset(0, 16 * (first_step + i / blocks)) / 16),
          accumulate || i >= blocks);
    ptx::wgmma_commit();
  }
};

} // namespace gemm::detail
