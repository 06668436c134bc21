module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <iterator>
#include <limits>
#include <list>
#include <string>
#include <vector>
module harness;

namespace harness {
namespace {

Index output_columns(const Case& test) {
  if (!is_gated(test.options.activation)) return test.shape.n;
  return test.gradient_at ? 2 * test.shape.n : test.shape.n / 2;
}

// The groups, or the batches.
Index products(const Case& test) { return test.ends.empty() ? test.shape.batches : std::ssize(test.ends); }
Index batches_of_d(const Case& test) { return test.options.groups == Groups::along_m ? 1 : products(test); }

constexpr Layout indices{.type = Type::s32, .alignment = 1, .offset = 1};

AnyMutableView without_memory(const Layout& layout, Index rows, Index columns, Index batches) {
  const AnyMutableView view = place(layout, rows, columns, batches);
  return layout.pointer_array ? behind(nullptr, view) : view;
}

AnyMutableView backwards(const AnyMutableView& view) {
  return view.batch(view.batches - 1).batched(view.batches, -view.batch_stride);
}

// A vector of `span`, in a matrix.
Layout layout_of(const Term& term) {
  const bool by_rows = (term.span == Span::rows) == term.strided;
  return {.type = term.type,
          .order = by_rows ? Order::row_major : Order::column_major,
          .alignment = 1,
          .padding = term.strided ? 2 : 0,
          .offset = term.offset,
          .batches = term.batched ? Batches::consecutive : Batches::single};
}

Index blocks_in(Index extent, Index side) { return (extent + side - 1) / side; }

// Calls `body(label, member, layout, rows, columns)` for each output that the case has besides D.
void for_each_output_beside_d(const Case& test, auto body) {
  if (test.pre_activation)
    body("pre_activation", &Options::pre_activation, *test.pre_activation, test.shape.m, test.shape.n);
  Term sums = test.sums;
  sums.batched = true;
  if (sums.span != Span::none)
    body("sums", &Options::sums, layout_of(sums), sums.span == Span::rows ? test.shape.m : 1,
         sums.span == Span::columns ? output_columns(test) : 1);
  if (test.amax) body("amax", &Options::amax, layout_of({.type = scalar_type(test.d.type)}), 1, 1);
  if (!test.d_block_scales) return;
  Layout scales = *test.d_block_scales;
  scales.type = Type::f32;
  body("d_block_scales", &Options::d_block_scales, scales, test.shape.m, blocks_in(output_columns(test), 128));
}

Layout residual_layout(const Case& test) {
  Layout layout = test.residual_in_place ? test.d : test.residual.value_or(test.d);
  layout.type = test.d.type;
  return layout;
}

} // namespace

Call outline(const Case& test) {
  const auto [m, n, k, batches] = test.shape;
  const auto like_d = [&](const Layout& layout) {
    return without_memory(layout, test.shape.m, output_columns(test), batches_of_d(test));
  };
  Call call{without_memory(test.a, test.gather ? test.gather->rows : m, k, batches),
            without_memory(test.b, k, n, test.options.groups == Groups::along_m ? std::ssize(test.ends) : batches),
            like_d(test.d), test.options};
  call.options.alpha = test.alpha;
  call.options.beta = test.beta;
  call.options.c = like_d(test.c.value_or(test.d));
  if (test.residual || test.residual_in_place) call.options.residual = like_d(residual_layout(test));
  if (test.gradient_at) call.options.gradient_at = like_d(*test.gradient_at);
  for_each_output_beside_d(test, [&](const char*, auto member, const Layout& layout, Index rows, Index columns) {
    call.options.*member = place(layout, rows, columns, batches_of_d(test));
  });
  if (const auto& blocks = test.blocks) {
    call.options.a_block_scales = place(blocks->a, blocks_in(call.a.rows, blocks->rows), blocks_in(k, 128), batches);
    call.options.b_block_scales = place(blocks->b, blocks_in(k, 128), blocks_in(n, blocks->columns), products(test));
  }
  if (!test.ends.empty()) call.options.ends = place(indices, 1, std::ssize(test.ends), 1);
  if (test.gather) call.options.gather = place(indices, 1, m, 1);
  return call;
}

Trial::Trial(const Case& test, Values values)
    : test_(test), values_(values), line_(line_of(test, values)), host_(outline(test)), device_(host_) {
  device_.options.stream = stream();
  d_ = &add_like_d(test.d);
  device_.d = on_device(test.d, d_->device());
  add_operands();
  add_block_scales();
  add_c();
  add_term(&Options::bias, test.bias, test.given.bias);
  add_term(&Options::row_scale, test.row_scale);
  add_term(&Options::column_scale, test.column_scale);
  add_residual();
  add_training();
  add_groups();
  add_scalar(&Options::alpha, fitted_alpha(test, values));
  add_scalar(&Options::beta, test.beta);
  if (test.route.own_epilogue) {
    Tensor& addend = add({.type = Type::f32, .alignment = 1}, test.shape.m, output_columns(test), products(test));
    fill_in(addend.host(), {}, spread(Type::f32, values), 0);
    host_.addend = addend.host().as<float>();
    device_.addend = addend.device().as<float>();
  }
  if (test.scratch != Scratch::pool) add_workspace();
  for (const Tensor& tensor : tensors_) tensor.upload();
}

Tensor& Trial::add(const Layout& layout, Index rows, Index columns, Index batches, std::byte junk) {
  return tensors_.emplace_back(layout, rows, columns, batches, test_.tight, junk);
}

Tensor& Trial::add_like_d(const Layout& layout) {
  return add(layout, test_.shape.m, output_columns(test_), batches_of_d(test_));
}

// `view` as the call takes it.
AnyMutableView Trial::on_device(const Layout& layout, const AnyMutableView& view) {
  if (!layout.pointer_array) return view;
  Tensor& array = add({.type = Type::f64, .alignment = 1, .offset = 1}, 1, view.batches); // f64 has a pointer's size
  for (Index batch = 0; batch < view.batches; ++batch)
    array.host().as<double>()(0, batch) = std::bit_cast<double>(view.batch(batch).data());
  return behind(array.device().data(), view);
}

void Trial::fill_in(const AnyMutableView& view, const Formula& formula, Spread spread, int salt) const {
  if (formula) fill(view, formula);
  else fill(view, spread, scramble(scramble(test_.seed) + static_cast<std::uint64_t>(salt) + 1));
}

void Trial::add_operands() {
  add_operand(&Call::a, test_.a, test_.given.a, 1, poison);
  if (test_.weights && !host_.b.empty()) return add_weights();
  // Equal junk on both sides would cancel under xor.
  add_operand(&Call::b, test_.b, test_.given.b, 2, is_integer(test_.b.type) ? std::byte{0x5b} : poison);
}

void Trial::add_operand(AnyView Call::* member, const Layout& layout, const Formula& formula, int salt,
                        std::byte junk) {
  const AnyView extents = host_.*member;
  if (extents.empty()) { // it stays null
    (device_.*member).pointer = {};
    host_.*member = place(layout, extents.rows, extents.columns, extents.batches);
    return;
  }
  const auto add_filled = [&](const auto& arranged) -> Tensor& {
    Tensor& tensor = add(layout, extents.rows, extents.columns, extents.batches, junk);
    if (test_.alpha != c64(0))
      fill_in(arranged(tensor.host()), formula, operand_spread(test_, layout.type, values_), salt);
    return tensor;
  };
  Tensor& tensor = add_filled(std::identity{});
  const bool is_a = member == &Call::a;
  const bool along_k = test_.options.groups == Groups::along_k;
  if (!test_.ends.empty() && !layout.pitch && !is_integer(layout.type) && (along_k || (is_a && !test_.gather)))
    plant_nans(along_k && is_a ? tensor.host().transposed() : tensor.host());
  host_.*member = tensor.host();
  // The pointers fall, in a copy, so that no stride can stand in for them.
  device_.*member =
      layout.pointer_array ? on_device(layout, backwards(add_filled(backwards).device())) : tensor.device();
}

// The groups divide the rows of `operand`.
void Trial::plant_nans(const AnyMutableView& operand) const {
  const auto spoil = [&](Index begin, Index end) {
    fill(operand.block(begin, 0, end - begin, operand.columns), constant(std::numeric_limits<double>::quiet_NaN()));
  };
  spoil(grouped_extent(test_), operand.rows);
  for (std::size_t group = 1; test_.nan_in_odd_groups && group < test_.ends.size(); group += 2)
    spoil(test_.ends[group - 1], test_.ends[group]);
}

void Trial::add_indices(AnyView Options::* member, const Formula& formula) {
  Tensor& tensor = add(indices, 1, (host_.options.*member).columns);
  fill(tensor.host(), formula);
  host_.options.*member = tensor.host();
  device_.options.*member = tensor.device();
}

void Trial::add_groups() {
  if (!test_.ends.empty()) add_indices(&Options::ends, [&](Index, Index group, Index) { return test_.ends[group]; });
  if (!test_.gather) return;
  add_indices(&Options::gather, [&, gather = *test_.gather](Index, Index row, Index) {
    Dice dice(static_cast<Index>(test_.seed), row);
    const bool bad = gather.bad_indices && dice.percent(33);
    return static_cast<double>(bad ? dice.one_of<Index>({-1, gather.rows, INT32_MAX, INT32_MIN, 1 << 26})
                                   : dice.below(gather.rows));
  });
}

// No scale is above 1, so the bounds on the errors hold as they are. Powers of two keep the sums of integers exact.
void Trial::add_block_scales() {
  if (!test_.blocks) return;
  const auto add_side = [&](AnyView Options::* member, const Layout& layout, const Formula& given, Index salt) {
    const Formula drawn = [&](Index row, Index column, Index batch) {
      Dice dice(static_cast<Index>(test_.seed) + salt, batch << 46 ^ row << 23 ^ column);
      return values_ == Values::integers ? dice.one_of({1.0, 0.5, 0.25, -1.0})
                                         : static_cast<double>(300 + dice.below(700)) / 1000;
    };
    const AnyView extents = host_.options.*member;
    Tensor& tensor = add(layout, extents.rows, extents.columns, extents.batches);
    fill(tensor.host(), given ? given : drawn);
    host_.options.*member = tensor.host();
    device_.options.*member = tensor.device();
  };
  add_side(&Options::a_block_scales, test_.blocks->a, test_.given.a_block_scales, 1);
  add_side(&Options::b_block_scales, test_.blocks->b, test_.given.b_block_scales, 2);
}

void Trial::add_c() {
  const bool read = test_.beta != c64(0);
  host_.options.c = device_.options.c = {};
  if (!read && !test_.c && !test_.in_place && !test_.scalars_on_device) return;
  const Layout layout = test_.c.value_or(test_.d);
  Tensor& c = test_.in_place ? *d_ : add_like_d(layout);
  if (read) fill_in(c.host(), test_.given.c, spread(test_.d.type, values_), 3);
  host_.options.c = c.host();
  device_.options.c = test_.in_place ? device_.d : on_device(layout, c.device());
}

void Trial::add_residual() {
  if (!test_.residual && !test_.residual_in_place) return;
  const Layout layout = residual_layout(test_);
  Tensor& residual = test_.residual_in_place ? *d_ : add_like_d(layout);
  fill_in(residual.host(), {}, spread(test_.d.type, values_), 100);
  host_.options.residual = residual.host();
  device_.options.residual = test_.residual_in_place ? device_.d : on_device(layout, residual.device());
}

void Trial::add_training() {
  for_each_output_beside_d(test_, [&](const char* label, auto member, const Layout& layout, Index rows, Index columns) {
    Tensor& tensor = add(layout, rows, columns, batches_of_d(test_));
    beside_d_.push_back({label, member, &tensor});
    device_.options.*member = tensor.device();
  });
  if (!test_.gradient_at) return;
  Tensor& saved = add_like_d(*test_.gradient_at);
  fill_in(saved.host(), {}, saved_spread(test_, values_), 101);
  host_.options.gradient_at = saved.host();
  device_.options.gradient_at = saved.device();
}

void Trial::add_term(AnyView Options::* member, const Term& term, const Formula& formula) {
  if (term.span == Span::none) return;
  Tensor& tensor = add(layout_of(term), term.span == Span::rows ? test_.shape.m : 1,
                       term.span == Span::columns ? test_.shape.n : 1, products(test_));
  fill_in(tensor.host(), formula, spread(term.type, values_), 4 + static_cast<int>(tensors_.size()));
  host_.options.*member = tensor.host();
  device_.options.*member = tensor.device();
}

void Trial::add_scalar(Scalar Options::* member, c64 value) {
  host_.options.*member = device_.options.*member = value;
  if (!test_.scalars_on_device) return;
  Tensor& cell = add({.type = scalar_type(test_.d.type), .offset = 1, .batches = Batches::single}, 1, 1);
  set(cell.host(), 0, 0, value);
  device_.options.*member = scalar_at(cell.device());
}

void Trial::add_workspace() {
  const std::size_t needed = test_.route.workspace_bytes(device_);
  workspace_ = &add({.type = Type::u8, .offset = 16, .batches = Batches::single}, 1, static_cast<Index>(needed));
  const bool shortened = test_.scratch == Scratch::one_byte_short && needed > 0;
  device_.options.workspace = {workspace_->device().data(), needed - (shortened ? 1 : 0)};
}

Status Trial::launch() const {
  must(cudaStreamSynchronize(stream())); // the uploads need no Turn
  const Turn turn(line_);
  Status status = test_.route.launch(device_);
  must(cudaStreamSynchronize(stream()));
  return status;
}

Bytes Trial::download_beside_d() const {
  Bytes all;
  for (const Output& output : beside_d_) std::ranges::copy(output.tensor->download(), std::back_inserter(all));
  return all;
}

std::string Trial::run() {
  if (!packing_) return "pack REFUSED: " + packing_.message();
  Bytes first;
  Bytes first_beside_d;
  for (int count = 1; count <= test_.runs; ++count) {
    if (count > 1) d_->upload(); // the workspace stays as the last run left it
    const Status status = launch();
    if (test_.refusal) return judge_refusal(status);
    if (!status) return "REFUSED: " + status.message();
    if (count == 1 && test_.runs > 1) first = d_->download();
    if (count == 1 && test_.runs > 1) first_beside_d = download_beside_d();
    if (count == 1) continue;
    if (!same(download_beside_d(), first_beside_d))
      return "run " + std::to_string(count) + " DIFFERS from the first beside D";
    if (const Bytes again = d_->download(); !same(again, first))
      return "run " + std::to_string(count) + " DIFFERS from the first: " + d_->difference(again, first, {});
  }
  return judge();
}

std::string Trial::judge() {
  Bytes expected = d_->image();
  host_.d = d_->in(expected);
  std::list<Bytes> expected_beside_d;
  for (const Output& output : beside_d_)
    host_.options.*output.member = output.tensor->in(expected_beside_d.emplace_back(output.tensor->image()));
  const bool all_rows = test_.options.groups != Groups::along_m || test_.options.zero_ungrouped_rows;
  if (test_.given.d)
    fill(host_.d.block(0, 0, all_rows ? host_.d.rows : grouped_extent(test_), host_.d.columns), test_.given.d);
  else if (const Status status = oracle(host_, test_.route.own_epilogue); !status)
    return "the reference REFUSED: " + status.message();
  std::string fault = d_->difference(d_->download(), expected, tolerance(test_, values_, host_));
  for (auto image = expected_beside_d.begin(); const auto& [label, member, tensor] : beside_d_) {
    const Tolerance allowed = tolerance_beside_d(test_, values_, member, (host_.options.*member).type);
    const std::string wrong = tensor->difference(tensor->download(), *image++, allowed);
    if (!wrong.empty()) fault.append(fault.empty() ? "in " : "; in ").append(label).append(", ").append(wrong);
  }
  if (!fault.empty() || workspace_ == nullptr) return fault;
  fault = workspace_->stray_writes(workspace_->download());
  return fault.empty() ? fault : "around the workspace, " + fault;
}

std::string Trial::judge_refusal(const Status& status) const {
  Refusal refusal = test_.refusal.value_or(Refusal{});
  if (const std::size_t given = device_.options.workspace.bytes; test_.scratch == Scratch::one_byte_short)
    refusal.words = {std::to_string(given), std::to_string(given + 1)};
  const std::string message = status.message();
  if (status.code() != refusal.code)
    return "CODE " + std::to_string(static_cast<int>(status.code())) + " instead of " +
           std::to_string(static_cast<int>(refusal.code)) + ": " + message;
  for (const std::string& word : refusal.words)
    if (message.find(word) == std::string::npos) return ("the MESSAGE lacks \"" + word).append("\": ").append(message);
  return same(d_->download(), d_->image()) ? "" : "a refused call WROTE to D";
}

Bytes Trial::result() const {
  Bytes image = d_->download();
  const AnyMutableView view = d_->in(image);
  const Index size = bits(view.type) / 8;
  Bytes elements(static_cast<std::size_t>(view.size() * size));
  auto out = elements.begin();
  for (Index batch = 0; batch < view.batches; ++batch)
    for (Index row = 0; row < view.rows; ++row)
      for (Index column = 0; column < view.columns; ++column)
        out = std::copy_n(static_cast<std::byte*>(view.data()) + view.offset(row, column, batch) * size, size, out);
  return elements;
}

} // namespace harness
