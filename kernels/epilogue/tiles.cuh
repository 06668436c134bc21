// The tile epilogues. After the vectors, a subtile at a time meets its input, the activation or its derivative, and the
// tally, while the next subtile's input is on its way.
#pragma once

#include "pace.cuh"
#include "staging.cuh"
#include "tally.cuh"
#include "tile_buffers.cuh"
#include "vectors.cuh"

namespace gemm::detail {

template <class P, TileForm form> class DeviceEpilogue<P, TileEpilogue<form>> {
  using Arguments = TileEpilogue<form>;
  using S = Accumulators<P, float>;
  static constexpr bool gated = form == TileForm::gated;
  static constexpr int columns = S::columns / (gated ? 2 : 1); // of D, for a warp

  template <int element_bytes> static constexpr int width = Arguments::subtile_columns(P::plan, element_bytes);
  // g++ 12 rejects an alias template that names `width` itself.
  template <int element_bytes> struct Subtile {
    using Values = float[width<element_bytes> / 2];
  };
  template <int element_bytes> using Values = typename Subtile<element_bytes>::Values;

public:
  GEMM_DEVICE DeviceEpilogue(const Arguments& arguments, const Identity& /*functor*/, int warp_index)
      : arguments_(arguments), d_(arguments.d), formula_(arguments.formula), warp_(warp_index),
        buffers_(arguments, warp_index), vectors_(formula_, arguments.vectors, d_), tally_(arguments.tally, d_) {}

  GEMM_DEVICE void prepare(Position at, Range /*group*/) {
    vectors_.prepare(at);
    if (!buffers_.loads() || !d_.contains(at)) return;
    buffers_.wait_for_input(); // of a tile that another warp finished
    pace_.start(S::blocks * subtiles_in_block());
  }

  // The input's first subtile arrives during the mainloop, and the others get as far as L2.
  GEMM_DEVICE void meanwhile(Position at, int left) {
    if constexpr (gated) return;
    pace_.keep(left, [&](int subtiles_left) {
      const int along = (S::blocks * subtiles_in_block() - subtiles_left) * arguments_.width;
      const Position subtile{at.row + along / columns * S::row_step, at.column + along % columns, at.batch};
      if (along == 0) buffers_.request(at);
      else if (d_.contains(subtile)) buffers_.prefetch(subtile);
    });
  }

  GEMM_DEVICE void finish(Position at, Accumulators<P>& accumulators) {
    if (!d_.contains(at)) return;
    const S results = vectors_.apply(at, accumulators);
    if constexpr (form == TileForm::single && width<4> > 0) {
      if (P::type(d_) == Type::f32) return finish_in<4>(at, results);
    }
    if constexpr (form == TileForm::single && is_fp8(P::plan.a.type)) {
      if (is_fp8(P::type(d_))) return is_straight(at) ? finish_straight(at, results) : finish_in<1>(at, results);
    }
    finish_in<2>(at, results);
  }

  GEMM_DEVICE void close() {
    tally_.close(static_cast<int>(blockIdx.x) * hopper_consumer_warps + warp_);
    buffers_.close();
  }

private:
  const Arguments& arguments_;
  const Output& d_;
  const Formula& formula_;
  int warp_;
  TileBuffers<P, form> buffers_;
  Vectors<P, gated> vectors_;
  WarpTally<float, Tally::columns_in_tile_part> tally_;
  Pace pace_;

  [[nodiscard]] GEMM_DEVICE int subtiles_in_block() const {
    return arguments_.width == 64 ? columns / 64 : columns / 32;
  }

  // The next subtile of the warp whose first is `first`. After its last, a place outside D.
  [[nodiscard]] GEMM_DEVICE Position after(Position at, Position first, int step) const {
    if (at.column + step < min(first.column + columns, d_.columns)) return {at.row, at.column + step, at.batch};
    const bool is_last = S::blocks == 1 || at.row - first.row == (S::blocks - 1) * S::row_step;
    return {is_last ? d_.rows : at.row + S::row_step, first.column, at.batch};
  }

  // fp8 operands' mainloop is short, so their usual case, results that are only scaled and measured, is unrolled.
  [[nodiscard]] GEMM_DEVICE bool is_straight(Position at) const {
    return !is_lean && formula_.activation == Activation::none && arguments_.vectors == formula_.term_count &&
           arguments_.tally.side == Sums::none && d_.contains(at, S::rows, columns);
  }

  GEMM_DEVICE void finish_straight(Position at, const S& results) {
    with_type<1>([&]<class T>(T) {
#pragma unroll
      for (int first = 0; first < S::blocks * S::in_block; first += width<1> / 2) {
        Values<1> values;
#pragma unroll
        for (int i = 0; i < width<1> / 2; ++i) values[i] = results.values[first + i];
        tally_.add_to_largest(values);
        buffers_.acquire();
        stage_values<T>(buffers_.output(0), width<1>, true, 0, values);
        buffers_.send(arguments_.outputs,
                      {at.row + first / S::in_block * S::row_step, at.column + first % S::in_block * 2, at.batch});
      }
    });
  }

  // A gradient has a loop of its own, so that its inputs need not outlive the derivative. If they did, ptxas would be
  // short of registers and work through the values one by one.
  template <int size> GEMM_DEVICE void finish_in(Position first, const S& results) {
    if constexpr (form == TileForm::single && size > 1) {
      if (arguments_.differentiates) return finish_subtiles<size, true>(first, results);
    }
    finish_subtiles<size, false>(first, results);
  }

  template <int size, bool differentiates> GEMM_DEVICE void finish_subtiles(Position first, const S& results) {
    constexpr int steps_in_block = S::columns / width<size>;
    Position at = first;
#pragma unroll 1
    do {
      const Position next = after(at, first, width<size>);
      const int step = (S::blocks == 1 ? 0 : static_cast<unsigned>(at.row - first.row) / S::row_step * steps_in_block) +
                       static_cast<unsigned>(at.column - first.column) / width<size>;
      Values<size> values;
      pick(values, results, step);
      if constexpr (differentiates) finish_gradient<size>(values, at, next);
      else if constexpr (form == TileForm::single) finish_single<size>(values, at, next);
      if constexpr (form == TileForm::gated_gradient) finish_gated_gradient(values, at, next);
      if constexpr (gated) {
        Values<2> up_values;
        pick(up_values, results, step + steps_in_block / 2);
        finish_gated(values, up_values, at);
      }
      at = next;
    } while (at.row < d_.rows);
  }

  template <int size> GEMM_DEVICE void take_input(Values<size>& inputs, Position next) {
    buffers_.wait_for_input();
    unstage<size>(buffers_.input(0), inputs);
    if (next.row < d_.rows) buffers_.request(next);
  }

  template <int size> GEMM_DEVICE void finish_gradient(Values<size>& values, Position at, Position next) {
    Values<size> inputs;
    take_input<size>(inputs, next);
    formula_.differentiate(values, inputs);
    store<size>(values, arguments_.outputs, at);
    tally_.add(values, at, 0);
  }

  template <int size> GEMM_DEVICE void finish_single(Values<size>& values, Position at, Position next) {
    Values<size> inputs = {};
    if constexpr (size > 1) {
      if (buffers_.loads()) take_input<size>(inputs, next);
    }
    const auto fetch = [&](const Term& /*term*/) {
      return [&](auto body) {
#pragma unroll
        for (int i = 0; i < width<size> / 2; ++i) body(i, inputs[i]);
      };
    };
    formula_.template apply_terms<Terms::whole>(values, arguments_.vectors, formula_.early_terms, fetch);
    if (size > 1 && arguments_.keeps) store<size>(values, arguments_.kept, at);
    activate(formula_.activation, values);
    formula_.template apply_terms<Terms::whole>(values, formula_.early_terms, formula_.term_count, fetch);
    store<size>(values, arguments_.outputs, at);
    tally_.add(values, at, 0);
  }

  GEMM_DEVICE void finish_gated(Values<2>& values, const Values<2>& up_values, Position at) {
    if (arguments_.keeps) {
      store<2>(values, &arguments_.kept[0], at);
      store<2>(up_values, &arguments_.kept[1], at);
    }
    formula_.activate_and_gate(values, true, up_values);
    store<2>(values, arguments_.outputs, at);
    tally_.add(values, at, 0);
  }

  GEMM_DEVICE void finish_gated_gradient(const Values<2>& values, Position at, Position next) {
    Values<2> halves[2];
    buffers_.wait_for_input();
    unstage<2>(buffers_.input(0), halves[0]);
    unstage<2>(buffers_.input(1), halves[1]);
    if (next.row < d_.rows) buffers_.request(next);
    formula_.differentiate_gated(values, halves[0], halves[1]);
    buffers_.acquire();
    stage<2>(buffers_.output(0), halves[0]);
    stage<2>(buffers_.output(1), halves[1]);
    buffers_.send(arguments_.outputs, at);
    tally_.add(halves[0], at, 0);
    tally_.add(halves[1], at, 1);
  }

  template <int size> GEMM_DEVICE void store(const Values<size>& values, const TensorMap* map, Position at) {
    buffers_.acquire();
    stage<size>(buffers_.output(0), values);
    buffers_.send(map, at);
  }

  // Calls `body` with a zero of D's type, which has `size` bytes.
  template <int size, class Body> GEMM_DEVICE void with_type(Body&& body) const {
    using First = std::conditional_t<size == 2, bf16, e4m3>;
    if constexpr (size == 4) body(float{});
    else if (P::type(d_) == type_of<First>) body(First{});
    else body(std::conditional_t<size == 2, f16, e5m2>{});
  }

  template <int size> GEMM_DEVICE void stage(char* buffer, const Values<size>& values) const {
    with_type<size>([&]<class T>(T) {
      if constexpr (size == 2) PairStager<width<2>>(true).template stage<T>(buffer, 0, values);
      else stage_values<T>(buffer, width<size>, true, 0, values);
    });
  }

  template <int size> GEMM_DEVICE void unstage(const char* buffer, Values<size>& values) const {
    with_type<size>([&]<class T>(T) {
      const LoadedSubtile<T, width<size>> loaded(buffer);
#pragma unroll
      for (int i = 0; i < width<size> / 2; ++i) values[i] = loaded[i];
    });
  }
};

} // namespace gemm::detail
