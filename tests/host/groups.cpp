// reference() with groups and with pointer arrays, against dense products of the parts.
#include "random.hpp"

#include <algorithm>
#include <array>

#include "support.hpp"

namespace {

constexpr float untouched = -999;

HostMatrix<float> any_matrix(Random& random, int rows, int columns, int batches = 1) {
  HostMatrix<float> result(rows, columns, both_orders[random.between(0, 1)], batches);
  std::generate_n(result.data(), result.size(), [&] { return static_cast<float>(random.between(-4, 4)); });
  return result;
}

// They rise, unless `bad`.
HostMatrix<int> any_ends(Random& random, int groups, int extent, bool bad) {
  HostMatrix<int> ends(1, groups);
  std::generate_n(ends.data(), groups, [&] {
    return bad && random.one_in(3) ? random.among({-1, INT32_MIN, extent + 1, INT32_MAX}) : random.between(0, extent);
  });
  if (!bad) std::sort(ends.data(), ends.data() + groups);
  return ends;
}

AnyView batch_for(const HostMatrix<float>& term, int group) { return term.view().batch(term.batches == 1 ? 0 : group); }

// A small problem with every term.
struct Drawn {
  Random& random;
  bool gated = false;
  int groups = random.between(1, 5);
  int m = random.between(0, 12);
  int k = random.between(0, 12);
  int width = random.between(1, 5);
  int n = gated ? 2 * width : width;
  HostMatrix<float> bias = any_matrix(random, 1, n, some_batches());
  HostMatrix<float> column_scale = any_matrix(random, 1, n, some_batches());
  Options options{.alpha = 0.25,
                  .beta = 2,
                  .bias = bias,
                  .column_scale = column_scale,
                  .activation = gated ? Activation::clamped_swiglu : Activation::relu,
                  .interleaved_gates = gated && random.one_in(2)};

  int some_batches() { return random.one_in(3) ? 1 : groups; }

  [[nodiscard]] Options dense_options(int group) const {
    return {.alpha = options.alpha,
            .beta = options.beta,
            .bias = batch_for(bias, group),
            .column_scale = batch_for(column_scale, group),
            .activation = options.activation,
            .interleaved_gates = options.interleaved_gates};
  }
};

} // namespace

TEST_CASE("groups along M are the dense products of their rows") {
  Random random(21);
  for (int draw = 0; draw < 500; ++draw) {
    CAPTURE(draw);
    Drawn drawn{random, random.one_in(3)};
    const int m = drawn.m, k = drawn.k, width = drawn.width;
    const bool gathers = random.one_in(2);
    const auto a = any_matrix(random, gathers ? random.between(1, 6) : m, k);
    const auto b = any_matrix(random, k, drawn.n, drawn.some_batches());
    const auto c = any_matrix(random, m, width), residual = any_matrix(random, m, width);
    const auto row_scale = any_matrix(random, m, 1);
    const auto ends = any_ends(random, drawn.groups, m, random.one_in(4));
    const auto indices = filled<int>(m, 1, [&](auto row, auto) { return gathers ? random.between(-1, 6) : row; });
    const auto rows = filled<float>(m, k, [&](auto row, auto column) {
      return a.contains(indices(row, 0), column) ? a(indices(row, 0), column) : 0;
    });
    Options& options = drawn.options;
    options.c = c;
    options.residual = residual;
    options.row_scale = row_scale;
    options.groups = Groups::along_m;
    options.ends = ends;
    if (gathers) options.gather = indices;
    options.zero_ungrouped_rows = random.one_in(2);
    auto d = filled<float>(m, width, untouched);
    REQUIRE_OK(reference(a, b, d, options));

    auto expected = filled<float>(m, width, options.zero_ungrouped_rows ? 0 : untouched);
    for (int group = 0, begin = 0; group < drawn.groups; ++group) {
      const int end = std::clamp(ends(0, group), begin, m);
      const auto part = [&](auto view) { return view.block(begin, 0, end - begin, view.columns); };
      Options dense = drawn.dense_options(group);
      dense.c = part(c.view());
      dense.residual = part(residual.view());
      dense.row_scale = part(row_scale.view());
      REQUIRE_OK(reference(part(rows.view()), batch_for(b, group), part(expected.view()), dense));
      begin = end;
    }
    REQUIRE(values_of(d) == values_of(expected));
  }
}

TEST_CASE("groups along K are the dense products of their parts of K") {
  Random random(22);
  for (int draw = 0; draw < 500; ++draw) {
    CAPTURE(draw);
    Drawn drawn{random};
    const int m = drawn.m, k = drawn.k, width = drawn.width;
    const auto a = any_matrix(random, m, k), b = any_matrix(random, k, drawn.n);
    const auto c = any_matrix(random, m, width, drawn.some_batches());
    const auto row_scale = any_matrix(random, m, 1, drawn.some_batches());
    const auto ends = any_ends(random, drawn.groups, k, random.one_in(4));
    Options& options = drawn.options;
    options.c = c;
    options.row_scale = row_scale;
    options.groups = Groups::along_k;
    options.ends = ends.transposed();
    auto d = any_matrix(random, m, width, drawn.groups);
    auto expected = any_matrix(random, m, width, drawn.groups);
    REQUIRE_OK(reference(a, b, d, options));

    for (int group = 0; group < drawn.groups; ++group) {
      const int begin = group == 0 ? 0 : std::clamp(ends(0, group - 1), 0, k);
      const int depth = std::clamp(ends(0, group), begin, k) - begin;
      Options dense = drawn.dense_options(group);
      dense.c = batch_for(c, group);
      dense.row_scale = batch_for(row_scale, group);
      REQUIRE_OK(reference(a.view().block(0, begin, m, depth), b.view().block(begin, 0, depth, drawn.n),
                           expected.view().batch(group), dense));
    }
    REQUIRE(values_of(d) == values_of(expected));
  }
}

TEST_CASE("an epilogue is told the group, and does not see ungrouped rows") {
  struct Coordinates {
    constexpr float operator()(float, Position at) const { return static_cast<float>(10 * at.batch + at.row); }
  };
  const auto ends = matrix<int>(1, 3, {1, 1, 3});
  auto d = filled<float>(4, 1, untouched);
  REQUIRE_OK(reference(filled<float>(4, 1, 1), filled<float>(1, 1, 1), d,
                       {.groups = Groups::along_m, .ends = ends, .zero_ungrouped_rows = true}, Coordinates{}));
  CHECK(values_of(d) == Values{0, 21, 22, 0});
}

TEST_CASE("a pointer array finds its batches anywhere") {
  const std::array<float, 5> inputs{1, 2, 3, 4, 5};
  std::array<float, 5> outputs{10, 20, 30, 40, 50};
  const std::array a{&inputs[3], &inputs[0], &inputs[1]};
  const std::array d{&outputs[4], &outputs[0], &outputs[2]};
  const AnyMutableView results = pointer_array(d.data(), 3, 1, 1);
  REQUIRE_OK(reference(pointer_array(a.data(), 3, 1, 2), matrix<float>(2, 1, {100, 1000}), results,
                       {.beta = 1, .c = results}));
  CHECK(outputs == std::array<float, 5>{2110, 20, 3230, 40, 5450});
}
