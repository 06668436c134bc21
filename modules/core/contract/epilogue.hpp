// What happens to a sum on its way to D. Kernels and the host reference run this same code.
#pragma once

#include "../api/functor.hpp"
#include "../api/options.hpp"
#include "activation.hpp"

#include <utility>

namespace gemm {
namespace detail {

// A tensor that the epilogue reads. A stride of 0 broadcasts it.
struct Term {
  enum class Use { scale, bias, residual };

  AnyPointer data;
  Index batch_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
  Type type = Type::f32;
  Use use = Use::scale;
};

using VectorTypes = TypeList<bf16, f16, float>;

// The built-in epilogue of Options, in the form that a kernel takes. Its functions work on the values that one
// thread holds, with `where(i)` the Position of value i.
struct BuiltInEpilogue {
  Scalar alpha = 1;
  Scalar beta = 0;
  const float* tensor_scales[2] = {};
  Term terms[4] = {}; // scales first, the residual last
  int term_count = 0;
  int gate_terms = 0; // how many of the terms apply before gating
  Activation activation = Activation::none;
  int up_offset = 0; // from a gate column to its up column; 0 if not gated
  bool transposed = false;

  constexpr BuiltInEpilogue() = default;

  constexpr explicit BuiltInEpilogue(const Problem& problem)
      : alpha(problem.options.alpha), beta(problem.options.beta), activation(problem.options.activation),
        up_offset(problem.gated() ? static_cast<int>(problem.d.columns) : 0) {
    const Options& options = problem.options;
    int side = 0;
    for (const AnyView* scale : {&options.row_scale, &options.column_scale}) {
      // Folding a scale into alpha changes the rounding, and a row scale has one element only when M is 1.
      if (scale->size() == 1 && !options.batch_invariant) tensor_scales[side++] = scale->pointer.as<float>();
      else add(*scale, Term::Use::scale);
    }
    add(options.bias, Term::Use::bias);
    gate_terms = term_count;
    if (!beta.is_known_zero()) add(options.c, Term::Use::residual);
  }

  // For a kernel that computes the transpose of D.
  constexpr void transpose() {
    transposed = !transposed;
    for (Term& term : terms) std::swap(term.row_stride, term.column_stride);
  }

  // Whether every term is a scale or a bias, and of the VectorTypes.
  [[nodiscard]] constexpr bool only_vectors() const {
    for (int index = 0; index < term_count; ++index)
      if (terms[index].use == Term::Use::residual || bits(terms[index].type) < 16) return false;
    return true;
  }

  template <class Value> [[nodiscard]] constexpr Value factor() const {
    auto product = alpha.read<Value>();
    if constexpr (std::floating_point<Value>) {
      if (tensor_scales[0] != nullptr) product *= *tensor_scales[0];
      if (tensor_scales[1] != nullptr) product *= *tensor_scales[1];
    }
    return product;
  }

  // A factor of 0 discards the sum even if it is NaN, as in BLAS.
  template <class Value> static constexpr Value scaled(Value factor, Value sum) {
    if constexpr (std::integral<Value>) return multiply_add(factor, sum, 0);
    else return factor == Value(0) ? Value(0) : factor * sum;
  }

  // Fills `values` with results. `load_sums(values, up)` fetches the sums of the gate (or only) columns, or of
  // the up columns. The loops stay rolled, so that a kernel holds one copy of each step.
  template <bool can_gate, class Value, int count>
  constexpr void evaluate(Value (&values)[count], Value factor, auto load_sums, auto where) const {
    enum Pass { up_pass, main_pass, residual_pass }; // only a gated epilogue has the first and the last
    [[maybe_unused]] Value up_values[count] = {};
    const bool gated = can_gate && up_offset != 0;
#pragma unroll 1
    for (int pass = gated ? up_pass : main_pass; pass <= (gated ? residual_pass : main_pass); ++pass) {
      if (pass != residual_pass) {
        load_sums(values, pass == up_pass);
#pragma unroll
        for (Value& value : values) value = scaled(factor, value);
      }
      apply_terms(values, pass == residual_pass ? gate_terms : 0,
                  gated && pass != residual_pass ? gate_terms : term_count, pass == up_pass ? up_offset : 0, where);
      if (pass == main_pass) activate(activation, values);
      if constexpr (can_gate && std::floating_point<Value>) {
        if (!gated || pass == residual_pass) break;
#pragma unroll
        for (int i = 0; i < count; ++i) {
          if (pass == up_pass) up_values[i] = values[i];
          else values[i] *= up_values[i];
        }
      }
    }
  }

private:
  constexpr void add(const AnyView& view, Term::Use use) {
    if (view.empty()) return;
    const bool by_rows = view.order == Order::row_major;
    terms[term_count++] = {view.pointer,
                           view.batches == 1 ? 0 : view.batch_stride,
                           static_cast<int>(view.rows == 1 ? 0
                                            : by_rows      ? view.pitch
                                                           : 1),
                           static_cast<int>(view.columns == 1 ? 0
                                            : by_rows         ? 1
                                                              : view.pitch),
                           view.type,
                           use};
  }

  template <class Value, int count>
  constexpr void apply_terms(Value (&values)[count], int first, int last, int column_offset, auto where) const {
#pragma unroll 1
    for (int index = first; index < last; ++index) {
      const Term& term = terms[index];
      const Value weight = term.use == Term::Use::residual ? beta.read<Value>() : Value(1);
      if (weight == Value(0)) continue;
      Value operands[count] = {};
      visit(OutputsOf<Value>{}, term.type, [&]<class T>(T) {
        const T* data = term.data.as<T>() + where(0).batch * term.batch_stride +
                        Index{column_offset} * (transposed ? term.row_stride : term.column_stride);
        const auto load = [&](int i) {
          const T* row = data + Index{where(i).row} * term.row_stride;
          return convert<Value>(row[Index{where(i).column} * term.column_stride]);
        };
        if constexpr (sizeof(T) > 1) {
#pragma unroll
          for (int i = 0; i < count; ++i) operands[i] = load(i);
        } else { // rare, so kept small: a rolled loop cannot index registers, but can shift them
#pragma unroll 1
          for (int i = 0; i < count; ++i) {
#pragma unroll
            for (int j = 1; j < count; ++j) operands[j - 1] = operands[j];
            operands[count - 1] = load(i);
          }
        }
      });
      if (term.use == Term::Use::scale) {
#pragma unroll
        for (int i = 0; i < count; ++i) values[i] = values[i] * operands[i];
      } else {
#pragma unroll
        for (int i = 0; i < count; ++i) values[i] = multiply_add(weight, operands[i], values[i]);
      }
    }
  }
};

} // namespace detail
} // namespace gemm
