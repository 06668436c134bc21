// A warp's multiplier on mma.sync. A multiplier loads the operands of one step of K from a stage, multiplies them,
// and at the end hands over its accumulators.
#pragma once

#include "../ptx/copy.cuh"
#include "../ptx/mma.cuh"
#include "../support/policy.cuh"

namespace gemm::detail {

// Elements of up to 32 bits, which ldmatrix loads.
template <class P, Variant variant> class MmaMultiplier {
  static constexpr int blocks = P::plan.warp_tile.m / 16;
  static constexpr int columns = P::plan.warp_tile.n;
  static constexpr int step_k = P::plan.instruction.k;
  static constexpr Type accumulator = P::plan.accumulator;
  static constexpr int registers_in_mma = accumulator == Type::f16 ? 2 : 4;
  // fp8 sums keep only about 14 bits in sm89's tensor cores, so short runs of K are added up in f32 registers.
  static constexpr bool promotes = is_fp8(variant.a) && !has_block_scales(P::plan);

public:
  static constexpr int steps = P::plan.warp_tile.k / step_k;
  struct Operands {
    std::uint32_t a[blocks][4];
    std::uint32_t b[columns / 16][4];
    bool ends_run; // a constant, once the steps are unrolled
  };

  // `first` is where the warp's part of the tile starts.
  GEMM_DEVICE MmaMultiplier(const ThreadLoads& /*arguments*/, Tile first) : first_(first) {}

  GEMM_DEVICE void load(Operands& operands, const char* stage, int step) const {
    load_side<Side::a, variant.a_k_major>(operands.a, stage, first_.m, step);
    load_side<Side::b, variant.b_k_major>(operands.b, stage + P::plan.stage[1].offset, first_.n, step);
    operands.ends_run = step == steps - 1 || (step + 1) * step_k % promotion_k == 0;
  }

  GEMM_DEVICE void multiply(Operands operands) {
    if constexpr (variant.a == Type::tf32) { // here and not in load(), which would then wait for shared memory
      round_side(operands.a);
      round_side(operands.b);
    }
#pragma unroll
    for (int i = 0; i < blocks * columns / 8; ++i) {
      const int j = i / blocks;
      const int block = j % 2 == 0 ? i % blocks : blocks - 1 - i % blocks; // neighbours share an operand register
      ptx::mma<P::plan.arch, accumulator, variant>(&registers_[block][j * registers_in_mma], operands.a[block],
                                                   &operands.b[j / 2][j % 2 * 2]);
    }
    if constexpr (promotes) {
      if (operands.ends_run) promote();
    }
  }

  GEMM_DEVICE void finish(Accumulators<P>& accumulators, char* /*scratch*/) const {
#pragma unroll
    for (int block = 0; block < blocks; ++block)
      ptx::unpack<accumulator>(&accumulators.at(block, 0), (promotes ? promoted_ : registers_)[block]);
  }

  GEMM_DEVICE void clear() { set_to_zero(registers_); }

private:
  Tile first_;
  int lane_ = static_cast<int>(thread_from_here_on() % 32);
  std::uint32_t registers_[blocks][columns / 8 * registers_in_mma] = {};
  decltype(registers_) promoted_ = {};

  GEMM_DEVICE void promote() {
#pragma unroll
    for (int i = 0; i < blocks * columns / 2; ++i) {
      std::uint32_t& total = promoted_[i % blocks][i / blocks];
      const std::uint32_t run = std::exchange(registers_[i % blocks][i / blocks], 0);
      total = __float_as_uint(__uint_as_float(total) + __uint_as_float(run));
    }
  }

  template <int count> static GEMM_DEVICE void round_side(std::uint32_t (&words)[count][4]) {
#pragma unroll
    for (int i = 0; i < 4 * count; ++i) words[i / 4][i % 4] = ptx::round_to_tf32(words[i / 4][i % 4]);
  }

  template <Side side, bool k_major, int count>
  GEMM_DEVICE void load_side(std::uint32_t (&to)[count][4], const char* tile, int first_outer, int step) const {
    constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
    // mma wants A's four matrices rows first, and B's K first.
    const int outer = first_outer + (side == Side::a ? lane_ / 8 % 2 : lane_ / 16) * 8;
    const int k = first_.k + (side == Side::a ? lane_ / 16 : lane_ / 8 % 2) * (step_k / 2);
#pragma unroll
    for (int i = 0; i < count; ++i) { // whole groups of 8 lines are immediates
      const int offset = k_major
                             ? layout.element_offset(outer + lane_ % 8, k + step * step_k) + 16 * i * layout.row_bytes
                             : layout.element_offset(outer + 16 * i, k + lane_ % 8) + step * step_k * layout.row_bytes;
      ptx::load_matrices<!k_major>(to[i], tile + offset);
    }
  }
};

// f64 and c64, which lanes load element by element.
template <class P, Variant variant> class WideMultiplier {
  using T = ElementOf<variant.a>;
  static constexpr bool complex = IsComplex<T>;
  static constexpr int parts = complex ? 2 : 1;
  static constexpr int blocks = P::plan.warp_tile.m / 16;
  static constexpr int columns = P::plan.warp_tile.n;

public:
  static constexpr int steps = P::plan.warp_tile.k / 4;
  struct Operands { // the real parts, then the imaginary ones: an instruction needs its own in adjacent registers
    double a[parts][2 * blocks];
    double b[parts][columns / 8];
  };

  GEMM_DEVICE WideMultiplier(const ThreadLoads& arguments, Tile first) : arguments_(arguments), first_(first) {}

  GEMM_DEVICE void load(Operands& operands, const char* stage, int step) const {
    load_side<Side::a, variant.a_k_major>(operands.a, stage, first_.m, step);
    load_side<Side::b, variant.b_k_major>(operands.b, stage + P::plan.stage[1].offset, first_.n, step);
  }

  GEMM_DEVICE void multiply(const Operands& operands) {
    const auto product = [&](int part, const double* a, const double* b, bool negate) {
#pragma unroll
      for (int i = 0; i < blocks * columns / 8; ++i)
        ptx::mma<P::plan.arch>(&parts_[part][i % blocks][i / blocks * 4], a[i % blocks * 2], a[i % blocks * 2 + 1],
                               negate ? -b[i / blocks] : b[i / blocks]);
    };
    product(0, operands.a[0], operands.b[0], false);
    if constexpr (complex) {
      product(1, operands.a[0], operands.b[1], false);
      product(0, operands.a[1], operands.b[1], true);
      product(1, operands.a[1], operands.b[0], false);
    }
  }

  GEMM_DEVICE void finish(Accumulators<P>& accumulators, char* /*scratch*/) const {
#pragma unroll
    for (int i = 0; i < blocks * columns / 2; ++i) {
      T& sum = accumulators.at(i % blocks, i / blocks);
      sum = parts_[0][i % blocks][i / blocks];
      if constexpr (complex) sum.imag = parts_[1][i % blocks][i / blocks];
    }
  }

private:
  const ThreadLoads& arguments_;
  Tile first_;
  int lane_ = static_cast<int>(thread_from_here_on() % 32);
  double parts_[parts][blocks][columns / 2] = {};

  template <Side side, bool k_major, int count>
  GEMM_DEVICE void load_side(double (&to)[parts][count], const char* tile, int first_outer, int step) const {
    constexpr TileLayout layout = tile_layout(P::plan, side, k_major);
    // A and B may take a swizzle row's k in any order that they share. This one has no bank conflict in either layout.
    constexpr int steps_in_row = layout.row_elements() / 4;
    const int q = lane_ % 4;
    const int s = step % steps_in_row;
    const int k = first_.k + (complex ? 2 * q : q % 2 + 2 * q + q / 2 * 8); // in a row's first step
    // The swizzle is linear in the bits of an offset. With the stage in it, no step's own offsets are kept in
    // registers.
    const std::uint32_t first = ptx::shared_address(tile) + layout.element_offset(first_outer + lane_ / 4, k);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      constexpr int period = k_major || complex ? 1 : 2; // groups of 8 until the swizzle repeats
      const std::uint32_t swizzled = first ^ layout.element_offset(i % period * 8, complex ? s : 2 * s);
      const char* from = static_cast<const char*>(__cvta_shared_to_generic(swizzled)) +
                         layout.element_offset((i - i % period) * 8, (step - s) * 4);
      // Volatile keeps a complex element's two loads apart. Flipping the sign bit stays off the f64 pipe.
      using Part = std::conditional_t<complex && side == Side::a, const volatile double, const double>;
      to[0][i] = reinterpret_cast<Part*>(from)[0];
      if constexpr (complex) {
        const std::uint64_t sign = std::uint64_t{arguments_.input(side).conjugate} << 63;
        to[1][i] = reinterpret<double>(reinterpret<std::uint64_t>(double{reinterpret_cast<Part*>(from)[1]}) ^ sign);
      }
    }
  }
};

} // namespace gemm::detail
