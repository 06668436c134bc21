// One test for each Rule: a Config that breaks it alone, and a twin that differs in one field and is valid.
#include <optional>

#include "configs.hpp"

namespace {

constexpr Config hopper = config_for(Type::f16, Type::f16, Arch::sm90, Math::wgmma);
constexpr Config ampere = with(config_for(Type::f16, Type::f16, Arch::sm80, Math::mma), &Config::tile, {128, 128, 32});
constexpr Config small_ampere = with(ampere, &Config::tile, {64, 64, 32});

template <Config config> std::string unmet_concepts() {
  return std::string(ValidTile<config> ? "" : "ValidTile") + (ValidAlignment<config> ? "" : "ValidAlignment") +
         (ValidStages<config> ? "" : "ValidStages") + (ValidCluster<config> ? "" : "ValidCluster") +
         (ValidSchedule<config> ? "" : "ValidSchedule");
}

struct Expected {
  Rule rule;
  std::string unmet_concept;
  const char* words;
  std::optional<int> value{};
  std::optional<int> limit{};
};

template <Config base, auto field, auto bad, auto good> Check check_rule(const Expected& expected) {
  constexpr Config broken = with(base, field, bad);
  static_assert(!Valid<broken> && Valid<with(base, field, good)>);
  constexpr Check at_compile_time = check(broken);
  const Check verdict = check(broken);
  CHECK(verdict.message() == at_compile_time.message());
  CHECK(name(verdict.rule) == name(expected.rule));
  CHECK(verdict.message().starts_with(std::string(name(expected.rule)) + ": "));
  CHECK(text_of(verdict) == doctest::Contains(expected.words));
  CHECK(unmet_concepts<broken>() == expected.unmet_concept);
  if (expected.value) CHECK(verdict.value == *expected.value);
  if (expected.limit) CHECK(verdict.limit == *expected.limit);
  return verdict;
}

// For limits that are the library's own choice: the message gives both numbers, whatever they are.
void check_is_over_limit(const Check& verdict) {
  CHECK(verdict.value > verdict.limit);
  CHECK(text_of(verdict) == doctest::Contains(std::to_string(verdict.value).c_str()));
  CHECK(text_of(verdict) == doctest::Contains(std::to_string(verdict.limit).c_str()));
}

} // namespace

TEST_CASE("known_values") {
  check_rule<hopper, &Config::arch, static_cast<Arch>(70), Arch::sm90>(
      {Rule::known_values, "ValidTile", "arch is 70, which is not one of its enumerators", 70});
}

TEST_CASE("operand_types") {
  check_rule<hopper, &Config::a, Operand{Type::bf16}, Operand{Type::f16}>(
      {Rule::operand_types, "ValidTile", "a.type is bf16 and b.type is f16"});
  check_rule<config_for(Type::s8, Type::s32, Arch::sm80, Math::wmma), &Config::a, Operand{Type::u8}, Operand{Type::s8}>(
      {Rule::operand_types, "ValidTile", "a.type is u8 and b.type is s8, which wmma math cannot multiply"});
}

TEST_CASE("accumulator_type") {
  check_rule<config_for(Type::bf16, Type::f16), &Config::accumulator, Type::f16, Type::f32>(
      {Rule::accumulator_type, "ValidTile", "accumulator is f16, but bf16 operands need f32"});
}

TEST_CASE("output_type") {
  check_rule<hopper, &Config::d, Operand{Type::s32}, Operand{Type::f32}>(
      {Rule::output_type, "ValidTile", "d.type is s32, which cannot take f32 sums"});
}

TEST_CASE("math_for_type") {
  check_rule<config_for(Type::f32, Type::f32), &Config::math, Math::wgmma, Math::simt>(
      {Rule::math_for_type, "ValidTile", "wgmma has no instruction for f32"});
}

TEST_CASE("math_on_arch") {
  check_rule<hopper, &Config::arch, Arch::sm80, Arch::sm90>(
      {Rule::math_on_arch, "ValidTile", "arch is sm80, but wgmma on f16 needs sm90", 80, 90});
}

TEST_CASE("fast_accumulation") {
  check_rule<hopper, &Config::fast_accumulation, true, false>(
      {Rule::fast_accumulation, "ValidTile", "it is for fp8 on wgmma, but this is f16 on wgmma"});
}

