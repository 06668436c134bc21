// A stage that waits for other bytes than TMA sends hangs its kernel.
#include "../../modules/core/contract/mainloop/tma_loads.hpp"
#include "../../modules/core/contract/planning.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

using namespace gemm;
using namespace gemm::detail;

TEST_CASE("senders share out less than a tile in whole swizzle groups") {
  constexpr TileLayout layout{true, 16, 128, 128, 128};
  CHECK(Loads(layout, 128, 3, 1).tile_extent == 3);
  CHECK(Loads(layout, 128, 17, 2).tile_extent == 32);
  CHECK(Loads(layout, 128, 129, 1).tile_extent == 128);
}

TEST_CASE("the senders' boxes add up to the bytes that a stage waits for, and stay inside the operand") {
  Random random(19);
  for (int draw = 0; draw < 20'000; ++draw) {
    const int senders = random.among({1, 2, 4, 8});
    const bool k_major = random.one_in(2);
    const int step = k_major ? 8 * senders : 64;
    const int tile = step * random.between(1, 256 / step);
    const TileLayout layout = k_major ? TileLayout{true, 16, tile, 256, 128} : TileLayout{false, 16, 64, 2 * tile, 128};
    const int extent = random.one_in(6) ? 0 : random.size(11);
    const Loads loads(layout, tile, extent, senders);
    INFO(extent, " in tiles of ", tile, " from ", senders, " senders, K-major ", k_major);

    for (int start = 0; start < extent + 2 * tile; start += tile) { // a cluster may reach past the last tile
      const int inside = extent == 0 ? tile : min(max(extent - start, 0), tile);
      int sent_bytes = 0;
      for (int sender = 0; sender < senders; ++sender) {
        const Share share = loads.share(start, sender);
        const int lines = share.is_edge ? loads.edge_lines : loads.box_lines;
        sent_bytes += share.boxes * lines * layout.row_bytes;
        REQUIRE(share.bytes == loads.share(start, 0).bytes);
        if (share.boxes > 0) REQUIRE((lines > 0 && share.line % 8 == 0));
        if (share.boxes > 0 && k_major) REQUIRE(share.line + lines <= inside);
      }
      REQUIRE(sent_bytes == loads.share(start, 0).bytes);
      REQUIRE(sent_bytes == (k_major ? inside * 256 : round_up(inside, 64) * 128)); // whole lines, or whole atoms
    }
  }
}

TEST_CASE("packed stages hold their lines apart, and wgmma's reads past them stay in the block's memory") {
  Random random(20);
  int deeper = 0;
  for (int draw = 0; draw < 5000; ++draw) {
    const Plan plan = make_plan({.arch = Arch::sm90,
                                 .a = {Type::f16},
                                 .b = {Type::f16, Order::column_major},
                                 .d = {Type::f16},
                                 .tile = {64, 16 * random.between(1, 12), random.among({64, 128})}});
    const int lines[] = {random.between(1, 64), random.between(1, plan.tile.n)};
    const Stages stages = packed_stages(plan, lines);
    INFO(lines[0], " and ", lines[1], " lines of 64 x ", plan.tile.n, " x ", plan.tile.k);
    const int atoms = plan.tile.k / 64;
    const int ends[] = {stages.offset[1], stages.bytes};
    for (const int side : {0, 1}) {
      REQUIRE((stages.offset[side] | stages.atom_bytes[side] | stages.bytes) % 1024 == 0);
      REQUIRE(stages.atom_bytes[side] >= lines[side] * 128);
      REQUIRE(stages.offset[side] + atoms * stages.atom_bytes[side] <= ends[side]);
      const int last_atom =
          (stages.count - 1) * stages.bytes + stages.offset[side] + (atoms - 1) * stages.atom_bytes[side];
      REQUIRE(last_atom + (side == 0 ? plan.tile.m : plan.tile.n) * 128 <= plan.shared.total_bytes);
    }
    REQUIRE((stages.count >= plan.stages && stages.count <= max_stages));
    REQUIRE(stages.count * stages.bytes <= plan.shared.staging_offset);
    deeper += stages.count > plan.stages ? 1 : 0;
  }
  CHECK(deeper > 2000);
}
