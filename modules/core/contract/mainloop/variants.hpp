// The types and orders that a kernel has a loop over K for.
#pragma once

#include "../tile_layout.hpp"

namespace gemm::detail {

// An instruction names its operands' types and orders. A flexible kernel holds one short loop for each of them, and
// branches once for a tile, so that everything else is compiled once for all.
struct Variant {
  Type a = Type::automatic;
  Type b = Type::automatic;
  bool a_k_major = true;
  bool b_k_major = true;
  bool of_xor = false;
  constexpr bool operator==(const Variant&) const = default;

  [[nodiscard]] constexpr bool k_major(Side side) const { return side == Side::a ? a_k_major : b_k_major; }
};

// wgmma cannot read an MN-major tf32 operand, but takes A from registers, which threads can load in any order.
constexpr bool has_a_in_registers(const Plan& plan, const Variant& variant) {
  return plan.math == Math::wgmma && variant.a == Type::tf32 && !variant.a_k_major;
}

struct Variants {
  Variant list[8] = {};
  int count = 0;

  // A flexible kernel serves every order and related type that its instructions can.
  constexpr Variants(const Plan& plan, bool flexible) {
    const Type input = plan.a.type;
    const Type partner = format(input).partner;
    const Variant stated{input, plan.b.type, is_k_major_a(plan.a.order), is_k_major_b(plan.b.order)};
    if (input == Type::b1) {
      add({stated.a, stated.b, stated.a_k_major, stated.b_k_major, true});
      if (plan.arch >= Arch::sm80) add(stated);
    } else if (!flexible || (has_block_scales(plan) && input == Type::e4m3)) { // e5m2 is rare with block scales
      add(stated);
    } else if (widens(plan)) {
      for (const Type a : {Type::f16, Type::bf16}) add({a, stated.b});
    } else if (partner != input) {
      for (const Type a : {input, partner})
        for (const Type b : {input, partner}) add({a, b});
    } else {
      const int orders = reads_either_order(plan, input) ? 4 : 1;
      for (const Type type : {input, Type::bf16}) {
        for (int order = 0; order < orders; ++order)
          if ((order % 2 == 0 || plan.tile.n % mn_major_columns_step(plan) == 0) && suits_groups(plan, order))
            add({type, type, order / 2 == 0, order % 2 == 0});
        if (input != Type::f16 || !has_instruction(plan.arch, plan.math, Type::bf16)) break;
      }
      // There are registers for one instruction's A at a time.
      const Variant transposing{input, input, false, true};
      if (has_a_in_registers(plan, transposing) && plan.warp_tile.m == 16) add(transposing);
    }
  }

  [[nodiscard]] constexpr int find(const Variant& wanted) const {
    for (int index = 0; index < count; ++index)
      if (list[index] == wanted) return index;
    return -1;
  }

  [[nodiscard]] constexpr bool reads(Side side, bool k_major) const {
    for (int index = 0; index < count; ++index)
      if (list[index].k_major(side) == k_major) return true;
    return false;
  }

private:
  // Only where groups are made of whole lines do they all start aligned. Orders are numbered as above.
  static constexpr bool suits_groups(const Plan& plan, int order) {
    return plan.groups == Groups::along_m ? order < 2 : plan.groups == Groups::none || order == 3;
  }

  constexpr void add(const Variant& variant) { list[count++] = variant; }
};

} // namespace gemm::detail