TEST_CASE("tile_range") {
  check_rule<hopper, &Config::tile, Tile{128, 264, 64}, Tile{128, 256, 64}>(
      {Rule::tile_range, "ValidTile", "tile.n is 264, but it must be from 1 to 256", 264, 256});
}

TEST_CASE("tile_multiple") {
  check_rule<hopper, &Config::tile, Tile{128, 100, 64}, Tile{128, 104, 64}>(
      {Rule::tile_multiple, "ValidTile", "needs a multiple of 8, such as 104", 100, 8});
  check_rule<hopper, &Config::tile, Tile{96, 128, 64}, Tile{64, 128, 64}>(
      {Rule::tile_multiple, "ValidTile", "tile.m is 96", 96, 64});
  check_rule<config_for(Type::s8, Type::s32), &Config::tile, Tile{128, 40, 128}, Tile{128, 24, 128}>(
      {Rule::tile_multiple, "ValidTile", "tile.n is 40", 40, 16});
}

TEST_CASE("instruction_shape") {
  check_rule<with(ampere, &Config::math, Math::wmma), &Config::instruction, Tile{32, 16, 16}, Tile{32, 8, 16}>(
      {Rule::instruction_shape, "ValidTile", "instruction.n is 16, but wmma needs 8", 16, 8});
  check_rule<wide, &Config::instruction, Tile{64, 256, 32}, Tile{64, 256, 16}>(
      {Rule::instruction_shape, "ValidTile", "instruction.k is 32, but wgmma needs 16", 32, 16});
}

TEST_CASE("warp_tile_on_wgmma") {
  check_rule<wide, &Config::warp_tile, Tile{64, 0, 0}, Tile{}>(
      {Rule::warp_tile_on_wgmma, "ValidTile", "warp_tile.m is 64, but wgmma's schedule makes it 16", 64, 16});
}

TEST_CASE("warp_tile_multiple") {
  check_rule<ampere, &Config::warp_tile, Tile{64, 64, 8}, Tile{64, 64, 16}>(
      {Rule::warp_tile_multiple, "ValidTile", "warp_tile.k is 8, but mma on these operands needs a multiple", 8, 16});
}

TEST_CASE("warp_tile_divides") {
  check_rule<ampere, &Config::warp_tile, Tile{48, 64, 32}, Tile{32, 64, 32}>(
      {Rule::warp_tile_divides, "ValidTile", "warp_tile.m is 48, which does not divide the tile's 128", 48, 128});
}

TEST_CASE("thread_count") {
  check_is_over_limit(check_rule<ampere, &Config::warp_tile, Tile{16, 32, 32}, Tile{64, 32, 32}>(
      {Rule::thread_count, "ValidTile", "use a larger warp_tile", 1024}));
}

TEST_CASE("accumulator_registers") {
  check_is_over_limit(check_rule<hopper, &Config::tile, Tile{256, 256, 64}, Tile{256, 128, 64}>(
      {Rule::accumulator_registers, "ValidTile", "use a smaller tile", 256}));
  check_is_over_limit(check_rule<ampere, &Config::warp_tile, Tile{128, 64, 32}, Tile{64, 64, 32}>(
      {Rule::accumulator_registers, "ValidTile", "use a smaller warp_tile", 256}));
}

TEST_CASE("register_budget") {
  check_is_over_limit(
      check_rule<config_for(Type::f32, Type::f32), &Config::tile, Tile{128, 128, 96}, Tile{128, 128, 8}>(
          {Rule::register_budget, "ValidTile", "use a smaller tile.k"}));
}

TEST_CASE("alignment_range") {
  check_rule<hopper, &Config::d, Operand{Type::f16, Order::row_major, 3}, Operand{Type::f16, Order::row_major, 4}>(
      {Rule::alignment_range, "ValidAlignment", "d.alignment is 3, but it must be a power of two up to 8", 3, 8});
}

TEST_CASE("alignment_for_math") {
  check_rule<hopper, &Config::a, Operand{Type::f16, Order::row_major, 1}, Operand{Type::f16, Order::row_major, 2}>(
      {Rule::alignment_for_math, "ValidAlignment", "a.alignment is 1, but wgmma loads 4 bytes at a time", 1, 2});
}

