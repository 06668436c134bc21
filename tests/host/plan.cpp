// check() and plan() over the whole space of Configs.
#include "random.hpp"

#include <climits>
#include <map>
#include <set>

#include "configs.hpp"

namespace {

constexpr Arch every_arch[] = {Arch::sm75, Arch::sm80, Arch::sm86, Arch::sm89, Arch::sm90};

struct Format {
  Type input;
  Type output;
  Arch first_arch = Arch::sm75;
};

const std::initializer_list<Format> every_format = {
    {Type::f16, Type::f16},  {Type::bf16, Type::bf16}, {Type::f32, Type::f32}, {Type::tf32, Type::f32, Arch::sm80},
    {Type::f64, Type::f64},  {Type::c32, Type::c32},   {Type::c64, Type::c64}, {Type::e4m3, Type::bf16},
    {Type::e5m2, Type::f32}, {Type::s8, Type::s32},    {Type::u8, Type::s8},   {Type::s4, Type::s32},
    {Type::u4, Type::s32},   {Type::b1, Type::s32}};

int shared_bytes_of(Arch arch) {
  return 1024 * (arch == Arch::sm90 ? 227 : arch == Arch::sm80 ? 163 : arch == Arch::sm75 ? 64 : 99);
}

// A Config that a person might try. Many are valid.
Config plausible_config(Random& random) {
  const Format format = random.one_in(2) ? Format{Type::f16, Type::f16} : random.among(every_format);
  Config config = config_for(format.input, format.output, every_arch[random.one_in(2) ? 4 : random.between(0, 4)]);
  const auto sometimes = [&](int one_in, auto& field, auto value) { field = random.one_in(one_in) ? value : field; };
  for (Operand* operand : {&config.a, &config.b, &config.d}) {
    sometimes(4, operand->order, both_orders[random.between(0, 1)]);
    sometimes(4, operand->alignment, 128 / bits(operand->type) >> random.between(1, 3));
  }
  sometimes(8, config.accumulator, Type::f16);
  sometimes(3, config.math, static_cast<Math>(random.between(1, 4)));
  sometimes(2, config.tile.m, random.among({16, 32, 64, 96, 128, 192, 256}));
  sometimes(2, config.tile.n, random.one_in(2) ? 8 * random.between(1, 32) : 32 << random.between(0, 3));
  sometimes(2, config.tile.k, (128 << random.between(0, 4)) / bits(format.input));
  sometimes(6, config.cluster, Cluster{random.between(1, 4), random.between(1, 2)});
  sometimes(4, config.stages, random.between(2, 9));
  sometimes(6, config.schedule, random.among({Schedule::cooperative, Schedule::pingpong, Schedule::cooperative_n}));
  sometimes(5, config.warp_tile, Tile{16 * random.between(1, 4), 16 * random.between(1, 4), random.among({0, 8, 16})});
  sometimes(20, config.instruction, random.among({Tile{16, 16, 16}, Tile{32, 8, 16}, Tile{8, 32, 16}}));
  sometimes(20, config.fast_accumulation, true);
  sometimes(format.input == Type::f32 || format.input == Type::c32 ? 4 : 50, config.split_precision, true);
  sometimes(5, config.groups, random.among({Groups::along_m, Groups::along_k}));
  sometimes(config.groups == Groups::along_m ? 2 : 50, config.gather, true);
  return config;
}

// A plausible Config with some fields set to any value that their types can hold.
Config wild_config(Random& random) {
  const auto packed_config = [](Random& dice) {
    return Config{.arch = Arch::sm90,
                  .a = {Type::f16},
                  .d = {Type::f16},
                  .tile = {16, dice.among({64, 128, 256})},
                  .weights = dice.among({WeightType::int4, WeightType::int8})};
  };
  Config c = plausible_config(random);
  const int one_in = random.among({2, 8, 30});
  const auto spoil = [&]<class T>(T& field) {
    const int extreme = random.among({INT_MIN, INT_MIN + 1, -1, 255, 256, 257, 2048, 46341, 65536, INT_MAX});
    if (random.one_in(one_in)) field = static_cast<T>(random.one_in(3) ? extreme : random.between(0, 17));
  };
  const auto spoil_all = [&](auto&... fields) { (spoil(fields), ...); };
  if (random.one_in(6)) c.block_scales = random.among({BlockScales::per_block, BlockScales::per_column});
  else if (random.one_in(6)) c = packed_config(random);
  spoil_all(c.arch, c.accumulator, c.math, c.cluster.m, c.cluster.n, c.stages, c.schedule, c.groups);
  for (Operand* operand : {&c.a, &c.b, &c.d}) spoil_all(operand->type, operand->order, operand->alignment);
  for (Tile* tile : {&c.tile, &c.warp_tile, &c.instruction}) spoil_all(tile->m, tile->n, tile->k);
  return c;
}

bool divides(Tile part, Tile whole) { return whole.m % part.m == 0 && whole.n % part.n == 0 && whole.k % part.k == 0; }

void require_keeps_what_was_asked(const Config& asked, const Plan& planned) {
  const auto kept = [](auto wish, auto decision) { return wish == decltype(wish){} || wish == decision; };
  REQUIRE((kept(asked.math, planned.math) && kept(asked.schedule, planned.schedule)));
  REQUIRE((kept(asked.stages, planned.stages) && kept(asked.a.alignment, planned.a.alignment)));
  REQUIRE((kept(asked.cluster.m, planned.cluster.m) && kept(asked.cluster.n, planned.cluster.n)));
  for (const auto tile : {&Config::tile, &Config::warp_tile, &Config::instruction})
    for (const auto side : {&Tile::m, &Tile::n, &Tile::k}) REQUIRE(kept(asked.*tile.*side, planned.*tile.*side));
}

void require_fits_the_hardware(const Plan& p) {
  REQUIRE(p.math != Math::automatic);
  REQUIRE(divides(p.warp_tile, p.tile));
  const int parts = p.split_precision && p.a.type == Type::c32 ? 2 : 1; // each has a column of the instruction
  const Tile multiplied = p.weights != WeightType::none ? Tile{p.tile.n, p.tile.m, p.tile.k} // the transpose of D
                                                        : Tile{p.tile.m, parts * p.tile.n, p.tile.k};
  REQUIRE(divides(p.instruction, p.math == Math::wgmma ? multiplied : p.warp_tile));
  REQUIRE((p.threads >= 32 && p.threads <= 1024 && p.threads % 32 == 0));
  REQUIRE((p.accumulator_registers < p.registers && p.registers <= 255));
  REQUIRE((p.cluster.m * p.cluster.n <= (p.loader == Loader::tma ? 8 : 1)));
  REQUIRE((p.arch != Arch::sm75 || p.loader == Loader::registers));

  const auto& shared = p.shared;
  REQUIRE(p.stages >= 2);
  const int b_bits = p.weights == WeightType::int4 ? 4 : bits(p.b.type);
  REQUIRE(shared.a_bytes >= p.tile.m * p.tile.k * bits(p.a.type) / 8);
  REQUIRE(shared.stage_bytes - shared.a_bytes >= p.tile.n * p.tile.k * b_bits / 8);
  REQUIRE(shared.total_bytes >= p.stages * shared.stage_bytes);
  REQUIRE(shared.total_bytes >= shared.staging_offset + shared.staging_bytes);
  REQUIRE(p.blocks_per_sm * (shared.total_bytes + 1024) <= shared_bytes_of(p.arch) + 1024);
  if (p.math != Math::wgmma) REQUIRE(p.threads * p.registers <= 65536);
}

void require_fits_hopper(const Plan& p) {
  const bool aligned = p.a.alignment * bits(p.a.type) == 128 && p.b.alignment * bits(p.b.type) == 128;
  REQUIRE(p.loader == (aligned && !p.split_precision ? Loader::tma : Loader::cp_async));
  REQUIRE((p.store != Store::tma || p.d.alignment * bits(p.d.type) == 128));
  REQUIRE(p.schedule != Schedule::automatic);
  for (const int swizzle : {p.a_swizzle_bytes, p.b_swizzle_bytes})
    REQUIRE((swizzle == 32 || swizzle == 64 || swizzle == 128));

  // setmaxnreg takes multiples of 8, and hangs if they add up to more than the block was launched with.
  const int at_launch = 65536 / (p.threads * p.blocks_per_sm) / 8 * 8;
  REQUIRE((p.registers % 8 == 0 && p.producer_registers % 8 == 0 && p.producer_registers >= 24));
  REQUIRE(128 * p.producer_registers + (p.threads - 128) * p.registers <= p.threads * at_launch);

  const auto& shared = p.shared;
  REQUIRE((shared.a_bytes % 1024 == 0 && shared.stage_bytes % 1024 == 0 && shared.staging_offset % 1024 == 0));
  REQUIRE(shared.staging_offset >= p.stages * shared.stage_bytes);
  REQUIRE(shared.barrier_offset >= shared.staging_offset + shared.staging_bytes);
  REQUIRE(shared.total_bytes >= shared.barrier_offset + 2 * 8 * p.stages);
}

TEST_CASE("SIMT loads wide elements by cp.async when it has over two stages") {
  const auto loader = [](Type type, Arch arch, int stages) {
    return plan({.arch = arch, .a = {type}, .b = {type}, .d = {type}, .math = Math::simt, .stages = stages}).loader;
  };
  CHECK(loader(Type::f32, Arch::sm80, 3) == Loader::cp_async);
  CHECK(loader(Type::c32, Arch::sm90, 4) == Loader::cp_async);
  CHECK(loader(Type::f32, Arch::sm80, 0) == Loader::registers);
  CHECK(loader(Type::f32, Arch::sm75, 3) == Loader::registers);
  CHECK(loader(Type::f16, Arch::sm80, 3) == Loader::registers);
}

constexpr Config aligned_to(int elements, Arch arch) {
  Config config = config_for(Type::f16, Type::f16, arch);
  config.a.alignment = config.b.alignment = elements;
  return config;
}

constexpr bool has_policy(const Config& config, Math math, Loader loader) {
  return check(config).ok() && plan(config).math == math && plan(config).loader == loader;
}

} // namespace

