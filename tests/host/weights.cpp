// Packed weights on the host: the checkpoints' formats, their edges, and what is refused.
#include <cmath>
#include <set>
#include <string>

#include "support.hpp"

namespace {

using Words = HostMatrix<std::int32_t>;

Words words(int rows, int columns, std::uint32_t word) {
  return filled<std::int32_t>(rows, columns, static_cast<std::int32_t>(word));
}

struct Packed {
  std::vector<std::uint8_t> memory;
  AnyView view;
  Status status;

  constexpr explicit Packed(const StoredWeights& stored)
      : memory(packed_bytes(stored) + 1), status(reference_pack(stored, memory.data(), memory.size(), view)) {}

  // Column by column.
  [[nodiscard]] Values weights() const {
    REQUIRE_OK(status);
    HostMatrix<float> plain(view.columns, view.rows);
    REQUIRE_OK(reference_dequantize(view, plain.view().transposed()));
    return values_of(plain);
  }

  // The first result.
  [[nodiscard]] constexpr double times(const AnyView& a) const {
    HostMatrix<float> d(1, view.columns);
    return status && reference(a, view, d) ? d(0, 0) : -1;
  }
  [[nodiscard]] constexpr double sum() const { return times(filled<f16>(1, static_cast<int>(view.rows), 1)); }
};

void check_refused(const Status& status, const char* expected) {
  CHECK(!status.ok());
  CHECK(text_of(status) == doctest::Contains(expected));
}

} // namespace

TEST_CASE("each format's order of codes") {
  const auto scale = filled<f16>(1, 1, 1);
  const auto scales = filled<f16>(1, 8, 1);
  const Values ascending{-8, -7, -6, -5, -4, -3, -2, -1};
  CHECK(Packed({.format = WeightFormat::gptq, .codes = words(1, 1, 0x76543210), .scales = scale}).weights() ==
        ascending);
  CHECK(Packed({.format = WeightFormat::awq, .codes = words(1, 1, 0x75316420), .scales = scales}).weights() ==
        ascending);
  CHECK(Packed({.format = WeightFormat::awq,
                .codes = words(1, 1, 0),
                .scales = scales,
                .zero_points = words(1, 1, 0x75316420)})
            .weights() == Values{0, -1, -2, -3, -4, -5, -6, -7});
  CHECK(Packed({.format = WeightFormat::compressed_tensors, .codes = words(1, 1, 0xfedcba98), .scales = scale, .k = 7})
            .weights() == Values{0, 1, 2, 3, 4, 5, 6});

  const auto bytes = matrix<std::uint8_t>(1, 4, {0x10, 0x32, 0x54, 0xf6});
  const Values doubled{0, 1, 2, 3, 4, 6, 8, -12};
  CHECK(Packed({.type = WeightType::mxfp4, .codes = bytes, .scales = filled<std::uint8_t>(1, 1, 128)}).weights() ==
        doubled);
  for (const bool divides : {false, true})
    CHECK(Packed({.type = WeightType::nvfp4,
                  .codes = bytes,
                  .scales = filled<e4m3>(1, 1, 8),
                  .global_scale = filled<float>(1, 1, divides ? 4 : 0.25),
                  .global_scale_divides = divides})
              .weights() == doubled);
}

TEST_CASE("GPTQ's zero points") {
  const auto sum = [](WeightFormat format, std::uint32_t codes, std::uint32_t zeros) {
    return Packed({.format = format,
                   .codes = words(16, 8, codes),
                   .scales = filled<f16>(1, 8, 1),
                   .zero_points = words(1, 1, zeros)})
        .sum();
  };
  CHECK(sum(WeightFormat::gptq, 0x33333333, 0xffffffff) == 384);
  CHECK(sum(WeightFormat::gptq_v2, 0x33333333, 0) == 384);
  CHECK(sum(WeightFormat::gptq, 0x88888888, 0x77777777) == 0);
  CHECK(sum(WeightFormat::gptq_v2, 0x88888888, 0x88888888) == 0);
}