TEST_CASE("operand_order") {
  check_rule<config_for(Type::s8, Type::s32), &Config::b, Operand{Type::s8}, Operand{Type::s8, Order::column_major}>(
      {Rule::operand_order, "ValidAlignment",
       "b.order is row_major, but wgmma cannot transpose s8 and needs column_major"});
}

TEST_CASE("stage_range") {
  check_rule<wide, &Config::stages, 1, 2>({Rule::stage_range, "ValidStages", "stages is 1, but it must be from 2", 1});
  check_is_over_limit(check_rule<wide, &Config::stages, 1000, 0>({Rule::stage_range, "ValidStages", "stages", 1000}));
}

TEST_CASE("double_buffered") {
  check_rule<with(ampere, &Config::arch, Arch::sm75), &Config::stages, 3, 2>(
      {Rule::double_buffered, "ValidStages", "stages is 3, but loads through registers fill exactly 2", 3, 2});
}

TEST_CASE("shared_memory") {
  const Check too_deep = check_rule<wide, &Config::stages, 9, 4>(
      {Rule::shared_memory, "ValidStages", "the limit on sm90 is 232448; 4 stages would fit", {}, 232448});
  check_is_over_limit(too_deep);
  CHECK(too_deep.value >= 9 * 48 * 1024);
  check_rule<hopper, &Config::tile, Tile{128, 256, 256}, Tile{128, 256, 128}>(
      {Rule::shared_memory, "ValidStages", "use a smaller tile", {}, 232448});
}

TEST_CASE("cluster_size") {
  check_rule<wide, &Config::cluster, Cluster{4, 8}, Cluster{4, 2}>(
      {Rule::cluster_size, "ValidCluster", "cluster.m * cluster.n is 32, but a cluster has from 1 to 8", 32, 8});
}

TEST_CASE("cluster_needs_tma") {
  check_rule<wide, &Config::a, Operand{Type::f16, Order::row_major, 4}, Operand{Type::f16, Order::row_major, 8}>(
      {Rule::cluster_needs_tma, "ValidCluster", "is 2, but the limit is 1 without TMA", 2, 1});
}

TEST_CASE("multicast_slices") {
  check_rule<wide, &Config::tile, Tile{128, 104, 64}, Tile{128, 112, 64}>(
      {Rule::multicast_slices, "ValidCluster", "cluster.m is 2, which does not cut the shared operand's 104", 2, 104});
}

TEST_CASE("schedule_needs_wgmma") {
  check_rule<ampere, &Config::schedule, Schedule::pingpong, Schedule::automatic>(
      {Rule::schedule_needs_wgmma, "ValidSchedule", "schedule is pingpong, but mma has only automatic"});
}

TEST_CASE("cooperative_tile") {
  check_rule<with(wide, &Config::tile, {64, 128, 64}), &Config::schedule, Schedule::cooperative, Schedule::pingpong>(
      {Rule::cooperative_tile, "ValidSchedule", "tile.m is 64, but two warpgroups share", 64, 128});
}

TEST_CASE("grouped_type") {
  check_rule<config_for(Type::s4, Type::s32, Arch::sm80), &Config::groups, Groups::along_m, Groups::none>(
      {Rule::grouped_type, "ValidTile", "a.type has 4 bits", 4, 8});
}

TEST_CASE("grouped_order") {
  constexpr Operand by_rows{Type::f16};
  constexpr Operand by_columns{Type::f16, Order::column_major};
  constexpr Config along_k = with(with(hopper, &Config::groups, Groups::along_k), &Config::a, by_columns);
  check_rule<with(hopper, &Config::groups, Groups::along_m), &Config::a, by_columns, by_rows>(
      {Rule::grouped_order, "ValidAlignment", "a.order is column_major, but TMA"});
  check_rule<along_k, &Config::b, by_columns, by_rows>(
      {Rule::grouped_order, "ValidAlignment", "b.order is column_major, but TMA"});
  check_rule<with(with(small_ampere, &Config::groups, Groups::along_m), &Config::a, by_columns), &Config::gather, true,
             false>({Rule::grouped_order, "ValidAlignment", "a.order is column_major, but gathering"});
}

TEST_CASE("gather_needs_groups") {
  check_rule<with(small_ampere, &Config::gather, true), &Config::groups, Groups::none, Groups::along_m>(
      {Rule::gather_needs_groups, "ValidSchedule", "groups is none, but gather needs along_m"});
}