static_assert(Valid<wide> && plan(wide).loader == Loader::tma && plan(wide).shared.stage_bytes == 48 * 1024);
static_assert(!Valid<with(wide, &Config::stages, 9)> && plan(with(wide, &Config::stages, 0)).stages == 4);
static_assert(Valid<Config{.a = {Type::f16}, .b = {Type::f16}, .d = {Type::f16}}>, "only the operands must be given");
static_assert(!Valid<Config{}> && !Valid<with(wide, &Config::cluster, {INT_MIN, INT_MIN})>);
static_assert(!Valid<with(config_for(Type::b1, Type::s32), &Config::tile, {64, 64, 1})>, "K is under one byte");

// What Math::automatic picks.
static_assert(has_policy(aligned_to(8, Arch::sm90), Math::wgmma, Loader::tma));
static_assert(has_policy(aligned_to(4, Arch::sm90), Math::wgmma, Loader::cp_async));
static_assert(has_policy(aligned_to(2, Arch::sm90), Math::wgmma, Loader::cp_async));
static_assert(has_policy(aligned_to(1, Arch::sm90), Math::simt, Loader::registers));
static_assert(has_policy(aligned_to(8, Arch::sm80), Math::mma, Loader::cp_async));
static_assert(has_policy(aligned_to(8, Arch::sm75), Math::mma, Loader::registers));
static_assert(plan(config_for(Type::f32, Type::f32)).math == Math::simt, "tf32 is only on request");
static_assert(plan(config_for(Type::tf32, Type::f32)).math == Math::wgmma);
static_assert(plan(config_for(Type::f64, Type::f64)).math == Math::mma);

