module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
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
}

Layout residual_layout(const Case& test) {
  Layout layout = test.residual_in_place ? test.d : test.residual.value_or(test.d);
  layout.type = test.d.type;
  return layout;
}

} // namespace

Call outline(const Case& test) {
  const auto [m, n, k, batches] = test.shape;
  Call call{place(test.a, m, k, batches), place(test.b, k, n, batches), place(test.d, m, output_columns(test), batches),
            test.options};
  call.options.alpha = test.alpha;
  call.options.beta = test.beta;
  call.options.c = place(test.c.value_or(test.d), m, output_columns(test), batches);
  if (test.residual || test.residual_in_place)
    call.options.residual = place(residual_layout(test), m, output_columns(test), batches);
  if (test.gradient_at) call.options.gradient_at = place(*test.gradient_at, m, output_columns(test), batches);
  for_each_output_beside_d(test, [&](const char*, auto member, const Layout& layout, Index rows, Index columns) {
    call.options.*member = place(layout, rows, columns, test.shape.batches);
  });
  return call;
}

Trial::Trial(const Case& test, Values values)
    : test_(test), values_(values), line_(line_of(test, values)), host_(outline(test)), device_(host_) {
  device_.options.stream = stream();
  d_ = &add(test.d, test.shape.m, output_columns(test));
  device_.d = d_->device();
  add_operands();
  add_c();
  add_term(&Options::bias, test.bias, test.given.bias);
  add_term(&Options::row_scale, test.row_scale);
  add_term(&Options::column_scale, test.column_scale);
  add_residual();
  add_training();
  add_scalar(&Options::alpha, fitted_alpha(test, values));
  add_scalar(&Options::beta, test.beta);
  if (test.route.own_epilogue) {
    Tensor& addend = add({.type = Type::f32, .alignment = 1}, test.shape.m, output_columns(test));
    fill_in(addend, {}, spread(Type::f32, values), 0);
    host_.addend = addend.host().as<float>();
    device_.addend = addend.device().as<float>();
  }
  if (test.scratch != Scratch::pool) add_workspace();
  for (const Tensor& tensor : tensors_) tensor.upload();
}

Tensor& Trial::add(const Layout& layout, Index rows, Index columns, std::byte junk) {
  return tensors_.emplace_back(layout, rows, columns, test_.shape.batches, test_.tight, junk);
}

void Trial::fill_in(Tensor& tensor, const Formula& formula, Spread spread, int salt) const {
  if (formula) fill(tensor.host(), formula);
  else fill(tensor.host(), spread, scramble(scramble(test_.seed) + static_cast<std::uint64_t>(salt) + 1));
}

void Trial::add_operands() {
  const auto [m, n, k, batches] = test_.shape;
  device_.a.pointer = device_.b.pointer = {}; // an empty operand stays null
  if (m * k * batches != 0) {
    Tensor& a = add(test_.a, m, k);
    if (test_.alpha != c64(0)) fill_in(a, test_.given.a, operand_spread(test_, test_.a.type, values_), 1);
    host_.a = a.host();
    device_.a = a.device();
  }
  if (k * n * batches != 0) { // equal junk on both sides would cancel under xor
    Tensor& b = add(test_.b, k, n, is_integer(test_.b.type) ? std::byte{0x5b} : poison);
    if (test_.alpha != c64(0)) fill_in(b, test_.given.b, operand_spread(test_, test_.b.type, values_), 2);
    host_.b = b.host();
    device_.b = b.device();
  }
}

void Trial::add_c() {
  const bool read = test_.beta != c64(0);
  host_.options.c = device_.options.c = {};
  if (!read && !test_.c && !test_.in_place && !test_.scalars_on_device) return;
  Tensor& c = test_.in_place ? *d_ : add(test_.c.value_or(test_.d), test_.shape.m, output_columns(test_));
  if (read) fill_in(c, test_.given.c, spread(test_.d.type, values_), 3);
  host_.options.c = c.host();
  device_.options.c = c.device();
}

void Trial::add_residual() {
  if (!test_.residual && !test_.residual_in_place) return;
  Tensor& residual = test_.residual_in_place ? *d_ : add(residual_layout(test_), test_.shape.m, output_columns(test_));
  fill_in(residual, {}, spread(test_.d.type, values_), 100);
  host_.options.residual = residual.host();
  device_.options.residual = residual.device();
}

void Trial::add_training() {
  for_each_output_beside_d(test_, [&](const char* label, auto member, const Layout& layout, Index rows, Index columns) {
    Tensor& tensor = add(layout, rows, columns);
    beside_d_.push_back({label, member, &tensor});
    device_.options.*member = tensor.device();
  });
  if (!test_.gradient_at) return;
  Tensor& saved = add(*test_.gradient_at, test_.shape.m, output_columns(test_));
  fill_in(saved, {}, spread(test_.gradient_at->type, values_), 101);
  host_.options.gradient_at = saved.host();
  device_.options.gradient_at = saved.device();
}

void Trial::add_term(AnyView Options::* member, const Term& term, const Formula& formula) {
  if (term.span == Span::none) return;
  Tensor& tensor =
      add(layout_of(term), term.span == Span::rows ? test_.shape.m : 1, term.span == Span::columns ? test_.shape.n : 1);
  fill_in(tensor, formula, spread(term.type, values_), 4 + static_cast<int>(tensors_.size()));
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
  if (test_.given.d) fill(host_.d, test_.given.d);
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
