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

// A tensor that the epilogue reads or, if it is kept or a tally, writes. A stride of 0 broadcasts it.
struct Term {
  enum class Use { none, scale, bias, c, residual, saved, kept, tally };

  AnyPointer data;
  Index batch_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
  Type type = Type::f32;
  Use use = Use::none;
  Index past_pointers = -1; // as in AnyView. Only C, the residual and D can be pointer arrays

  constexpr explicit operator bool() const { return use != Use::none; }
  [[nodiscard]] constexpr bool is_vector() const { return use == Use::scale || use == Use::bias; }

  template <class T> [[nodiscard]] constexpr const T* matrix(int batch) const {
    if (past_pointers < 0) return data.as<T>() + batch * batch_stride;
    return reinterpret_cast<const T* const*>(data.as<T>())[batch * batch_stride] + past_pointers;
  }

  template <class Value> constexpr void store(Position at, Value value) const {
    const Index element = Index{at.row} * row_stride + Index{at.column} * column_stride;
    visit(OutputsOf<Value>{}, type,
          [&]<class T>(T) { const_cast<T*>(matrix<T>(at.batch))[element] = convert<T>(value); });
  }
};

// What a caller knows of the terms that it applies: the whole ones are C and the residual.
enum class Terms { any, vectors, whole };

// What the options for training add to a Formula. It stands apart, since most kernels have no code for it.
struct Training {
  Term kept{};          // takes the values before the activation
  Term saved{};         // the activation's inputs, at which its derivative is taken
  int up_gradients = 0; // the column of D where they follow the gate's, in a gated activation's gradient
};

// The built-in epilogue of Options, in the form that a kernel takes. Its steps work on the values that one thread
// holds. They leave the fetching of a term's elements to the caller, which is where the epilogues differ.
struct Formula {
  Factor factor;
  Activation activation = Activation::none;
  int up_offset = 0;   // from a gate column to its up column; 0 if not gated
  int gate_step = 1;   // from one gate column to the next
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

  // What an added term is multiplied by. If that is 0, its elements do not count, even if they are NaN.
  template <class Value> [[nodiscard]] constexpr Value weight_of(const Term& term) const {
    return term.use == Term::Use::c ? beta.read<Value>() : Value(1);
  }

  [[nodiscard]] constexpr int leading_vectors() const {
    int count = 0;
    while (count < term_count && terms[count].is_vector()) ++count;
    return count;
  }

  // `fetch(term)` gives a function that calls its argument with each index of `values` and the term's element there.
  // The loop stays rolled, so that a kernel holds one copy of it.
  template <Terms among, class Value, int count>
  constexpr void apply_terms(Value (&values)[count], int first, int last, auto fetch) const {
#pragma unroll 1
    for (int index = first; index < last; ++index) {
      const Term& term = terms[index];
      const Value weight = among == Terms::vectors ? Value(1) : weight_of<Value>(term);
      if (weight == Value(0)) continue;
      const auto for_each = fetch(term);
      if (among != Terms::whole && term.use == Term::Use::scale)
        for_each([&](int i, Value element) { values[i] = values[i] * element; });
      else for_each([&](int i, Value element) { values[i] = multiply_add(weight, element, values[i]); });
    }
  }

