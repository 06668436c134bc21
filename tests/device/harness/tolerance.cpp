// How far a right result may be from the reference, and the choice of values that keeps this small.
module;
#include <algorithm>
#include <cmath>
#include <optional>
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
  if (!is_fp8(type) || (plan && plan->math != Math::wgmma)) return in_f32;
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

} // namespace

Spread operand_spread(const Case& test, Type type, Values values) {
  // f16 holds the integers up to 2048, which these sums miss by more than 12 standard deviations.
  return spread(type, values, !sums_in_f16(test) ? 3 : test.shape.k <= 4096 ? 2 : 1);
}

c64 fitted_alpha(const Case& test, Values values) {
  const bool could_saturate = bits(test.d.type) == 8 || (is_integer(test.a.type) && test.d.type != Type::s32);
  if (!could_saturate || test.given.a || test.shape.k == 0) return test.alpha;
  const auto k = static_cast<double>(test.shape.k);
  const bool cancels = !is_unsigned(test.a.type) || !is_unsigned(test.b.type);
  const double typical_sum = largest_product(test, values) * (cancels ? std::sqrt(k) : k) / 2;
  return test.alpha * c64(std::ldexp(32, -std::ilogb(typical_sum))); // a few results still saturate
}

Tolerance tolerance(const Case& test, Values values) {
  const Activation activation = test.options.activation;
  const bool exact = test.d.type == Type::s32 || (values == Values::integers && activation <= Activation::relu);
  if (exact) return {0, test.given.tolerance};

  const auto modulus = [](c64 number) { return std::abs(number.real) + std::abs(number.imag); };
  const auto largest = [&](const Term& term, double otherwise) {
    return term.span == Span::none ? otherwise : spread(term.type, values).largest;
  };
  const double product = modulus(fitted_alpha(test, values)) * largest(test.row_scale, 1) *
                         largest(test.column_scale, 1) * largest_product(test, values) *
                         static_cast<double>(test.shape.k);
  const double terms = largest(test.bias, 0) + modulus(test.beta) * spread(test.d.type, values).largest +
                       (test.route.own_epilogue ? spread(Type::f32, values).largest : 0);
  // The epilogue rounds a few times, on either side.
  double error = 8 * spacing(scalar_type(test.d.type)).relative * (product + terms);
  if (values == Values::reals) error += sum_error(test) * product;
  if (activation != Activation::none) error *= 1.2; // GELU's steepest slope is 1.13
  if (is_gated(activation)) error *= 1 + 2 * (product + terms);

  // Both sides then round to D's type, perhaps in opposite directions and in different binades.
  const auto [absolute, relative] = spacing(test.d.type);
  return {error * (1 + relative) + absolute, 1.25 * relative};
}

} // namespace harness