TEST_CASE("the defaults are valid for every type on every arch that has it") {
  for (const Arch arch : every_arch)
    for (const Format& format : every_format) {
      const Config config = config_for(format.input, format.output, arch);
      INFO(to_string(config));
      CHECK(name(check(config).rule) == name(arch >= format.first_arch ? Rule::none : Rule::math_on_arch));
    }
}

TEST_CASE("the defaults are valid with groups") {
  for (const Arch arch : every_arch)
    for (const Format& format : every_format)
      for (const bool gather : {false, true}) {
        if (arch < format.first_arch || bits(format.input) < 8) continue;
        Config config = with(config_for(format.input, format.output, arch), &Config::groups, Groups::along_m);
        config.gather = gather;
        INFO(to_string(config));
        CHECK(check(config).message() == "ok");
      }
  for (const Arch arch : every_arch) {
    const Operand a{Type::f16, Order::column_major};
    CHECK(check({.arch = arch, .a = a, .b = {Type::f16}, .d = {Type::f32}, .groups = Groups::along_k}).message() ==
          "ok");
  }
}

TEST_CASE("naming a policy leaves valid defaults wherever it has an instruction") {
  for (const Arch arch : every_arch)
    for (const Format& format : every_format)
      for (const Math math : {Math::wgmma, Math::mma, Math::wmma, Math::simt}) {
        const Config config = config_for(format.input, format.output, arch, math);
        const Check verdict = check(config);
        INFO(to_string(config), "\n", verdict.message());
        CHECK((verdict.ok() || verdict.rule == Rule::math_for_type || verdict.rule == Rule::math_on_arch));
      }
}