  template <class Value, int count>
  constexpr void activate_and_gate(Value (&values)[count], bool gated, const Value (&up_values)[count]) const {
    if constexpr (std::floating_point<Value>) {
      if (gated && activation == Activation::clamped_swiglu) {
#pragma unroll
        for (int i = 0; i < count; ++i) values[i] = ClampedSwiglu<Value>::value(values[i], up_values[i]);
        return;
      }
    }
    activate(activation, values);
    if constexpr (std::floating_point<Value>) {
      if (!gated) return;
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] *= up_values[i];
    }
  }

  // From the gradient of the activation's result to that of its input. ReLU's derivative at 0 is 0.
  template <std::floating_point Value, int count>
  constexpr void differentiate(Value (&values)[count], const Value (&inputs)[count]) const {
    if (activation != Activation::relu)
      return with_derivatives(activation, inputs, [&](int i, Value, Value derivative) { values[i] *= derivative; });
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = inputs[i] <= 0 ? 0 : values[i];
  }

  // The same for a gated one, whose two gradients replace its inputs.
  template <std::floating_point Value, int count>
  constexpr void differentiate_gated(const Value (&values)[count], Value (&gates)[count], Value (&ups)[count]) const {
    if (activation == Activation::clamped_swiglu) {
#pragma unroll
      for (int i = 0; i < count; ++i) ClampedSwiglu<Value>::differentiate(values[i], gates[i], ups[i]);
      return;
    }
    with_derivatives(activation, gates, [&](int i, Value activated, Value derivative) {
      gates[i] = values[i] * ups[i] * derivative;
      ups[i] = values[i] * activated;
    });
  }

  // Every step, with the terms read element by element. `load(values, up)` fetches the accumulators of the gate (or
  // only) columns, or of the up columns, and `where(i)` is the Position of value i.
  template <bool can_gate, class Value, int count>
  constexpr void evaluate(Value (&values)[count], Value by, auto load, auto where) const {
    in_passes<can_gate>(values, by, load, where, 0, [&](bool up, bool gated, const Value(&up_values)[count]) {
      if (!up) activate_and_gate(values, gated, up_values);
    });
  }

  // The same with the options for training. `is_inside(i)` says whether value i is one of D's. The results belong
  // `column_offset` columns on from there, which is 0 or `training.up_gradients`.
  template <std::floating_point Value, int count>
  constexpr void evaluate(Value (&values)[count], Value by, auto load, auto where, const Training& training,
                          auto is_inside, int column_offset) const {
    in_passes<true>(values, by, load, where, column_offset, [&](bool up, bool gated, const Value(&up_values)[count]) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        if (training.kept && is_inside(i))
          training.kept.store({where(i).row, where(i).column + (up ? up_offset : 0), where(i).batch}, values[i]);
      if (up) return;
      if (!training.saved) return activate_and_gate(values, gated, up_values);
      Value inputs[2][count] = {};
      gather<Value, count>(training.saved, 0, where)([&](int i, Value input) { inputs[0][i] = input; });
      if (training.up_gradients == 0) return differentiate(values, inputs[0]);
      gather<Value, count>(training.saved, training.up_gradients,
                           where)([&](int i, Value input) { inputs[1][i] = input; });
      differentiate_gated(values, inputs[0], inputs[1]);
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] = column_offset == 0 ? inputs[0][i] : inputs[1][i];
    });
  }

private:
  // The order of the steps. `after_early_terms(up, gated, up_values)` stands for the activation.
  template <bool can_gate, class Value, int count>
  constexpr void in_passes(Value (&values)[count], Value by, auto load, auto where, int late_offset,
                           auto after_early_terms) const {
    enum Pass { up_pass, main_pass, late_pass };
    Value up_values[count] = {};
    const bool gated = can_gate && up_offset != 0;
#pragma unroll 1
    for (int pass = gated ? up_pass : main_pass; pass <= (early_terms < term_count ? late_pass : main_pass); ++pass) {
      if (pass != late_pass) {
        load(values, can_gate && pass == up_pass);
        scale(values, by);
      }
      const int offset = pass == up_pass ? up_offset : pass == late_pass ? late_offset : 0;
      const int step = can_gate && pass != late_pass ? gate_step : 1;
      apply_terms<Terms::any>(values, pass == late_pass ? early_terms : 0, pass == late_pass ? term_count : early_terms,
                              [&](const Term& term) { return gather<Value, count>(term, offset, where, step); });
      if (pass != late_pass) after_early_terms(pass == up_pass, gated, up_values);
      if constexpr (can_gate) {
        if (pass != up_pass) continue;
#pragma unroll
        for (int i = 0; i < count; ++i) up_values[i] = values[i];
      }
    }
  }

  template <class Value, int count>
  static constexpr auto gather(const Term& term, int column_offset, auto where, int column_step = 1) {
    Value elements[count] = {};
    visit(OutputsOf<Value>{}, term.type, [&]<class T>(T) {
      const T* data = term.matrix<T>(where(0).batch) + Index{column_offset} * term.column_stride;
      const auto load = [&](int i) {
        const T* row = data + Index{where(i).row} * term.row_stride;
        return convert<Value>(row[Index{where(i).column * column_step} * term.column_stride]);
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
