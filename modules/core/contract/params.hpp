// The one argument struct that every multiplying kernel takes.
#pragma once

#include "epilogue.hpp"
#include "loads.hpp"
#include "work.hpp"

namespace gemm::detail {

// What a mainloop is specialised for. A built-in kernel holds one mainloop for each variant and branches once for
// a tile, so that the far larger epilogue is compiled once for all types and orders.
struct Variant {
  Type a = Type::automatic;
  Type b = Type::automatic;
  bool a_k_major = true;
  bool b_k_major = true;
  bool of_xor = false;
  constexpr bool operator==(const Variant&) const = default;
};

constexpr Variant variant_of(const Config& config, Popcount popcount) {
  return {config.a.type, config.b.type, is_k_major_a(config.a.order), is_k_major_b(config.b.order),
          popcount == Popcount::of_xor};
}

// wgmma cannot read an MN-major tf32 operand, but takes A from registers, which threads can load in any order.
// There is room for those of one instruction at a time.
constexpr bool transposes_a_in_registers(const Plan& plan) {
  return plan.math == Math::wgmma && plan.a.type == Type::tf32 && plan.warp_tile.m == 16;
}

struct Variants {
  Variant list[8] = {};
  int count = 0;

  // A flexible kernel serves every order and related type that its instructions can.
  constexpr Variants(const Plan& plan, bool flexible) {
    const Type input = plan.a.type;
    const Type partner = format(input).partner;
    if (input == Type::b1) {
      add(variant_of(plan, Popcount::of_xor));
      if (plan.arch >= Arch::sm80) add(variant_of(plan, Popcount::of_and));
    } else if (!flexible) {
      add(variant_of(plan, Popcount::of_and));
    } else if (partner != input) {
      for (const Type a : {input, partner})
        for (const Type b : {input, partner}) add({a, b});
    } else {
      if (transposes_a_in_registers(plan)) add({input, input, false, true});
      const int orders = reads_either_order(plan.math, input) ? 4 : 1;
      for (const Type type : {input, Type::bf16}) {
        for (int order = 0; order < orders; ++order)
          if (order % 2 == 0 || plan.tile.n % 16 == 0) add({type, type, order / 2 == 0, order % 2 == 0});
        if (input != Type::f16 || !has_instruction(plan.arch, plan.math, Type::bf16)) break;
      }
    }
  }

  [[nodiscard]] constexpr int find(const Variant& wanted) const {
    for (int index = 0; index < count; ++index)
      if (list[index] == wanted) return index;
    return -1;
  }

  [[nodiscard]] constexpr bool reads(Side side, bool k_major) const {
    for (int index = 0; index < count; ++index)
      if ((side == Side::a ? list[index].a_k_major : list[index].b_k_major) == k_major) return true;
    return false;
  }

private:
  constexpr void add(const Variant& variant) { list[count++] = variant; }
};

// Whether a kernel can load gate and up columns into the two halves of its tile, and multiply them itself.
constexpr bool can_gate(const Plan& plan) {
  return plan.loader == Loader::tma && plan.tile.n % 64 == 0 && plan.registers - plan.accumulator_registers >= 64;
}

struct alignas(128) TensorMap {
  std::uint64_t opaque[16] = {};
};

// TMA fills lines past an edge more slowly than it loads real ones, so the box that meets the edge has its own height.
struct InputMaps {
  TensorMap inner;
  TensorMap edge;
};

struct Input {
  const char* data = nullptr;
  Index pitch_bytes = 0;
  Index batch_stride_bytes = 0;
  int extent = 0; // M or N
  bool conjugate = false;
};

struct Output {
  char* data = nullptr;
  Index pitch_bytes = 0;
  Index batch_stride_bytes = 0;
  int rows = 0;
  int columns = 0;
  int batches = 0;
  Type type = Type::automatic;
  int element_bytes = 0;
  bool row_major = true;
  bool by_tma = false;
  bool in_place = false; // see Shape::finishes_in_place
  bool regular = false;  // TMA can store every piece of results that were finished in place
  bool plain = false;    // a whole tile's sums are its results, but for the epilogue's factor

  [[nodiscard]] constexpr Position nearest(Position at) const {
    return {min(at.row, rows - 1), min(at.column, columns - 1), at.batch};
  }

  // The order and the size are arguments, because most kernels know them at compile time.
  [[nodiscard]] constexpr char* address(Position at, bool by_rows, Index size) const {
    return data + at.batch * batch_stride_bytes + (by_rows ? at.row : at.column) * pitch_bytes +
           (by_rows ? at.column : at.row) * size;
  }
};

inline constexpr int reduce_threads = 128;

inline constexpr int flags_per_slot = 16; // one for each warp of a block

// Partial sums in the workspace.
struct Partials {
  void* slots = nullptr;
  // A slot is ready when its flag holds this launch's token, and its reader clears the flag. So the workspace
  // needs no clearing, which would cost a second launch; junk matches a token with a chance of 2^-64.
  std::uint64_t* flags = nullptr;
  std::uint64_t token = 0;
  void* data = nullptr; // for the reducing kernel: `slices` whole batches of M x N, in blocks
  int slices = 0;
  Index batch_elements = 0;
  int block_columns = 0;
};

struct Params {
  InputMaps a_maps;
  InputMaps b_maps;
  TensorMap d_map;
  // The first load waits for these, and each 64 bytes of them miss the constant cache, so they lie together.
  Loads a_loads;
  Loads b_loads;
  Divisor cluster_m;     // blocks along M that share B
  int cluster_n = 1;     // and along N that share A
  Divisor worker_blocks; // their product
  int tile_columns = 0;  // of D: fewer than the tile's when it is narrowed, or holds gate and up columns
  TileOrder order;
  WorkList work;
  bool next_starts_at_once = false; // the next kernel's blocks may take SMs from the start, not only near the end
  int variant = 0;

  Output d;
  Input a;
  Input b;
  int k = 0;
  Partials partials;
  BuiltInEpilogue epilogue;
};

} // namespace gemm::detail
