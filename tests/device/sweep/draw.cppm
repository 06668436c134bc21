// Configs from the whole space, of which check() accepts some.
module;
#include <algorithm>
#include <bit>
#include <vector>
export module draw;
import harness;
using namespace harness;

namespace {

// What is drawn first, and kept until a valid Config is found, so that the rules do not skew the mix.
struct Kind {
  Math math;
  Type input;
  bool aligned;
  Groups groups;
  bool gather;
  BlockScales block_scales = BlockScales::none;
  WeightType weights = WeightType::none;
};

Kind draw_kind(Dice& dice) {
  using enum Type;
  const bool wgmma = build_arch >= Arch::sm90 && dice.percent(50);
  if (wgmma && dice.percent(15))
    return {.math = Math::wgmma,
            .input = dice.one_of({f16, bf16}),
            .aligned = true,
            .groups = dice.percent(70) ? Groups::none : Groups::along_m,
            .gather = false,
            .weights = static_cast<WeightType>(1 + dice.below(5))};
  const Groups groups =
      dice.percent(70) ? Groups::none : dice.one_of({Groups::along_m, Groups::along_m, Groups::along_k});
  return {wgmma ? Math::wgmma : dice.one_of({Math::mma, Math::mma, Math::mma, Math::wmma, Math::simt, Math::simt}),
          dice.one_of({f16, f16, f16, f16, bf16, bf16, f32, tf32, f64, c32, c64, e4m3, e5m2, s8, u8, s4, u4, b1}),
          dice.percent(wgmma ? 75 : 50), groups, groups == Groups::along_m && dice.percent(50)};
}

// A sixth of the kinds that could have block scales become such ones.
Kind with_block_scales(Dice& dice, Kind kind) {
  if (kind.math == Math::wmma || kind.groups == Groups::along_k || !dice.percent(16)) return kind;
  if (kind.math == Math::mma && build_arch < Arch::sm80) return kind;
  return {kind.math,
          dice.one_of({Type::e4m3, Type::e5m2}),
          kind.aligned || kind.math == Math::wgmma,
          kind.groups,
          kind.gather,
          dice.one_of({BlockScales::per_block, BlockScales::per_column})};
}

Operand draw_operand(Dice& dice, Type type, bool aligned) {
  const int most = 128 / bits(type);
  return {type, dice.one_of({Order::row_major, Order::column_major}), aligned ? 0 : std::max(most >> dice.below(5), 1)};
}

// Mostly itself, and sometimes its sibling.
Type draw_partner(Dice& dice, Type type) {
  for (const auto& [first, second] : {std::pair{Type::s8, Type::u8}, {Type::s4, Type::u4}, {Type::e4m3, Type::e5m2}})
    if (type == first || type == second) return dice.one_of({first, second});
  return type;
}

// A multiple of `step` up to `most`, a power of two as often as not; or now and then the default.
int draw_side(Dice& dice, int step, int most) {
  if (dice.percent(10)) return 0;
  const auto multiple = static_cast<unsigned>(step * (1 + dice.below(most / step)));
  return static_cast<int>(dice.percent(50) ? std::bit_ceil(multiple) : multiple);
}

void draw_hopper_shape(Dice& dice, Config& config) {
  const int k_step = 256 / bits(config.a.type);
  config.tile = {draw_side(dice, 64, 256), draw_side(dice, 8, 256), draw_side(dice, k_step, 8 * k_step)};
  if (dice.percent(60)) config.cluster = {dice.one_of({1, 1, 2, 2, 3, 4, 8}), dice.one_of({1, 1, 2, 2, 3, 4, 8})};
  config.schedule =
      dice.one_of({Schedule::automatic, Schedule::cooperative, Schedule::pingpong, Schedule::cooperative_n});
  config.fast_accumulation = is_fp8(config.a.type) && dice.percent(40);
}

void draw_packed_shape(Dice& dice, WeightType weights, Config& config) {
  config.weights = weights;
  config.b = {};
  config.tile = {draw_side(dice, 16, 256), draw_side(dice, 128, 256)};
}

void draw_multistage_shape(Dice& dice, Config& config) {
  const int k_step = config.math == Math::simt ? 1 : std::max(256 / bits(config.a.type), 8);
  const Tile warp{draw_side(dice, 16, 128), draw_side(dice, 16, 128),
                  draw_side(dice, k_step, k_step == 1 ? 32 : 4 * k_step)};
  config.tile = {warp.m * dice.one_of({1, 1, 2, 2, 3, 4}), warp.n * dice.one_of({1, 1, 2, 2, 3, 4}),
                 warp.k * dice.one_of({1, 1, 1, 2, 4})};
  if (dice.percent(70)) config.warp_tile = warp;
  if (config.math == Math::wmma) config.instruction = dice.one_of({Tile{}, {16, 16, 16}, {32, 8, 16}, {8, 32, 16}});
}

Config draw_config(Dice& dice, Kind kind) {
  using enum Type;
  const Type output = dice.one_of({f16, f16, bf16, bf16, f32, f32, s8, e4m3, e5m2, s32, s32, s32, f64, c32, c64});
  Config config{.arch = dice.one_of({Arch::sm75, Arch::sm75, Arch::sm80, Arch::sm86, Arch::sm89, Arch::sm90}),
                .a = draw_operand(dice, kind.input, kind.aligned),
                .b = draw_operand(dice, draw_partner(dice, kind.input), kind.aligned),
                .d = draw_operand(dice, output, dice.percent(65)),
                .accumulator = kind.input == f16 && dice.percent(30) ? f16 : automatic,
                .math = kind.math,
                .stages = dice.percent(40) ? 0 : 2 + static_cast<int>(dice.below(dice.percent(85) ? 5 : 31)),
                .groups = kind.groups,
                .gather = kind.gather,
                .block_scales = kind.block_scales};
  if (kind.weights != WeightType::none) draw_packed_shape(dice, kind.weights, config);
  else if (kind.math == Math::wgmma) draw_hopper_shape(dice, config);
  else draw_multistage_shape(dice, config);
  config.split_precision = kind.math == Math::wgmma && (kind.input == f32 || kind.input == c32);
  return config;
}

// Keeps the policy, and draws another type only if the policy seems to have no use for this one.
Config draw_valid_config(Dice& dice) {
  for (Kind kind = with_block_scales(dice, draw_kind(dice));; kind.input = draw_kind(dice).input)
    for (int attempt = 0; attempt < 5000; ++attempt)
      if (const Config config = draw_config(dice, kind); can_build(config.arch) && check(config).ok()) return config;
}

} // namespace

// The first `count` valid Configs of a seed, no two of which have the same plan.
export std::vector<Config> draw_configs(Index seed, Index count) {
  std::vector<Config> configs;
  std::vector<Plan> plans;
  for (Index index = 0; std::ssize(plans) < count; ++index) {
    Dice dice(seed, index);
    const Config config = draw_valid_config(dice);
    if (std::ranges::find(plans, plan(config)) != plans.end()) continue;
    configs.push_back(config);
    plans.push_back(plan(config));
  }
  return configs;
}
