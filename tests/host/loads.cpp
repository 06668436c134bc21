// A stage that waits for other bytes than TMA sends hangs its kernel.
#include "../../modules/core/contract/loads.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

using namespace gemm;
using namespace gemm::detail;

TEST_CASE("senders share out less than a tile in whole swizzle groups") {
  constexpr TileLayout layout{true, 16, 128, 128, 128};
  CHECK(Loads(layout, 128, 3, 1, false).tile_extent == 3);
  CHECK(Loads(layout, 128, 17, 2, false).tile_extent == 32);
  CHECK(Loads(layout, 128, 129, 1, false).tile_extent == 128);
}

TEST_CASE("the senders' boxes add up to the bytes that a stage waits for, and stay inside the operand") {
  Random random(19);
  for (int draw = 0; draw < 20'000; ++draw) {
    const int senders = random.among({1, 2, 4, 8});
    const bool k_major = random.one_in(2);
    const bool in_halves = random.one_in(6);
    const int step = in_halves ? 128 : k_major ? 8 * senders : 64;
    const int tile = step * random.between(1, 256 / step);
    const TileLayout layout = k_major ? TileLayout{true, 16, tile, 256, 128} : TileLayout{false, 16, 64, 2 * tile, 128};
    const int extent = in_halves || random.one_in(6) ? 0 : random.size(11);
    const Loads loads(layout, tile, extent, senders, in_halves);
    INFO(extent, " in tiles of ", tile, " from ", senders, " senders, K-major ", k_major, ", in halves ", in_halves);

    for (int start = 0; start < extent + 2 * tile; start += tile) { // a cluster may reach past the last tile
      const int inside = extent == 0 ? tile : min(max(extent - start, 0), tile);
      int sent_bytes = 0;
      for (int sender = 0; sender < senders; ++sender) {
        const Share share = loads.share(layout, start, sender);
        const int lines = share.is_edge ? loads.edge_lines : loads.box_lines;
        sent_bytes += share.boxes * lines * (k_major ? layout.line_bytes : layout.row_bytes);
        REQUIRE(share.bytes == loads.share(layout, start, 0).bytes);
        if (share.boxes > 0) REQUIRE((lines > 0 && share.line % 8 == 0));
        if (share.boxes > 0 && k_major) REQUIRE(share.line + share.boxes * lines <= inside);
      }
      REQUIRE(sent_bytes == loads.share(layout, start, 0).bytes);
      REQUIRE(sent_bytes == loaded_extent(layout, inside) * (k_major ? 256 : 128));
    }
  }
}