// Under UBSan this also shows that nothing overflows or divides by zero.
TEST_CASE("check and plan have an answer for any Config") {
  Random random(6);
  std::set<Rule> seen;
  for (int draw = 0; draw < 100'000; ++draw) {
    const Config config = wild_config(random);
    INFO(to_string(config));
    const Check verdict = check(config);
    const Plan planned = plan(config);
    if (verdict.ok()) require_fits_the_hardware(planned);
    else REQUIRE(verdict.message().size() > name(verdict.rule).size() + 20);
    seen.insert(verdict.rule);
  }
  for (int rule = 0; name(static_cast<Rule>(rule)) != "unknown"; ++rule)
    CHECK_MESSAGE(seen.contains(static_cast<Rule>(rule)), "no draw broke ", name(static_cast<Rule>(rule)));
}

TEST_CASE("an accepted Config has a plan that the hardware can run") {
  Random random(7);
  std::map<Math, int> accepted;
  for (int draw = 0; draw < 50'000; ++draw) {
    const Config config = plausible_config(random);
    if (!check(config)) continue;
    const Plan planned = plan(config);
    INFO(to_string(config), "\n", to_string(planned));
    require_keeps_what_was_asked(config, planned);
    require_fits_the_hardware(planned);
    if (planned.math == Math::wgmma) require_fits_hopper(planned);
    REQUIRE_OK(check(planned)); // a plan can be pasted back as a Config
    REQUIRE(plan(planned) == planned);
    ++accepted[planned.math];
  }
  for (const Math math : {Math::wgmma, Math::mma, Math::wmma, Math::simt}) CHECK(accepted[math] > 100);
}

TEST_CASE("the stage count that a refusal suggests is the most that fit") {
  Random random(8);
  int suggestions = 0;
  for (int draw = 0; draw < 20'000; ++draw) {
    const Config config = with(plausible_config(random), &Config::stages, random.between(3, 32));
    const Check verdict = check(config);
    if (verdict.rule != Rule::shared_memory || verdict.fitting_stages < 2) continue;
    INFO(to_string(config));
    REQUIRE(check(with(config, &Config::stages, verdict.fitting_stages)).rule != Rule::shared_memory);
    REQUIRE(check(with(config, &Config::stages, verdict.fitting_stages + 1)).rule == Rule::shared_memory);
    ++suggestions;
  }
  CHECK(suggestions > 100);
}

TEST_CASE("a Config prints as C++ and a plan as a table") {
  CHECK(to_string(wide) == R"(gemm::Config{
    .arch = gemm::Arch::sm90,
    .a = {gemm::Type::f16, gemm::Order::row_major, 0},
    .b = {gemm::Type::f16, gemm::Order::column_major, 0},
    .d = {gemm::Type::f16, gemm::Order::row_major, 0},
    .accumulator = gemm::Type::f32,
    .math = gemm::Math::wgmma,
    .tile = {128, 256, 64},
    .cluster = {2, 1},
    .stages = 4,
    .schedule = gemm::Schedule::cooperative})");
  const doctest::String table = to_string(plan(wide)).c_str();
  for (const char* words : {"sm90 wgmma cooperative", "loader tma", "128x256x64", "cluster 2x1", "4 of 49152 bytes"})
    CHECK(table == doctest::Contains(words));
}
