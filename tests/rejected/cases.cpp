// Calls that compile as they stand. -DBREAK=case changes one value, and the compiler's error must then match the
// regular expression in that case's comment. A comment that starts with `output` applies to the notes as well.
import gemm;

#ifndef BREAK
#define BREAK none
#endif

namespace cases {

using namespace gemm;

enum class Case {
  none,
  tile,
  instruction,
  stages,
  registers,
  cluster,
  schedule,
  alignment,
  query,
  owner,
  no_position,
  valid,
  valid_part,
  epilogue_for_matmul,
  epilogue_as_options
};

constexpr bool breaks(Case which) { return which == Case::BREAK; }

constexpr Config f16_kernel(Tile tile, Cluster cluster = {}, int stages = 0, Schedule schedule = Schedule::automatic) {
  return {.arch = Arch::sm90,
          .a = {Type::f16},
          .b = {Type::f16},
          .d = {Type::f16},
          .math = Math::wgmma,
          .tile = tile,
          .cluster = cluster,
          .stages = stages,
          .schedule = schedule};
}

// error for tile: tile_multiple: tile.m is 96, but wgmma .* multiple of 64
constexpr Config tile = f16_kernel({breaks(Case::tile) ? 96 : 128, 128, 64});

// error for instruction: instruction_shape: instruction.k is 32, but wgmma needs 16
constexpr Config instruction = [] {
  Config config = f16_kernel({128, 128, 64});
  config.instruction = {64, 128, breaks(Case::instruction) ? 32 : 16};
  return config;
}();

// error for stages: shared_memory: 9 stages need 4\d{5} bytes .* limit on sm90 is 232448; 4 stages would fit
constexpr Config stages = f16_kernel({128, 256, 64}, {2, 1}, breaks(Case::stages) ? 9 : 4);

// error for registers: accumulator_registers: each thread holds 256 .* limit is \d+
constexpr Config registers = f16_kernel({256, breaks(Case::registers) ? 256 : 128, 64});

// error for cluster: cluster_size: cluster.m \* cluster.n is 32, but a cluster has from 1 to 8 blocks
constexpr Config cluster = f16_kernel({128, 256, 64}, {4, breaks(Case::cluster) ? 8 : 2});

// error for schedule: cooperative_tile: tile.m is 64, but .* multiple of 128
constexpr Config schedule = f16_kernel({breaks(Case::schedule) ? 64 : 128, 256, 64}, {}, 0, Schedule::cooperative);

// error for alignment: alignment_for_math: a.alignment is 1, but wgmma .* needs 2
constexpr Config alignment = [] {
  Config config = f16_kernel({128, 128, 64});
  config.a.alignment = breaks(Case::alignment) ? 1 : 2;
  return config;
}();

// error for query: stage_range: stages is 1
constexpr Config query = f16_kernel({128, 128, 64}, {}, breaks(Case::query) ? 1 : 2);

// error for owner: an epilogue is copied to the GPU, so it must be trivially copyable: hold views, not owners
template <bool owns> struct Offsets : View<const float> {};
template <> struct Offsets<true> : HostMatrix<float> {};
struct AddOffsets {
  Offsets<breaks(Case::owner)> offsets;
  constexpr float operator()(float value, Position at) const { return value + offsets(at.row, at.column); }
};

// error for no_position: an epilogue needs the member .* operator\(\)\(float value, gemm::Position at\) const
template <class... Arguments> struct Halve {
  constexpr float operator()(float value, Arguments... /*at*/) const { return value / 2; }
};
template <bool takes_position> struct Halved : Halve<Position> {};
template <> struct Halved<false> : Halve<> {};

// output for valid: Rule::shared_memory, .*Value<4\d{5}>, .*Limit<232448>
static_assert(Valid<f16_kernel({128, 256, 64}, {}, breaks(Case::valid) ? 9 : 4)>);

// output for valid_part: Rule::cooperative_tile, .*Value<64>, .*Limit<128>
static_assert(ValidSchedule<f16_kernel({breaks(Case::valid_part) ? 64 : 128, 100, 64}, {}, 0, Schedule::cooperative)>);

// error for epilogue_for_matmul: cannot take your epilogue: call gemm::run<config>
// error for epilogue_as_options: cannot take your epilogue: call gemm::run<config>
template <Case which, class Right> auto epilogue_if() {
  if constexpr (breaks(which)) return Halved<true>{};
  else return Right{};
}

bool multiply(const AnyView& a, const AnyView& b, const AnyMutableView& d) {
  return matmul(a, b, d, {}, epilogue_if<Case::epilogue_for_matmul, Choice>()).ok() &&
         matmul(a, b, d, epilogue_if<Case::epilogue_as_options, Options>()).ok();
}

bool run_all(const AnyView& a, const AnyView& b, const AnyMutableView& d, const AddOffsets& add_offsets) {
  return run<tile>(a, b, d).ok() &&                            //
         run<instruction>(a, b, d).ok() &&                     //
         run<stages>(a, b, d).ok() &&                          //
         run<registers>(a, b, d).ok() &&                       //
         run<cluster>(a, b, d).ok() &&                         //
         run<schedule>(a, b, d).ok() &&                        //
         run<alignment>(a, b, d).ok() &&                       //
         workspace_bytes<query>(a, b, d) == 0 &&               //
         run<f16_kernel({})>(a, b, d, {}, add_offsets).ok() && //
         run<f16_kernel({})>(a, b, d, {}, Halved<!breaks(Case::no_position)>{}).ok();
}

} // namespace cases