TEST_CASE("act-order") {
  Words groups(1, 128);
  groups.fill([](std::int64_t, std::int64_t k) { return k % 4; });
  HostMatrix<f16> a(1, 128);
  a.fill([](std::int64_t, std::int64_t k) { return k < 32 ? 1 : 0; });
  const auto codes = words(16, 1, 0x99999999);
  const auto scales = matrix<f16>(4, 1, {1, 2, 4, 8});
  const StoredWeights stored{.format = WeightFormat::gptq, .codes = codes, .scales = scales, .group_index = groups};
  CHECK(Packed(stored).times(a) == 120);
  CHECK(Packed(stored).weights()[6] == 4);
  groups(0, 1) = 0;
  check_refused(Packed(stored).status, "more than 32 of K into group 0");
  groups(0, 1) = 4;
  check_refused(Packed(stored).status, "group_index[1] is 4, but there are 4 groups");
}

TEST_CASE("K ends inside a group") {
  HostMatrix<f16> scales(1, 22);
  scales.fill([](std::int64_t, std::int64_t group) { return group + 1; });
  CHECK(Packed({.codes = filled<s4>(1, 2752, 1), .scales = scales, .group_size = 128}).sum() == 30976);
}

TEST_CASE("a group size is not guessed where two fit") {
  const auto codes = filled<s4>(1, 768, 1);
  const auto scales = matrix<f16>(1, 2, {1, 2});
  check_refused(Packed({.codes = codes, .scales = scales}).status, "fits groups of 384 and of 512");
  CHECK(Packed({.codes = codes, .scales = scales, .group_size = 384}).sum() == 1152);
  CHECK(Packed({.codes = codes, .scales = scales, .group_size = 512}).sum() == 1024);
}

TEST_CASE("tiny dense weights keep their scales") {
  const auto dense = filled<f16>(1, 256, 0x1.cp-18);
  CHECK(Packed({.type = WeightType::e4m3, .format = WeightFormat::dense, .codes = dense}).sum() == 0x1.cp-10);
}

TEST_CASE("nothing overflows before the scale") {
  CHECK(Packed({.codes = filled<s4>(1, 128, 4), .scales = filled<f16>(1, 1, 0x1p-7)}).times(filled<f16>(1, 128, 256)) ==
        1024);
}

TEST_CASE("the ends of e8m0") {
  const auto sum = [](int scale) {
    return Packed(
               {.type = WeightType::mxfp4, .codes = filled<u4>(1, 32, 2), .scales = filled<std::uint8_t>(1, 1, scale)})
        .sum();
  };
  CHECK(sum(134) == 4096);
  CHECK(sum(0) == 0x1p-122);
  CHECK(sum(249) == 0x1p127);
  CHECK(std::isnan(sum(255)));
}

TEST_CASE("dense weights are rounded to the nearest code") {
  const auto dense = matrix<float>(1, 6, {-1.75, 0.3, 0, 0.8, 1.2, 1});
  CHECK(Packed({.format = WeightFormat::dense, .codes = dense}).weights() == Values{-1.75, 0.25, 0, 0.75, 1.25, 1});
  CHECK(Packed({.type = WeightType::mxfp4, .format = WeightFormat::dense, .codes = dense}).weights() ==
        Values{-2, 0.25, 0, 0.75, 1, 1});
  CHECK(Packed({.format = WeightFormat::dense_with_zero_points, .codes = matrix<float>(1, 3, {-0.75, 3, 1.3})})
            .weights() == Values{-0.75, 3, 1.25});
  for (const WeightType type :
       {WeightType::int4, WeightType::mxfp4, WeightType::nvfp4, WeightType::int8, WeightType::e4m3}) {
    CHECK(Packed({.type = type, .format = WeightFormat::dense, .codes = filled<f16>(1, 200, 0)}).sum() == 0);
    CHECK(std::isnan(
        Packed({.type = type, .format = WeightFormat::dense, .codes = filled<f16>(1, 200, not_a_number)}).sum()));
  }
}

TEST_CASE("weights are packed and multiplied while compiling") {
  static_assert(
      Packed({.type = WeightType::int8, .codes = filled<std::int8_t>(1, 3, -5), .scales = filled<float>(1, 1, 2)})
          .sum() == -30);
}

