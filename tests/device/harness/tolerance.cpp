// How far a right result may be from the reference, and the choice of values that keeps this small.
module;
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>
module harness;

namespace harness {
namespace {

bool sums_in_f16(const Case& test) { return test.route.plan && test.route.plan->accumulator == Type::f16; }

// The most that one product of elements can be.
double largest_product(const Case& test, Values values) {
  return operand_spread(test, test.a.type, values).largest * operand_spread(test, test.b.type, values).largest *
         (is_complex(test.a.type) ? 2 : 1);
}

// The error of a sum, relative to K times the largest product. With random signs a partial sum grows as the square
// root of K, so this holds even for tensor cores, whose every step truncates.
double sum_error(const Case& test) {
  const std::optional<Plan>& plan = test.route.plan;
  const Type type = test.a.type;
  const auto summed = [](double unit, Index k) { return unit * (8 + std::sqrt(static_cast<double>(k))); };
  const Index k = test.shape.k;
  if (is_integer(type)) return 0;
  if (type == Type::f64 || type == Type::c64) return summed(0x1p-52, k);
  if (sums_in_f16(test)) return summed(0x1p-12, k);
  const double in_f32 = summed(0x1p-23, k);
  if (plan ? plan->a.type == Type::tf32 : test.options.tf32) return in_f32 + 0x1p-9; // each operand loses 13 bits
  if (!is_fp8(type) || (plan && plan->math == Math::simt)) return in_f32;
  const bool fast = plan ? plan->fast_accumulation : test.options.fast_accumulation;
  return in_f32 + summed(0x1p-13, fast ? k : std::min<Index>(k, 128));
}

// The distance between neighbouring values of an output type.
Tolerance spacing(Type type) {
  switch (type) {
  case Type::f16: return {0x1p-24, 0x1p-10};
  case Type::bf16: return {0, 0x1p-7};
  case Type::e4m3: return {0x1p-9, 0x1p-3};
  case Type::e5m2: return {0x1p-16, 0x1p-2};
  case Type::s8: return {1, 0};
  case Type::f64:
  case Type::c64: return {0, 0x1p-52};
  default: return {0, 0x1p-23};
  }
}

double modulus(c64 number) { return std::abs(number.real) + std::abs(number.imag); }

// The most that the parts of the epilogue can be.
struct Largest {
  double product = 0; // with alpha and the scales
  double terms = 0;   // all that is added

  Largest(const Case& test, Values values) {
    const auto largest = [&](const Term& term, double otherwise) {
      return term.span == Span::none ? otherwise : spread(term.type, values).largest;
    };
    product = modulus(fitted_alpha(test, values)) * largest(test.row_scale, 1) * largest(test.column_scale, 1) *
              largest_product(test, values) * static_cast<double>(test.shape.k);
    const double weight = modulus(test.beta) + (test.residual || test.residual_in_place ? 1 : 0);
    terms = largest(test.bias, 0) + weight * spread(test.d.type, values).largest +
            (test.route.own_epilogue ? spread(Type::f32, values).largest : 0);
  }
};

// The relative error of the epilogue's arithmetic, which rounds a few times on either side.
double rounding(const Case& test) { return 8 * spacing(scalar_type(test.d.type)).relative; }

// The error of a value on its way into the activation.
double input_error(const Case& test, Values values) {
  const Largest largest(test, values);
  return rounding(test) * (largest.product + largest.terms) +
         (values == Values::reals ? sum_error(test) * largest.product : 0);
}

constexpr double steepest_slope = 1.2; // of any activation: GELU's is 1.13

// The error of a value on its way out of the activation, or of its derivative.
double output_error(const Case& test, Values values) {
  const Activation activation = test.options.activation;
  const Largest largest(test, values);
  const double error = input_error(test, values) * (activation != Activation::none ? steepest_slope : 1);
  if (!is_gated(activation)) return error;
  const double shift = activation == Activation::clamped_swiglu ? 1 : 0; // of the up value
  return error *
         (shift + (test.gradient_at ? saved_spread(test, values).largest : 1 + 2 * (largest.product + largest.terms)));
}

// The error of adding up results along a side of D, relative to their sum. It matters when they have one sign, as after
// a ReLU or under a bias. On the GPU a result passes through at most 42 + added / 256 additions (see total.cuh), and
// the reference adds them all in turn, in f64.
double tally_error(const Case& test, double added) {
  return (42 + added / 256) * spacing(scalar_type(test.d.type)).relative / 2 + added * 0x1p-53;
}

// Both sides then round to `type`, perhaps in opposite directions and in different binades.
Tolerance after_rounding(double error, Type type) {
  const Tolerance step = spacing(type);
  return {error * (1 + step.relative) + step.absolute, 1.25 * step.relative};
}

// A matrix in the type that the epilogue computes in, so that nothing is rounded to D's.
class Unrounded {
public:
  Unrounded(Type output, Index rows, Index columns, Index batches)
      : storage_(static_cast<std::size_t>(rows * columns * batches)),
        view_(AnyMutableView(scalar_type(output), storage_.data(), rows, columns).batched(batches, rows * columns)) {}
  Unrounded(const Unrounded&) = delete;

