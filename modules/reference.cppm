// The product on the host: the definition that kernels are tested against.
module;
#include "core/api/addresses.hpp"
#include "core/api/formula_of.hpp"

#include <vector>
export module gemm:reference;

namespace gemm::detail {

// One batch of a view, which is its only one if it has no more.
template <Element T, bool writable> constexpr auto matrix_of(const BasicAnyView<writable>& view, Index batch) {
  auto matrix = view.batch(view.batches == 1 ? 0 : batch).template as<T>();
  if (view.is_pointer_array())
    matrix.data = *reinterpret_cast<decltype(matrix.data) const*>(matrix.data) + view.past_pointers;
  return matrix;
}

// That batch as a packed row-major array of Sum.
template <class Sum> constexpr std::vector<Sum> widen(const AnyView& view, Index batch) {
  std::vector<Sum> wide(static_cast<std::size_t>(view.rows * view.columns));
  if (wide.empty()) return wide;
  visit(Elements{}, view.type, [&]<class T>(T) {
    const View<const T> typed = matrix_of<T>(view, batch);
    for (Index row = 0; row < view.rows; ++row)
      for (Index column = 0; column < view.columns; ++column) {
        Sum& element = wide[row * view.columns + column];
        element = convert<Sum>(static_cast<std::conditional_t<IsPacked<T>, int, T>>(typed(row, column)));
        if constexpr (IsComplex<Sum>) element = view.conjugate ? conj(element) : element;
      }
  });
  return wide;
}

// Applies an operand's block scales, if it has any. `place(index)` is an element's row of A or column of B, and its k.
template <class Sum>
constexpr void dequantize(std::vector<Sum>& wide, const ScalesOf<const float>& scales, int batch, auto place) {
  if constexpr (std::floating_point<Sum>) {
    for (Index index = 0; scales.data != nullptr && index < std::ssize(wide); ++index) {
      const auto [outer, k] = place(index);
      wide[index] *= scales.at(batch, static_cast<int>(outer), static_cast<int>(k / scale_block));
    }
  }
}

// One batch of packed weights, in the same form.
template <class Sum> constexpr std::vector<Sum> widen_weights(const AnyView& view, Index batch) {
  std::vector<Sum> wide(static_cast<std::size_t>(view.rows * view.columns));
  const PackedLayout layout(view.packing);
  const PackedMatrix matrix{layout,
                            view.pointer.as<std::uint8_t>() + (view.batches == 1 ? 0 : batch) * view.batch_stride};
  for (int k = 0; k < layout.k; ++k)
    for (int column = 0; column < layout.n; ++column)
      wide[(view.packing.permuted != 0 ? matrix.k_of_a(k) : k) * view.columns + column] =
          convert<Sum>(double{matrix.weight(k, column)} * matrix.factor(column));
  return wide;
}

// A row of the product's A over a range of K.
template <class Sum> constexpr std::vector<Sum> row_of_a(const Problem& problem, int batch, int row, Range k) {
  const AnyView& gather = problem.options.gather;
  const int source = gather.given() ? gather.pointer.as<std::int32_t>()[row] : row;
  if (source < 0 || source >= problem.a.rows || k.size() == 0) return std::vector<Sum>(k.size());
  std::vector<Sum> wide = widen<Sum>(problem.a.block(source, k.begin, 1, k.size()), batch);
  dequantize(wide, scales_of(problem).a, batch, [&](Index index) { return std::pair<Index, Index>(source, index); });
  return wide;
}

// Stores a row of D in e4m3, with their block scales.
constexpr void store_quantized(const Problem& problem, Position row, const std::vector<float>& results) {
  const auto count = static_cast<int>(results.size());
  for (int first = 0; first < count; first += scale_block) {
    const int last = min(first + scale_block, count);
    float largest = 0;
    for (int column = first; column < last; ++column) largest = larger_magnitude(largest, results[column]);
    const Quantizer quantize(largest);
    scales_of(problem).d.at(row.batch, row.row, first / scale_block) = quantize.scale();
    for (int column = first; column < last; ++column)
      matrix_of<e4m3>(problem.d, row.batch)(row.row, column) = quantize(results[column]);
  }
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
  const GroupEnds ends = ends_of(problem);
  const Groups groups = problem.options.groups;
  const auto store = [&](Position at, Value result) {
    visit(OutputsOf<Value>{}, problem.d.type,
          [&]<class T>(T) { matrix_of<T>(problem.d, at.batch)(at.row, at.column) = convert<T>(result); });
  };
  HostTally tally(problem);
  Range rows{0, groups == Groups::along_m ? 0 : static_cast<int>(problem.d.rows)};
  for (int batch = 0; batch < max(problem.d.batches, ends.count) && !problem.d.empty(); ++batch) {
    if (groups == Groups::along_m) rows = {rows.end, max(rows.end, ends.end(batch))};
    const Range k = !problem.reads_operands() || rows.size() == 0 ? Range{}
                    : groups == Groups::along_k                   ? ends.range(batch)
                                                                  : Range{0, static_cast<int>(problem.k())};
    auto b = problem.b.is_packed() && k.size() > 0
                 ? widen_weights<Sum>(problem.b, batch)
                 : widen<Sum>(problem.b.block(k.begin, 0, k.size(), problem.n()), batch);
    dequantize(b, scales_of(problem).b, batch,
               [&](Index index) { return std::pair(index % problem.n(), index / problem.n()); });
    for (int row = rows.begin; row < rows.end; ++row) {
      const auto a = row_of_a<Sum>(problem, batch, row, k);
      const auto sums = multiply_row(a.data(), b.data(), problem.n(), k.size(), problem.options.popcount);
      std::vector<float> to_quantize;
      for (int column = 0; column < problem.d.columns; ++column) {
        const int offset = column < training.up_gradients ? 0 : training.up_gradients;
        const auto where = [&](int) { return Position{row, column - offset, batch}; };
        const auto load = [&](Value(&out)[1], bool up) {
          out[0] = convert<Value>(sums[(column - offset) * formula.gate_step + (up ? formula.up_offset : 0)]);
        };
        Value value[1] = {};
        if constexpr (std::floating_point<Value>)
          formula.evaluate(
              value, formula.factor.read<Value>(), load, where, training, [](int) { return true; }, offset);
        else formula.evaluate<true>(value, formula.factor.read<Value>(), load, where);
        const auto result = static_cast<Value>(functor(value[0], Position{row, column, batch}));
        if (problem.quantizes()) to_quantize.push_back(convert<float>(result));
        else store({row, column, batch}, result);
        if constexpr (std::floating_point<Value>) tally.add({row, column, batch}, result);
      }
      store_quantized(problem, {row, 0, batch}, to_quantize);
    }
  }
  for (int row = rows.end; row < problem.d.rows && problem.options.zero_ungrouped_rows; ++row)
    for (int column = 0; column < problem.d.columns; ++column) store({row, column}, Value(0));
  if constexpr (std::floating_point<Value>) tally.store<Value>();
}

template <class Value> constexpr Status reference(const Problem& problem, const auto& functor) {
  GEMM_TRY(validate(problem));
  if (problem.options.epilogue != nullptr)
    return unsupported("the reference cannot compile an epilogue's text: give it a functor");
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
