// SIMT: each lane multiplies a register tile with ordinary multiply-adds. A stage holds, for each k, the tile's rows
// or columns in the accumulator's type. They are so ordered that a lane's own lie in fours, and its accumulators come
// out in the tensor cores' layout. In c32, two of B's real parts come before their imaginary ones: both parts of an
// element then reach the same bank of registers, and leave the other to its sums.
#pragma once

#include "mma.cuh"
#include "tile_copy.cuh"

namespace gemm::detail {

template <Side side> constexpr int simt_place(unsigned outer) {
  if (side == Side::a) return static_cast<int>(outer / 32 * 32 + outer % 8 * 4 + outer % 32 / 8);
  return static_cast<int>(outer / 16 * 16 + outer % 8 / 2 * 4 + outer % 16 / 8 * 2 + outer % 2);
}

// As TileCopy, but element by element: any alignment and either order.
template <class P, Side side, bool k_major, int threads> class ElementCopy {
  using T = ElementOf<(side == Side::a ? P::plan.a : P::plan.b).type>;
  using Stored = typename P::Partial;
  static constexpr bool asynchronous = P::plan.loader == Loader::cp_async;
  static constexpr int parts = side == Side::b && std::same_as<T, c32> ? 2 : 1;
  using Part = std::conditional_t<parts == 2, float, Stored>;
  static constexpr int extent = side == Side::a ? P::plan.tile.m : P::plan.tile.n;
  static constexpr int lines = k_major ? extent : P::plan.tile.k;
  static constexpr int line_length = k_major ? P::plan.tile.k : extent;
  static constexpr int lanes_on_line = power_of_two_factor(line_length, 32);
  static constexpr int lines_in_pass = threads / lanes_on_line;
  static constexpr int passes = ceil_div(lines, lines_in_pass);
  static constexpr int per_line = line_length / lanes_on_line;

public:
  GEMM_DEVICE ElementCopy(const ThreadLoads& arguments, const Job& job)
      : source_(arguments, job, first_line(), first_along() * sizeof(T)) {}

  GEMM_DEVICE void start(char* shared) {
    const auto load_edge = [&] {
      load(shared, min(source_.lines_left(), lines) - first_line(), source_.elements_left() - first_along());
    };
    const bool whole = lines % lines_in_pass == 0 && source_.whole();
    if (whole) load(shared, lines, line_length);
    else if (!asynchronous) load_edge();
    if (asynchronous) update_in_place_if(!whole, load_edge); // as an else, whole tiles would issue it too
    source_.advance();
  }

  [[nodiscard]] GEMM_DEVICE int whole_tiles() const { return lines % lines_in_pass == 0 ? source_.whole_tiles() : 0; }

  GEMM_DEVICE void start_whole(char* shared) {
    load(shared, lines, line_length);
    source_.advance();
  }

  // After cp.async, only a conjugate is left to take.
  GEMM_DEVICE void finish(char* shared) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (is_past_tile(pass) || (asynchronous && !(IsComplex<T> && source_.input.conjugate))) break;
#pragma unroll
      for (int i = 0; i < per_line; ++i) {
        Part* const to = stored(shared, pass, i);
        Stored value = convert<Stored>(held_[pass][i]);
        if constexpr (P::plan.a.type == Type::tf32) value = ptx::nearest_tf32(value);
        if constexpr (IsComplex<T>) value = source_.input.conjugate ? conj(value) : value;
        if constexpr (asynchronous) to[2 * parts - 2] = conjugated(to[2 * parts - 2]);
        else if constexpr (parts == 2) to[0] = value.real, to[2] = value.imag;
        else *to = value;
      }
    }
  }

private:
  T held_[passes][per_line] = {}; // left undefined, they would count as live throughout the kernel

  unsigned thread_ = thread_from_here_on() % threads;
  TileCursor<P, side, k_major> source_;

  [[nodiscard]] GEMM_DEVICE int first_line() const { return static_cast<int>(thread_ / lanes_on_line); }
  [[nodiscard]] GEMM_DEVICE int first_along() const { return static_cast<int>(thread_ % lanes_on_line); }

  [[nodiscard]] GEMM_DEVICE bool is_past_tile(int pass) const {
    return (pass + 1) * lines_in_pass > lines && first_line() + pass * lines_in_pass >= lines;
  }

  GEMM_DEVICE void load(char* shared, int lines_left, int elements_left) {
    const char* from = source_.data;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass, from = opaque(from + lines_in_pass * source_.input.pitch_bytes)) {
      if (asynchronous && is_past_tile(pass)) break;
      bool exists = pass * lines_in_pass < lines_left;
      if (exists && source_.gathers())
        exists = (from = source_.in_line(first_line() + pass * lines_in_pass, 0)) != nullptr;
#pragma unroll
      for (int i = 0; i < per_line; ++i) {
        const bool inside = exists && i * lanes_on_line < elements_left;
        const char* const element = from + i * lanes_on_line * sizeof(T);
        if constexpr (!asynchronous) {
          held_[pass][i] = inside ? load_global<T>(element) : T{};
        } else {
#pragma unroll
          for (int part = 0; part < parts; ++part)
            ptx::cp_async<sizeof(Part)>(stored(shared, pass, i) + 2 * part, element + part * sizeof(Part),
                                        inside ? sizeof(Part) : 0);
        }
      }
    }
  }

  static GEMM_DEVICE Part conjugated(Part part) {
    if constexpr (IsComplex<Part>) return conj(part);
    else return -part;
  }

  // An imaginary part of its own lies two further on.
  [[nodiscard]] GEMM_DEVICE Part* stored(char* shared, int pass, int i) const {
    const int line = pass * lines_in_pass;
    const int outer = k_major ? line : i * lanes_on_line; // whole groups of 32 are immediates
    const int place = simt_place<side>((k_major ? first_line() : first_along()) + outer % 32) + outer / 32 * 32;
    const int k = k_major ? first_along() + i * lanes_on_line : first_line() + line;
    return reinterpret_cast<Part*>(shared) + (k * (extent + 4) + place) * parts - (parts == 2 ? place % 2 : 0);
  }
};

