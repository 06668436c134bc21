// Config: the kernel that a user asks for. Zero or `automatic` leaves a decision to plan().
#pragma once

#include "modes.hpp"
#include "packing.hpp"
#include "view.hpp"

namespace gemm {

enum class Arch { sm75 = 75, sm80 = 80, sm86 = 86, sm89 = 89, sm90 = 90 };
enum class Math { automatic = 0, wgmma = 1, mma = 2, wmma = 3, simt = 4 };
enum class Schedule { automatic = 0, cooperative = 1, pingpong = 2, cooperative_n = 3 };

// The scales of B that a kernel applies to each 128 of K: one for 128 columns, or one for each. The second form takes
// the first's scales too, with twice the arithmetic.
enum class BlockScales { none = 0, per_block = 1, per_column = 2 };

// The architecture that the library was built for, or the newest if it was built for all.
inline constexpr Arch build_arch = static_cast<Arch>(GEMM_ARCH);

struct Operand {
  Type type = Type::automatic;
  Order order = Order::row_major;
  int alignment = 0; // of the pointer, the pitch and the batch stride, in elements; 0 is 16 bytes' worth
  constexpr bool operator==(const Operand&) const = default;
};

struct Tile {
  int m = 0;
  int n = 0;
  int k = 0;
  constexpr bool operator==(const Tile&) const = default;
};

// Blocks along M and along N that share their loads.
struct Cluster {
  int m = 0;
  int n = 0;
  constexpr bool operator==(const Cluster&) const = default;
};

struct Config {
  Arch arch = build_arch;
  Operand a{};
  Operand b{};
  Operand d{}; // and C
  Type accumulator = Type::automatic;
  Math math = Math::automatic;
  Tile tile{};
  Cluster cluster{};
  int stages = 0;
  Schedule schedule = Schedule::automatic;
  Tile warp_tile{};   // for mma, wmma and simt; a k below the tile's splits K among the warps
  Tile instruction{}; // only wmma offers a choice
  bool fast_accumulation = false;
  Groups groups = Groups::none; // the kernel runs only products that are grouped in this way
  bool gather = false;          // and reads A's rows through Options::gather
  bool split_precision = false; // f32 or c32 on wgmma, as sums of tf32 pieces
  BlockScales block_scales = BlockScales::none;
  WeightType weights = WeightType::none; // B is packed weights of this type, and `b` is left out
  constexpr bool operator==(const Config&) const = default;
};

} // namespace gemm
