// What happens to an accumulator on its way to D. Every epilogue and the host reference run this same code.
#pragma once

#include "../../api/functor.hpp"
#include "activation.hpp"

namespace gemm::detail {

// Alpha, times the scales that hold for a whole operand. Any of them may lie in device memory.
struct Factor {
  Scalar alpha = 1;
  const float* tensor_scales[2] = {};

  template <class Value> [[nodiscard]] constexpr Value read() const {
    auto product = alpha.read<Value>();
    if constexpr (std::floating_point<Value>) {
      if (tensor_scales[0] != nullptr) product *= *tensor_scales[0];
      if (tensor_scales[1] != nullptr) product *= *tensor_scales[1];
    }
    return product;
  }
};

// A tensor that the epilogue reads. A stride of 0 broadcasts it.
struct Term {
  enum class Use { scale, bias, c, residual };

  AnyPointer data;
  Index batch_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
  Type type = Type::f32;
  Use use = Use::scale;
};

// The built-in epilogue of Options, in the form that a kernel takes. Its steps work on the values that one thread
// holds. They leave the fetching of a term's elements to the caller, which is where the epilogues differ.
struct Formula {
  Factor factor;
  Activation activation = Activation::none;
  int up_offset = 0;   // from a gate column to its up column; 0 if not gated
  int early_terms = 0; // how many apply before the activation
  int term_count = 0;
  Term terms[5] = {};
  Scalar beta = 0;

  // A factor of 0 discards a value even if it is NaN, as in BLAS.
  template <class Value, int count> static constexpr void scale(Value (&values)[count], Value by) {
#pragma unroll
    for (Value& value : values) {
      if constexpr (std::integral<Value>) value = multiply_add(by, value, 0);
      else value = by == Value(0) ? Value(0) : by * value;
    }
  }

  // `fetch(term)` gives a function that calls its argument with each index of `values` and the term's element there.
  // The loop stays rolled, so that a kernel holds one copy of it.
  template <bool only_vectors, class Value, int count>
  constexpr void apply_terms(Value (&values)[count], int first, int last, auto fetch) const {
#pragma unroll 1
    for (int index = first; index < last; ++index) {
      const Term& term = terms[index];
      const Value weight = !only_vectors && term.use == Term::Use::c ? beta.read<Value>() : Value(1);
      if (weight == Value(0)) continue;
      const auto for_each = fetch(term);
      if (term.use == Term::Use::scale) for_each([&](int i, Value element) { values[i] = values[i] * element; });
      else for_each([&](int i, Value element) { values[i] = multiply_add(weight, element, values[i]); });
    }
  }

  template <class Value, int count>
  constexpr void activate_and_gate(Value (&values)[count], bool gated, const Value (&up_values)[count]) const {
    activate(activation, values);
    if constexpr (std::floating_point<Value>) {
      if (!gated) return;
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] *= up_values[i];
    }
  }

  // Every step, with the terms read element by element. `load(values, up)` fetches the accumulators of the gate (or
  // only) columns, or of the up columns, and `where(i)` is the Position of value i.
  template <bool can_gate, class Value, int count>
  constexpr void evaluate(Value (&values)[count], Value by, auto load, auto where) const {
    enum Pass { up_pass, main_pass, late_pass };
    Value up_values[count] = {};
    const bool gated = can_gate && up_offset != 0;
#pragma unroll 1
    for (int pass = gated ? up_pass : main_pass; pass <= (early_terms < term_count ? late_pass : main_pass); ++pass) {
      if (pass != late_pass) {
        load(values, can_gate && pass == up_pass);
        scale(values, by);
      }
      apply_terms<false>(
          values, pass == late_pass ? early_terms : 0, pass == late_pass ? term_count : early_terms,
          [&](const Term& term) { return gather<Value, count>(term, pass == up_pass ? up_offset : 0, where); });
      if (pass == main_pass) activate_and_gate(values, gated, up_values);
      if constexpr (can_gate) {
        if (pass != up_pass) continue;
#pragma unroll
        for (int i = 0; i < count; ++i) up_values[i] = values[i];
      }
    }
  }

private:
  template <class Value, int count> static constexpr auto gather(const Term& term, int column_offset, auto where) {
    Value elements[count] = {};
    visit(OutputsOf<Value>{}, term.type, [&]<class T>(T) {
      const T* data =
          term.data.as<T>() + where(0).batch * term.batch_stride + Index{column_offset} * term.column_stride;
      const auto load = [&](int i) {
        const T* row = data + Index{where(i).row} * term.row_stride;
        return convert<Value>(row[Index{where(i).column} * term.column_stride]);
      };
      if constexpr (sizeof(T) > 1) {
#pragma unroll
        for (int i = 0; i < count; ++i) elements[i] = load(i);
      } else { // rare, so kept small: a rolled loop cannot index registers, but can shift them
#pragma unroll 1
        for (int i = 0; i < count; ++i) {
#pragma unroll
          for (int j = 1; j < count; ++j) elements[j - 1] = elements[j];
          elements[count - 1] = load(i);
        }
      }
    });
    return [elements](auto body) {
#pragma unroll
      for (int i = 0; i < count; ++i) body(i, elements[i]);
    };
  }
};

} // namespace gemm::detail
