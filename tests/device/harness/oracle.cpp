// The expected result: gemm::reference, called on blocks of D that fit a core's cache.
module;
#include "own_epilogue.hpp"

#include <algorithm>
#include <mutex>
module harness;

namespace harness {
namespace {

struct Interval {
  Index first = 0;
  Index count = 0;
};

// Cuts 0 .. size - 1 into steps.
struct Cut {
  Index size;
  Index step;

  [[nodiscard]] Index pieces() const { return (size + step - 1) / step; }
  [[nodiscard]] Interval piece(Index index) const { return {index * step, std::min(step, size - index * step)}; }
};

// A side of extent 1 may be broadcast, and so stays whole.
template <class AView> AView part(const AView& view, Interval rows, Interval columns, Interval batches) {
  if (!view.given()) return view;
  const auto within = [](Interval interval, Index extent) { return extent == 1 ? Interval{0, 1} : interval; };
  rows = within(rows, view.rows);
  columns = within(columns, view.columns);
  batches = within(batches, view.batches);
  return view.block(rows.first, columns.first, rows.count, columns.count).batch(batches.first, batches.count);
}

// MaskedSum on a block of D.
struct Shifted {
  MaskedSum functor;
  Position origin;

  float operator()(float value, Position at) const {
    return functor(value, {origin.row + at.row, origin.column + at.column, origin.batch + at.batch});
  }
};

Status multiply(const Call& call, bool own_epilogue, Position origin = {}) {
  const auto& [a, b, d, options, addend] = call;
  if (!own_epilogue) return reference(a, b, d, options);
  const Shifted functor{{addend}, origin};
  // Those kernels all write f16, and the tolerance asks for the result before it is rounded.
  if (d.type == Type::f32) return reference(a, b, d.as<float>(), options, functor);
  return reference(a, b, d.as<f16>(), options, functor);
}

Status multiply_block(const Call& call, bool own_epilogue, Interval rows, Interval columns, Interval batches) {
  const Interval depth{0, call.a.columns};
  const Interval b_columns = is_gated(call.options.activation) ? Interval{0, call.b.columns} : columns;
  const AnyView a = part(call.a, rows, depth, batches);
  const AnyView b = part(call.b, depth, b_columns, batches);
  const AnyMutableView d = part(call.d, rows, columns, batches);
  Options options = call.options;
  for (AnyView* term : {&options.c, &options.residual}) *term = part(*term, rows, columns, batches);
  for (AnyView* term : {&options.bias, &options.row_scale, &options.column_scale})
    *term = part(*term, rows, b_columns, batches);
  const Position origin{static_cast<int>(rows.first), static_cast<int>(columns.first), static_cast<int>(batches.first)};
  return multiply({a, b, d, options, call.addend}, own_epilogue, origin);
}

} // namespace

Status oracle(const Call& call, bool own_epilogue) {
  const AnyMutableView& d = call.d;
  if (d.empty()) return reference(call.a, call.b, d, call.options);
  const bool in_blocks = call.options.a_block_scales.given() || call.options.d_block_scales.given();
  if (trains(call.options) || in_blocks || call.options.groups != Groups::none) return multiply(call, own_epilogue);
  constexpr Index products_per_thread = 1 << 24;
  const Index products = d.rows * call.b.columns * (call.a.columns + 32); // the epilogue costs about 32 of them
  const Cut rows{d.rows, 256};
  const Cut columns{d.columns, is_gated(call.options.activation) ? d.columns : 128};
  const Cut batches{d.batches, std::max<Index>(products_per_thread / products, 1)};
  const Index blocks = rows.pieces() * columns.pieces() * batches.pieces();
  const Index tasks = std::clamp<Index>(products * d.batches / products_per_thread, 1, blocks);

  std::mutex mutex;
  Status failure;
  in_parallel(tasks, [&](Index task) {
    for (Index block = task; block < blocks; block += tasks) {
      const Status status = multiply_block(call, own_epilogue, rows.piece(block % rows.pieces()),
                                           columns.piece(block / rows.pieces() % columns.pieces()),
                                           batches.piece(block / rows.pieces() / columns.pieces()));
      const std::scoped_lock lock(mutex);
      if (!status) failure = status;
    }
  });
  return failure;
}

} // namespace harness