TEST_CASE("tensors that do not fit are named") {
  const auto codes = words(32, 16, 0);
  const auto scales = filled<f16>(2, 16, 1);
  const auto refuses = [&](auto change, const char* expected) {
    StoredWeights stored{.format = WeightFormat::gptq, .codes = codes, .scales = scales};
    REQUIRE_OK(Packed(stored).status);
    change(stored);
    CHECK(packed_bytes(stored) == 0);
    check_refused(Packed(stored).status, expected);
  };
  refuses([](StoredWeights& s) { s.group_size = 64; }, "scales is 2 x 16, but must be 4 x 16");
  refuses([](StoredWeights& s) { s.group_size = 48; }, "group_size is 48");
  refuses([](StoredWeights& s) { s.scales = {}; }, "there are no scales");
  refuses([](StoredWeights& s) { s.codes = s.scales; }, "codes is f16: it must be s32");
  refuses([](StoredWeights& s) { s.zero_points = s.codes; }, "zero_points is 32 x 16, but must be 2 x 2");
  refuses([](StoredWeights& s) { s.group_index = s.codes.block(0, 0, 1, 16); },
          "group_index has 16 entries, but K is 256");
  refuses([](StoredWeights& s) { s.type = WeightType::mxfp4; }, "the format gptq is for int4 and int8");
  refuses([](StoredWeights& s) { s.scales = s.scales.batched(2, 0); }, "scales has 2 batches");
  refuses([](StoredWeights& s) { s.k = 248; }, "holds a K of 256");

  AnyView view;
  std::vector<std::uint8_t> little(64);
  check_refused(reference_pack({.format = WeightFormat::gptq, .codes = codes, .scales = scales}, little.data(),
                               little.size(), view),
                "the memory has 64 bytes");
}

TEST_CASE("packed weights can only be a whole B") {
  const Packed packed({.format = WeightFormat::dense, .codes = filled<f16>(8, 8, 1)});
  const auto a = filled<f16>(8, 8, 1);
  auto d = filled<f16>(8, 8, 1);
  check_refused(reference(packed.view, a, d), "A holds packed weights");
  check_refused(reference(a, packed.view.transposed(), d), "cannot be cut, transposed or misaligned");
  check_refused(reference(a, packed.view.block(0, 0, 8, 4), d.view().block(0, 0, 8, 4)), "cannot be cut");
  check_refused(reference(filled<float>(8, 8, 1), packed.view, d), "int4 weights need f16 or bf16");
  check_refused(
      reference(a, packed.view, AnyMutableView(Type::f16, const_cast<std::uint8_t*>(&packed.memory[512]), 8, 8)),
      "D overlaps B");
  CHECK(all_equal(d, 1));
}

TEST_CASE("thin products widen weights on Hopper, and others expand them") {
  const Packed packed({.format = WeightFormat::dense, .codes = filled<f16>(256, 256, 1)});
  const auto choice = [&](Arch arch, const Options& options) {
    return choose(View<const f16>(nullptr, 4, 256), packed.view, View<f16>(nullptr, 4, 256), options,
                  Gpu{.arch = arch});
  };
  const Choice thin = choice(build_arch, {});
  REQUIRE_OK(thin.status);
  CHECK(thin.repacks_b == (build_arch != Arch::sm90));
  CHECK(thin.config.weights == (thin.repacks_b ? WeightType::none : WeightType::int4));
  CHECK(check(thin.config).ok());
  const Choice parallel = choice(build_arch, {.split_k = 2, .reduction = Reduction::parallel});
  CHECK(parallel.repacks_b);
  CHECK(parallel.workspace_bytes >= 2 * 256 * 256);
  char room = 0;
  const Choice cramped = choice(build_arch, {.workspace = {&room, 40'000}, .kernel = parallel.kernel});
  CHECK(cramped.panels == 4);
  CHECK(cramped.workspace_bytes <= 40'000);
}

TEST_CASE("the first candidate for packed weights is the choice") {
  const Packed packed({.format = WeightFormat::dense, .codes = filled<f16>(1024, 128, 1)});
  for (const int m : {1, 20, 64, 300, 5000}) {
    const View<const f16> a(nullptr, m, 128);
    const View<f16> d(nullptr, m, 1024);
    const Gpu gpu{.arch = build_arch};
    CHECK(candidates(a, packed.view, d, {}, gpu).front().why == choose(a, packed.view, d, {}, gpu).why);
  }
}

TEST_CASE("no candidate for packed weights is listed twice") {
  const Packed packed({.format = WeightFormat::dense, .codes = filled<f16>(256, 1024, 1)});
  for (const bool batch_invariant : {false, true}) {
    std::set<std::string> seen;
    for (const Choice& choice : candidates(View<const f16>(nullptr, 40, 1024), packed.view, View<f16>(nullptr, 40, 256),
                                           {.split_k = 2, .batch_invariant = batch_invariant}, Gpu{.arch = build_arch}))
      CHECK(seen.insert(choice.why).second);
    CHECK(!seen.empty());
  }
}
