// The product on the host: the definition that kernels are tested against.
module;
#include "core/api/addresses.hpp"
#include "core/api/formula_of.hpp"

#include <vector>
export module gemm:reference;

namespace gemm::detail {

// One batch of a view, as a packed row-major array of Sum.
template <class Sum> constexpr std::vector<Sum> widen(const AnyView& view, Index batch) {
  std::vector<Sum> wide(static_cast<std::size_t>(view.rows * view.columns));
  visit(Elements{}, view.type, [&]<class T>(T) {
    const View<const T> typed = view.as<T>().batch(view.batches == 1 ? 0 : batch);
    for (Index row = 0; row < view.rows; ++row)
      for (Index column = 0; column < view.columns; ++column) {
        Sum& element = wide[row * view.columns + column];
        element = convert<Sum>(static_cast<std::conditional_t<IsPacked<T>, int, T>>(typed(row, column)));
        if constexpr (IsComplex<Sum>) element = view.conjugate ? conj(element) : element;
      }
  });
  return wide;
}

// The sums along a side of D, and its largest magnitude.
class HostTally {
public:
  constexpr explicit HostTally(const Problem& problem)
      : options_(problem.options), of_columns_(problem.sums_columns()),
        length_(of_columns_ ? options_.sums.columns : options_.sums.rows),
        sums_(static_cast<std::size_t>(options_.sums.given() ? options_.sums.size() : 0)) {}

  constexpr void add(Position at, double value) {
    if (!sums_.empty()) sums_[at.batch * length_ + (of_columns_ ? at.column : at.row)] += value;
    const double magnitude = value < 0 ? -value : value;
    if (magnitude > largest_ || magnitude != magnitude) largest_ = magnitude; // NaN stays
  }

  template <std::floating_point Value> constexpr void store() const {
    const Term sums = term_of(options_.sums, Term::Use::tally);
    for (Index element = 0; element < std::ssize(sums_); ++element) {
      const auto index = static_cast<int>(element % length_);
      const auto batch = static_cast<int>(element / length_);
      sums.store(of_columns_ ? Position{0, index, batch} : Position{index, 0, batch},
                 static_cast<Value>(sums_[element]));
    }
    if (options_.amax.given()) term_of(options_.amax, Term::Use::tally).store({}, static_cast<Value>(largest_));
  }

private:
  const Options& options_;
  bool of_columns_;
  Index length_;
  std::vector<double> sums_;
  double largest_ = 0;
};

// One row of A times B.
template <class Sum>
constexpr std::vector<Sum> multiply_row(const Sum* a, const Sum* b, Index n, Index k, Popcount popcount) {
  std::vector<Sum> sums(static_cast<std::size_t>(n));
  for (Index i = 0; i < k; ++i) {
    const Sum left = a[i];
    const Sum* right = &b[i * n];
    if (popcount == Popcount::of_xor)
      for (Index j = 0; j < n; ++j) sums[j] = sums[j] + Sum(left == right[j] ? 0 : 1);
    else
      for (Index j = 0; j < n; ++j) sums[j] = multiply_add(left, right[j], sums[j]);
  }
  return sums;
}

// Sums in Sum, then hands each to the kernels' own epilogue as a Value.
template <class Sum, class Value> constexpr void multiply_on_host(const Problem& problem, const auto& functor) {
  const Formula formula = formula_of(problem);
  const Training training = training_of(problem);
  const Index k = problem.reads_operands() ? problem.k() : 0;
  HostTally tally(problem);
  for (int batch = 0; batch < problem.d.batches && !problem.d.empty(); ++batch) {
    const auto a = k > 0 ? widen<Sum>(problem.a, batch) : std::vector<Sum>();
    const auto b = k > 0 ? widen<Sum>(problem.b, batch) : std::vector<Sum>();
    for (int row = 0; row < problem.d.rows; ++row) {
      const auto sums = multiply_row(a.data() + row * k, b.data(), problem.n(), k, problem.options.popcount);
      for (int column = 0; column < problem.d.columns; ++column) {
        const int offset = column < training.up_gradients ? 0 : training.up_gradients;
        const auto where = [&](int) { return Position{row, column - offset, batch}; };
        const auto load = [&](Value(&out)[1], bool up) {
          out[0] = convert<Value>(sums[column - offset + (up ? formula.up_offset : 0)]);
        };
        Value value[1] = {};
        if constexpr (std::floating_point<Value>)
          formula.evaluate(
              value, formula.factor.read<Value>(), load, where, training, [](int) { return true; }, offset);
        else formula.evaluate<true>(value, formula.factor.read<Value>(), load, where);
        const auto result = static_cast<Value>(functor(value[0], Position{row, column, batch}));
        visit(OutputsOf<Value>{}, problem.d.type,
              [&]<class T>(T) { problem.d.as<T>()(row, column, batch) = convert<T>(result); });
        if constexpr (std::floating_point<Value>) tally.add({row, column, batch}, result);
      }
    }
  }
  if constexpr (std::floating_point<Value>) tally.store<Value>();
}

template <class Value> constexpr Status reference(const Problem& problem, const auto& functor) {
  GEMM_TRY(validate(problem));
  if (!std::is_constant_evaluated()) GEMM_TRY(validate_addresses(problem, Memory::host));
  return allocating([&] {
    if constexpr (IsComplex<Value>) multiply_on_host<c64, Value>(problem, functor);
    else if (format(problem.a.type).accumulator == Type::s32) multiply_on_host<std::int32_t, Value>(problem, functor);
    else multiply_on_host<double, Value>(problem, functor);
  });
}

} // namespace gemm::detail

export namespace gemm {

// As matmul, on host memory. It sums in double precision, or exactly for integers.
constexpr Status reference(const AnyView& a, const AnyView& b, const AnyMutableView& d, const Options& options = {}) {
  const detail::Problem problem{a, b, d, options};
  switch (d.type) {
  case Type::s32: return detail::reference<std::int32_t>(problem, detail::Identity{});
  case Type::f64: return detail::reference<double>(problem, detail::Identity{});
  case Type::c32: return detail::reference<c32>(problem, detail::Identity{});
  case Type::c64: return detail::reference<c64>(problem, detail::Identity{});
  default: return detail::reference<float>(problem, detail::Identity{});
  }
}

// With a user's own epilogue after the built-in one. D is a typed view or a HostMatrix.
template <class Output, class Functor>
constexpr Status reference(const AnyView& a, const AnyView& b, Output&& d, const Options& options,
                           const Functor& epilogue) {
  using Value = detail::ElementOf<detail::value_type([] {
    if constexpr (requires { d.view(); }) return decltype(d.view())::type;
    else return std::remove_cvref_t<Output>::type;
  }())>;
  if constexpr (detail::require_epilogue<Functor, Value>())
    return detail::reference<Value>({a, b, d, options}, epilogue);
  else return {};
}

} // namespace gemm