template <class P> class SimtMultiplier {
  using T = typename P::Partial;
  using Four = Vector<T, 4>;
  static constexpr bool in_pairs = std::same_as<T, f16>; // packed half2 arithmetic
  static constexpr int rows = P::plan.warp_tile.m / 8;   // of a lane
  static constexpr int columns = P::plan.warp_tile.n / 4;

public:
  static constexpr int steps = P::plan.warp_tile.k;
  struct Operands {
    Four a[rows / 4];
    Four b[columns / 4];
  };

  GEMM_DEVICE SimtMultiplier(const ThreadLoads& /*arguments*/, Tile first)
      : a_(first.k * (P::plan.tile.m + 4) + first.m + lane() / 4 * 4),
        b_(first.k * (P::plan.tile.n + 4) + first.n + lane() % 4 * 4) {}

  GEMM_DEVICE void load(Operands& operands, const char* stage, int step) const {
    const T* a = reinterpret_cast<const T*>(stage) + a_ + step * (P::plan.tile.m + 4);
    const T* b = reinterpret_cast<const T*>(stage + P::plan.stage[1].offset) + b_ + step * (P::plan.tile.n + 4);
#pragma unroll
    for (int i = 0; i < rows / 4; ++i) operands.a[i] = *reinterpret_cast<const Four*>(a + 32 * i);
#pragma unroll
    for (int i = 0; i < columns / 4; ++i) operands.b[i] = *reinterpret_cast<const Four*>(b + 16 * i);
  }

  // One part of an element of A goes along all parts of B, and the other comes back.
  GEMM_DEVICE void multiply(const Operands& operands)
    requires std::same_as<T, c32>
  {
#pragma unroll
    for (int i = 0; i < 4 * rows * columns; ++i) {
      const int row = i / (4 * columns);
      const bool a_imag = i / (2 * columns) % 2 == 1;
      const int part = a_imag ? 2 * columns - 1 - i % (2 * columns) : i % (2 * columns);
      const bool b_imag = part % 4 >= 2;
      const T a = operands.a[row / 4].values[row % 4];
      T& sum = registers_[row / 2][part / 4 * 4 + row % 2 * 2 + part % 2];
      const float b = reinterpret<Vector<float, 8>>(operands.b[part / 8]).values[part % 8];
      float& total = a_imag == b_imag ? sum.real : sum.imag;
      total = fmaf(!a_imag ? a.real : b_imag ? -a.imag : a.imag, b, total);
    }
  }

  GEMM_DEVICE void multiply(const Operands& operands) {
#pragma unroll
    for (int i = 0; i < rows * columns; ++i) {
      const int row = i / columns;
      const int column = row % 2 == 0 ? i % columns : columns - 1 - i % columns; // neighbours share an operand
      const int index = column / 2 * 4 + row % 2 * 2 + column % 2;
      const T a = operands.a[row / 4].values[row % 4];
      const Four& b = operands.b[column / 4];
      if constexpr (!in_pairs)
        registers_[row / 2][index] = multiply_add(a, b.values[column % 4], registers_[row / 2][index]);
      else if (column % 2 == 0)
        ptx::fma_pair(registers_[row / 2][index / 2], a,
                      reinterpret<Vector<std::uint32_t, 2>>(b).values[column / 2 % 2]);
    }
  }

  GEMM_DEVICE void finish(Accumulators<P>& accumulators, char* /*scratch*/) const {
#pragma unroll
    for (int block = 0; block < rows / 2; ++block) {
      if constexpr (in_pairs) {
        ptx::unpack<Type::f16>(&accumulators.at(block, 0), registers_[block]);
      } else {
#pragma unroll
        for (int i = 0; i < 2 * columns; ++i) accumulators.at(block, i) = moved(registers_[block][i]);
      }
    }
  }

  GEMM_DEVICE void clear() { set_to_zero(registers_); }

private:
  int a_;
  int b_;
  std::conditional_t<in_pairs, std::uint32_t, T> registers_[rows / 2][in_pairs ? columns : 2 * columns] = {};

  static GEMM_DEVICE T moved(T sum) {
    if constexpr (std::same_as<T, c32>) return {in_any_register(sum.real), in_any_register(sum.imag)};
    else if constexpr (std::same_as<T, float>) return in_any_register(sum);
    else return sum;
  }
};

} // namespace gemm::detail