  // A copy of an input that has D's type.
  explicit Unrounded(const AnyView& input) : Unrounded(input.type, input.rows, input.columns, input.batches) {
    AnyMutableView source(input.type, const_cast<void*>(input.data()), input.rows, input.columns, input.order,
                          input.pitch);
    source = source.batched(input.batches, input.batch_stride);
    fill(view_, [&](Index row, Index column, Index batch) { return get(source, row, column, batch).real; });
  }

  [[nodiscard]] const AnyMutableView& view() const { return view_; }
  double operator()(Index row, Index column, Index batch) const { return get(view_, row, column, batch).real; }

private:
  std::vector<double> storage_;
  AnyMutableView view_;
};

// The reference's gate and up values of a gated product, and its result before that is rounded.
struct GatedValues {
  Unrounded inputs;
  Unrounded results;
  bool known = false;

  GatedValues(const Call& call, bool own_epilogue)
      : inputs(call.d.type, call.d.rows, call.b.columns, call.d.batches),
        results(call.d.type, call.d.rows, call.d.columns, call.d.batches) {
    Call only_d = call;
    only_d.options.pre_activation = only_d.options.sums = only_d.options.amax = {};
    Call before = only_d;
    before.d = inputs.view();
    before.options.beta = 0;
    before.options.c = before.options.residual = {};
    before.options.activation = Activation::none;
    before.options.interleaved_gates = false;

    Call after = only_d;
    after.d = results.view();
    std::optional<Unrounded> c;
    std::optional<Unrounded> residual;
    after.options.c = call.options.beta.is_known_zero() ? AnyView{} : c.emplace(call.options.c).view();
    if (call.options.residual.given()) after.options.residual = residual.emplace(call.options.residual).view();
    known = oracle(before, false).ok() && oracle(after, own_epilogue).ok();
  }
};

// Carries the errors of each element's own gate and up values through activation(gate) * up.
Formula gated_tolerance(const Case& test, Values values, const Call& call) {
  const auto gated = std::make_shared<const GatedValues>(call, test.route.own_epilogue);
  if (!gated->known) return constant(-1); // which fails every element
  // An activation is the gate times a factor from 0 to 1. For narrow outputs that factor may come from instructions
  // such as tanh.approx, which are good to 2^-11.
  const double factor_error = bits(test.d.type) <= 16 ? 0x1p-10 : 4 * rounding(test);
  return [gated, factor_error, d = call.d, error = input_error(test, values), unit = rounding(test),
          terms = Largest(test, values).terms, interleaved = test.options.interleaved_gates,
          clamped = test.options.activation == Activation::clamped_swiglu](Index row, Index column, Index batch) {
    const double gate_value = gated->inputs(row, interleaved ? 2 * column : column, batch);
    const double up_value = std::abs(gated->inputs(row, interleaved ? 2 * column + 1 : d.columns + column, batch));
    const double gate = std::abs(clamped ? std::min(gate_value, 7.0) : gate_value) + error;
    const double up = (clamped ? std::min(up_value, 7.0) + 1 : up_value) + error;
    const double most = (steepest_slope * error + factor_error * gate) * up + gate * error + unit * (gate * up + terms);
    // A right result is the rounding of some value in this range, which for a narrow type often leaves only one.
    const double result = gated->results(row, column, batch);
    const double expected = get(d, row, column, batch).real;
    return std::max(rounded(d.type, result + most) - expected, expected - rounded(d.type, result - most));
  };
}

// An element of a quantised D moves with its own error, and with that of the largest in its block.
Formula quantized_tolerance(const Case& test, Values values, const Call& call) {
  return [d = call.d, scales = call.options.d_block_scales, error = output_error(test, values)](Index row, Index column,
                                                                                                Index batch) {
    const double scale = get(scales, row, column / 128, batch).real; // NaN for a row in no group
    const Tolerance bound = after_rounding(scale > 0 ? 2 * error / scale : 0, d.type);
    return bound.absolute + bound.relative * std::abs(get(d, row, column, batch).real);
  };
}

bool is_exact(const Case& test, Values values) {
  return test.d.type == Type::s32 || (values == Values::integers && test.options.activation <= Activation::relu);
}

} // namespace

Spread operand_spread(const Case& test, Type type, Values values) {
  // f16 holds the integers up to 2048, which these sums miss by more than 12 standard deviations.
  return spread(type, values, !sums_in_f16(test) ? 3 : test.shape.k <= 4096 ? 2 : 1);
}

Spread saved_spread(const Case& test, Values values) {
  return spread(test.gradient_at->type, values, test.options.activation == Activation::clamped_swiglu ? 9 : 3);
}

c64 fitted_alpha(const Case& test, Values values) {
  const bool could_saturate = bits(test.d.type) == 8 || (is_integer(test.a.type) && test.d.type != Type::s32);
  if (!could_saturate || test.given.a || test.shape.k == 0) return test.alpha;
  const auto k = static_cast<double>(test.shape.k);
  const bool cancels = !is_unsigned(test.a.type) || !is_unsigned(test.b.type);
  const double typical_sum = largest_product(test, values) * (cancels ? std::sqrt(k) : k) / 2;
  return test.alpha * c64(std::ldexp(32, -std::ilogb(typical_sum))); // a few results still saturate
}

Tolerance worst_case_tolerance(const Case& test, Values values) {
  if (is_exact(test, values)) return {0, test.given.tolerance};
  return after_rounding(output_error(test, values), test.d.type);
}

Tolerance tolerance_beside_d(const Case& test, Values values, AnyMutableView Options::* output, Type type) {
  if (output == &Options::pre_activation) return after_rounding(input_error(test, values), type);
  if (output == &Options::d_block_scales)
    return is_exact(test, values) ? Tolerance{} : after_rounding(output_error(test, values) / 448, type);
  if (output == &Options::amax) return after_rounding(output_error(test, values), type);
  // The bound on each element is far above its usual error, so those of a sum may be taken to add up at random.
  const auto added = static_cast<double>(test.sums.span == Span::columns ? test.shape.m : 2 * test.shape.n);
  Tolerance bound = after_rounding(output_error(test, values) * std::sqrt(added), type);
  bound.relative += tally_error(test, added);
  return bound;
}

Tolerance tolerance(const Case& test, Values values, const Call& call) {
  if (test.d_block_scales && !is_exact(test, values)) return {.each = quantized_tolerance(test, values, call)};
  if (!is_gated(test.options.activation) || test.gradient_at || test.given.d || call.d.empty())
    return worst_case_tolerance(test, values);
  return {.each = gated_tolerance(test, values, call)};
}

} // namespace harness
