#include "panels.hpp"

#include "../tiling.hpp"

namespace gemm::detail {
namespace {

// Equal parts of `extent`, each a multiple of `step` and, if one step allows, at most `most`.
Index even_part(Index extent, Index most, Index step) {
  const Index parts = ceil_div(extent, max(most / step * step, step));
  return min(round_up(ceil_div(extent, parts), step), extent);
}

// Cuts `extent`, which takes `bytes`, into equal parts that fit the room. Blocks of scales stay whole.
void shrink(Index& extent, Index bytes, Index room, bool in_blocks) {
  if (bytes <= room) return;
  const Index most = room / ceil_div(bytes, extent);
  extent = even_part(extent, most, most >= 128 || in_blocks ? 128 : 16);
}

} // namespace

void plan_panels(const Build& build, const Shape& shape, Index limit, Panels& panels) {
  const bool gated = is_gated(shape.activation);
  const bool is_reduced = needs_reducing_kernel(build, shape);
  Panel& panel = panels.panel = {shape.m, shape.n, shape.batches};
  const bool gathers = shape.gathered_from > 0; // then every panel needs all of A
  const auto a_bytes = [&] {
    return panels.a.bytes(gathers ? shape.gathered_from : panel.rows, shape.k, shape.a_batched ? panel.batches : 1);
  };
  const auto b_bytes = [&] {
    const Index batches = shape.groups == Groups::along_m ? shape.group_count : panel.batches;
    return panels.b.bytes(panel.columns, shape.k, shape.b_batched ? batches : 1);
  };
  const auto row_bytes = [&] { // all that shrinks with the rows
    const Index sums = is_reduced ? round_up(panel.rows, 16) * round_up(panel.columns, 16) * panel.batches : 0;
    return (gathers ? 0 : a_bytes()) + sums * bytes(build.plan.accumulator);
  };
  if (!is_reduced && !panels.a.needed && !panels.b.needed) return;
  const Index room = gathers ? max(limit - a_bytes(), limit / 8) : limit;
  const Index panel_limit = room / 16 * 13; // leaves some for partial sums
  if (const Index whole = row_bytes() + b_bytes(); whole > room && !shape.tallies()) {
    panel.batches = 1;
    const Index one = row_bytes() + b_bytes();
    panel.batches = one == whole ? shape.batches : even_part(shape.batches, panel_limit / one, 1);
    // The smaller copy stays whole if it can, and is then made only once. Gate and up columns stay together.
    const Index smaller = min(row_bytes(), b_bytes());
    const Index b_room = smaller > panel_limit * 3 / 4 ? panel_limit / 2
                         : b_bytes() == smaller        ? smaller
                                                       : panel_limit - smaller;
    if (!gated) shrink(panel.columns, b_bytes(), b_room, shape.scale_columns > 1 || shape.quantizes);
    shrink(panel.rows, row_bytes(), max(panel_limit - b_bytes(), panel_limit / 4), shape.scale_rows > 1);
  }
  panels.count =
      ceil_div(shape.m, panel.rows) * ceil_div(shape.n, panel.columns) * ceil_div(shape.batches, panel.batches);
  panels.b_offset = a_bytes();
  panels.launch_offset = a_bytes() + b_bytes();
}

} // namespace gemm::detail