TEST_CASE("gather_cluster") {
  constexpr Config gathering = with(with(wide, &Config::groups, Groups::along_m), &Config::gather, true);
  check_rule<gathering, &Config::cluster, Cluster{1, 2}, Cluster{2, 1}>(
      {Rule::gather_cluster, "ValidCluster", "cluster.n is 2", 2, 1});
}

TEST_CASE("split_precision") {
  constexpr Config split = with(config_for(Type::c32, Type::c32, Arch::sm90), &Config::split_precision, true);
  check_rule<hopper, &Config::split_precision, true, false>(
      {Rule::split_precision, "ValidTile", "but this is f16 on wgmma"});
  check_rule<split, &Config::math, Math::simt, Math::wgmma>(
      {Rule::split_precision, "ValidTile", "but this is c32 on simt"});
}

TEST_CASE("split_tile") {
  constexpr Config split = with(config_for(Type::f32, Type::f32, Arch::sm90), &Config::split_precision, true);
  check_rule<split, &Config::tile, Tile{128, 96, 32}, Tile{128, 64, 32}>(
      {Rule::split_tile, "ValidTile", "tile.n is 96, but split_precision needs 64", 96, 64});
  check_rule<split, &Config::tile, Tile{128, 64, 16}, Tile{128, 64, 32}>(
      {Rule::split_tile, "ValidTile", "tile.k is 16", 16, 32});
}

constexpr Config block_scaled =
    with(config_for(Type::e4m3, Type::bf16, Arch::sm90), &Config::block_scales, BlockScales::per_block);

TEST_CASE("block_scales_type") {
  check_rule<with(hopper, &Config::tile, {128, 128, 128}), &Config::block_scales, BlockScales::per_block,
             BlockScales::none>({Rule::block_scales_type, "ValidTile", "this is f16"});
  check_rule<block_scaled, &Config::fast_accumulation, true, false>(
      {Rule::block_scales_type, "ValidTile", "this is e4m3 with it"});
}

TEST_CASE("block_scales_tile") {
  check_rule<block_scaled, &Config::tile, Tile{128, 128, 64}, Tile{128, 128, 256}>(
      {Rule::block_scales_tile, "ValidTile", "on wgmma it must be a multiple of 128", 64, 128});
  check_rule<with(block_scaled, &Config::math, Math::mma), &Config::tile, Tile{64, 64, 96}, Tile{64, 64, 64}>(
      {Rule::block_scales_tile, "ValidTile", "on mma it must divide 128", 96, 128});
}

TEST_CASE("block_scales_need_tma") {
  check_rule<block_scaled, &Config::a, Operand{Type::e4m3, Order::row_major, 8}, Operand{Type::e4m3}>(
      {Rule::block_scales_need_tma, "ValidAlignment", "a.alignment is 8", 8, 16});
}

TEST_CASE("block_scales_groups") {
  check_rule<with(with(block_scaled, &Config::math, Math::simt), &Config::tile, {64, 64, 16}), &Config::groups,
             Groups::along_k, Groups::along_m>({Rule::block_scales_groups, "ValidSchedule", "groups is along_k"});
}

namespace {
constexpr Config packed{.arch = Arch::sm90, .a = {Type::f16}, .d = {Type::f16}, .weights = WeightType::int4};
} // namespace

TEST_CASE("weights_operands") {
  check_rule<packed, &Config::b, Operand{Type::f16, Order::column_major}, Operand{}>(
      {Rule::weights_operands, "ValidTile", "a Config that leaves b out"});
}

TEST_CASE("weights_need_tma") {
  check_rule<packed, &Config::a, Operand{Type::f16, Order::row_major, 4}, Operand{Type::bf16}>(
      {Rule::weights_need_tma, "ValidAlignment", "a row-major A with 16-byte alignment"});
}

TEST_CASE("weights_tile") {
  check_rule<packed, &Config::tile, Tile{32, 192}, Tile{32, 256}>(
      {Rule::weights_tile, "ValidTile", "tile.n is 192", 192, 256});
}

TEST_CASE("weights_layout") {
  check_rule<packed, &Config::cluster, Cluster{2, 1}, Cluster{1, 1}>(
      {Rule::weights_layout, "ValidSchedule", "a cluster cannot be used with packed weights"});
}
