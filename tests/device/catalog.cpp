module;
#include "configs/block_scales.hpp"
#include "configs/foreign.hpp"
#include "configs/formats.hpp"
#include "configs/groups.hpp"
#include "configs/policies.hpp"
#include "configs/required.hpp"
#include "configs/typical.hpp"
#include "configs/weights.hpp"

#include <functional>
#include <optional>
#include <vector>
module catalog;

namespace harness {
namespace {

Routes joined(std::initializer_list<Routes> parts) {
  Routes whole;
  for (const Routes& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

template <const auto&... tables> Routes from() { return joined({through_each<tables>()...}); }

} // namespace

Routes kernels(Group group) {
  using namespace configs;
  switch (group) {
  case Group::required: return from<required_tma, required_cp_async, required_simt>();
  case Group::half_simt: return from<half_simt>();
  case Group::typical: return from<typical_sm90, typical_sm80, typical_sm75>();
  case Group::own_epilogue:
    return joined({through_each<typical_sm90, MaskedSum>(), through_each<typical_sm80, MaskedSum>(),
                   through_each<typical_sm75, MaskedSum>()});
  case Group::hopper_layouts: return from<hopper_layouts>();
  case Group::hopper_odd_tiles: return from<hopper_odd_tiles>();
  case Group::pingpong_clusters: return from<pingpong_clusters>();
  case Group::mma: return from<mma_sm80, mma_sm75>();
  case Group::wmma: return from<wmma_sm80, wmma_sm75>();
  case Group::formats:
    return from<formats_tma, formats_cp_async, formats_split, formats_sm89, formats_sm80, formats_sm75, formats_simt>();
  case Group::foreign: return from<foreign>();
  case Group::block_scaled:
    return joined({from<block_scaled_sm90, block_scaled_sm89, block_scaled_sm75>(),
                   through_each<block_scaled_with_functor, MaskedSum>()});
  case Group::grouped:
    return joined({from<grouped_sm90, grouped_sm80, grouped_sm75>(), through_each<grouped_with_functor, MaskedSum>()});
  case Group::packed: return joined({from<packed_sm90>(), through_each<packed_with_functor, MaskedSum>()});
  }
  return {};
}

Routes kernels(Group group, const Wanted& wanted) {
  Routes routes = kernels(group);
  std::erase_if(routes, [&](const Route& route) { return !wanted(*route.plan); });
  return routes;
}

Routes kernels(const Wanted& wanted) {
  using enum Group;
  Routes routes;
  for (const Group group :
       {typical, required, half_simt, hopper_layouts, hopper_odd_tiles, pingpong_clusters, mma, wmma, formats})
    routes = joined({routes, kernels(group, wanted)});
  return routes;
}

Routes library_and(const Routes& others) { return joined({{through_matmul(), through_c_api()}, others}); }
Routes everywhere() { return library_and(kernels(Group::typical)); }
Routes three_ways() { return library_and({kernels(Group::typical).front()}); }

void add(Cases& cases, const Routes& routes, const Case& test) {
  for (const Route& route : routes) cases.push_back(on(route, test));
}

void add_each_reduction(Cases& cases, const Routes& routes, const Case& test, int slices) {
  for (const Route& route : routes)
    for (const Split split : splits(route, slices)) cases.push_back(with(split, on(route, test)));
}

bool Format::available() const {
  if (block_scales != BlockScales::none && a == Type::e4m3 && b == a) return true;
  if (is_fp8(a)) return can_run(Arch::sm89);
  const bool needs_sm80 = a == Type::bf16 || tf32 || (a == Type::b1 && popcount == Popcount::of_and);
  return !needs_sm80 || can_run(Arch::sm80);
}

std::vector<Type> Format::outputs() const {
  if (a == Type::f64 || is_complex(a)) return {a};
  std::vector<Type> types{Type::f32, Type::f16, Type::bf16, Type::s8, Type::e4m3, Type::e5m2};
  if (is_integer(a)) types.insert(types.begin(), Type::s32);
  return types;
}

Case Format::into(Type output, Case test) const {
  test.a.type = a;
  test.b.type = b;
  test.d.type = output;
  for (std::optional<Layout>* whole : {&test.c, &test.pre_activation, &test.gradient_at})
    if (*whole) (*whole)->type = output;
  test.options.tf32 = tf32;
  test.options.fast_accumulation = fast_accumulation;
  test.options.popcount = popcount;
  test.options.split_precision = split_precision;
  if (!test.blocks) test.blocks = blocks_for(block_scales);
  return test;
}

std::vector<Format> all_formats() {
  std::vector<Format> formats{{Type::f16},
                              {Type::bf16},
                              {Type::f32},
                              {.a = Type::f32, .tf32 = true},
                              {Type::f64},
                              {Type::c32},
                              {Type::c64},
                              {.a = Type::f32, .split_precision = true},
                              {.a = Type::c32, .split_precision = true},
                              {Type::b1},
                              {.a = Type::b1, .popcount = Popcount::of_xor}};
  for (const auto& [first, second] : {std::pair{Type::s8, Type::u8}, {Type::s4, Type::u4}, {Type::e4m3, Type::e5m2}})
    for (const Type a : {first, second})
      for (const Type b : {first, second}) {
        formats.push_back({a, b});
        if (is_fp8(a)) formats.push_back({.a = a, .b = b, .fast_accumulation = true});
      }
  return formats;
}

std::vector<Format> block_scaled_formats() {
  return {{.a = Type::e4m3, .block_scales = BlockScales::per_block},
          {.a = Type::e4m3, .block_scales = BlockScales::per_column},
          {.a = Type::e5m2, .b = Type::e4m3, .block_scales = BlockScales::per_block},
          {.a = Type::e4m3, .b = Type::e5m2, .block_scales = BlockScales::per_column},
          {.a = Type::e5m2, .block_scales = BlockScales::per_block}};
}

std::vector<Weights> all_weights() {
  using enum WeightType;
  return {{int4, 128},
          {int4, 256, true, Type::bf16},
          {int4, 64, true, Type::f32},
          {int4, 32, true, Type::f16, true},
          {int4, -1, true},
          {mxfp4},
          {.type = nvfp4, .global_scale = true},
          {int8, -1, false, Type::f32},
          {int8, 64, true, Type::bf16},
          {WeightType::e4m3, 128, false, Type::f32},
          {WeightType::e4m3, 32}};
}

Case in_layout(int index, Case test) {
  test.a.order = both_orders[index % 2];
  test.b.order = both_orders[1 - index / 2 % 2];
  test.d.order = both_orders[index / 4 % 2];
  return test;
}

} // namespace harness
