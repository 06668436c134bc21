// The general epilogue: a few columns at a time go through the whole formula and the user's functor, into any D.
#pragma once

#include "staging.cuh"
#include "unstaged.cuh"

namespace gemm::detail {

// Calls `body` with a zero of the type that the epilogue computes in.
template <class Sum, Type fixed_output, class Body> GEMM_DEVICE void with_value_type(Type output, Body&& body) {
  if constexpr (fixed_output != Type::automatic) body(ElementOf<value_type(fixed_output)>{});
  else if constexpr (!std::same_as<Sum, std::int32_t>) body(Sum{});
  else if (output == Type::s32) body(std::int32_t{});
  else body(float{});
}

// Calls `body` with a zero of D's element type.
template <class Value, Type fixed_output, class Body> GEMM_DEVICE void with_output_type(Type output, Body&& body) {
  if constexpr (fixed_output != Type::automatic) body(ElementOf<fixed_output>{});
  else visit(OutputsOf<Value>{}, output, body);
}

template <class P> class DeviceEpilogue<P, GeneralEpilogue> : public Staging<P> {
  using S = Accumulators<P>;
  static constexpr int width = GeneralEpilogue::subtile_columns(P::plan);
  // A step has as many columns as the accumulators leave registers for.
  static constexpr int spare_registers = P::plan.registers - P::plan.accumulator_registers -
                                         (P::plan.accumulator == Type::s32 ? 24 : 0) - (is_lean ? 48 : 0);
  static constexpr int step_width =
      min(min(width, static_cast<int>(std::bit_ceil(unsigned{S::columns}))), spare_registers >= 96   ? 32
                                                                             : spare_registers >= 56 ? 16
                                                                                                     : 8);
  static constexpr int count = step_width / 2;

public:
  GEMM_DEVICE DeviceEpilogue(const GeneralEpilogue& arguments, const typename P::Functor& functor, int warp_index)
      : Staging<P>(arguments.d, warp_index), formula_(arguments.formula), functor_(functor) {}

  GEMM_DEVICE void finish(Position at, const S& accumulators) {
    const Output& d = this->d_;
    if constexpr (Unstaged<P>::fits) {
      if (const Unstaged<P> unstaged(formula_, d); unstaged.serves()) return unstaged.finish(at, accumulators);
    }
    with_value_type<typename P::Sum, P::fixed_output>(d.type, [&]<class Value>(Value) {
      const auto factor = formula_.factor.template read<Value>();
      const auto stage = [&](char* buffer, int step, int column, Position first) {
        Value values[count];
        evaluate(values, factor, accumulators, step, first);
        with_output_type<Value, P::fixed_output>(
            d.type, [&]<class T>(T) { stage_values<T>(buffer, width, P::row_major(d), column, values); });
      };
      constexpr int fixed_bytes = P::flexible && sizeof(Value) == 4 ? 0 : bytes(P::plan.d.type);
      this->template store_in_steps<S, width, step_width>(at, fixed_bytes != 0 ? fixed_bytes : d.element_bytes, stage);
    });
  }

private:
  const Formula& formula_;
  const typename P::Functor& functor_;

  template <class Value>
  GEMM_DEVICE void evaluate(Value (&values)[count], Value factor, const S& accumulators, int step, Position at) const {
    const LaneLayout lane;
    // Past a group's end lie other groups' rows, which a user's functor must not see.
    constexpr bool hides_rows = P::plan.groups == Groups::along_m && P::build.has_functor;
    const auto load = [&](Value(&to)[count], bool up) {
      typename P::Sum picked[count];
      pick(picked, accumulators, step + (up ? S::in_block / count / 2 : 0));
#pragma unroll
      for (int i = 0; i < count; ++i)
        to[i] = hides_rows && at.row + lane.row(i) >= this->rows() ? Value{} : convert<Value>(picked[i]);
    };
    // Positions beyond D repeat its edge, so that nothing is read out of bounds.
    const auto where = [&](int i) { return this->d_.nearest(lane.position(at, i), this->rows()); };
    constexpr bool gates = can_gate(P::plan);
    formula_.template evaluate<gates>(values, factor, load, where);
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = functor_(values[i], where(i));
  }
};

} // namespace gemm::detail
