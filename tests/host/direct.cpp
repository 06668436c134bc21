// Where the direct kernels keep a tile in shared memory, and how they cover a product.
#include "../../runtime/chooser/direct_model.hpp"
#include "random.hpp"

#include <doctest/doctest.h>

#include <map>

using namespace gemm;
using namespace gemm::detail;

TEST_CASE("a tile's chunks in shared memory each come from one place") {
  Random random(19);
  alignas(16) static char origin[256];
  for (int draw = 0; draw < 3000; ++draw) {
    const Type type = random.among({Type::s8, Type::f16, Type::f32, Type::f64, Type::c64});
    const int size = bytes(type);
    AnyView view(type, origin + Index{random.between(0, 3)} * size, random.size(5), random.size(5),
                 random.among({Order::row_major, Order::column_major}));
    view.pitch += random.among({0, 0, 1, 8});
    view = view.batched(random.size(3), view.lines() * view.pitch + random.among({0, 0, 3}));
    const bool is_read = random.one_in(2);
    const int rows = random.size(5);
    const int columns = random.size(5);
    const int batches = random.between(1, static_cast<int>(view.batches));
    const Runs runs(view, is_read, rows, columns, batches);
    const int first_row = random.between(0, static_cast<int>(view.rows - 1) / rows) * rows;
    const int first_column = random.between(0, static_cast<int>(view.columns - 1) / columns) * columns;
    const auto global = [&](int row, int column, int batch) {
      return static_cast<const char*>(view.data()) - origin +
             view.offset(first_row + row, first_column + column, batch) * size;
    };
    const auto shared = [&](int row, int column, int batch) {
      return runs.shared.to(row, column, batch) + global(0, 0, runs.runs.batch == 0 ? 0 : batch) % 16;
    };
    const auto rows_inside = static_cast<int>(min(rows, view.rows - first_row));
    const auto columns_inside = static_cast<int>(min(columns, view.columns - first_column));
    std::map<Index, Index> sources;
    bool is_consistent = true;
    for (int i = 0; i < rows_inside * columns_inside * batches; ++i) {
      const int row = i % rows_inside;
      const int column = i / rows_inside % columns_inside;
      const Index to = shared(row, column, i / (rows_inside * columns_inside));
      const Index from = global(row, column, i / (rows_inside * columns_inside));
      is_consistent =
          is_consistent && sources.emplace(to / 16, from - to).first->second == from - to && (from - to) % 16 == 0;
    }
    CAPTURE(draw);
    REQUIRE(is_consistent);
    REQUIRE(round_up(shared(rows - 1, columns - 1, batches - 1) + size, 16) <= runs.bytes);
    // What is written has no gaps in its runs.
    const int moved = (size + runs.run_bytes.to(rows_inside - 1, columns_inside - 1, batches - 1)) *
                      (1 + runs.runs.to(rows_inside - 1, columns_inside - 1, 0)) * (runs.runs.batch == 0 ? 1 : batches);
    if (!is_read) REQUIRE(moved == rows_inside * columns_inside * batches * size);
  }
}

TEST_CASE("a direct tiling fits a block, and its slices cover K") {
  Random random(20);
  for (int draw = 0; draw < 3000; ++draw) {
    const Shape shape{.m = random.size(20), .n = random.size(10), .k = random.size(30), .batches = random.size(20)};
    const int slices = random.size(10);
    const DirectTiling tiling = direct_tiling(shape, patches[draw % 4], 1 << random.between(0, 7), slices);
    CAPTURE(draw);
    REQUIRE(tiling.m_lanes * tiling.n_lanes * tiling.k_lanes * tiling.batches <= direct_threads);
    REQUIRE(tiling.slices <= slices);
    REQUIRE(ceil_div(shape.k, tiling.slice_k) == tiling.slices);
    REQUIRE((tiling.slices == 1 || tiling.slice_k % max(tiling.k_lanes, 16) == 0));
  }
}
