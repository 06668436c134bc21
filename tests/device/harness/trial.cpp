module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <list>
#include <string>
#include <vector>
module harness;

namespace harness {
namespace {

Index output_columns(const Case& test) { return test.shape.n / (is_gated(test.options.activation) ? 2 : 1); }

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

void Trial::add_term(AnyView Options::* member, const Term& term, const Formula& formula) {
  if (term.span == Span::none) return;
  const bool by_rows = (term.span == Span::rows) == term.strided;
  Tensor& tensor = add({.type = term.type,
                        .order = by_rows ? Order::row_major : Order::column_major,
                        .alignment = 1,
                        .padding = term.strided ? 2 : 0,
                        .offset = term.offset,
                        .batches = term.batched ? Batches::consecutive : Batches::single},
                       term.span == Span::rows ? test_.shape.m : 1, term.span == Span::columns ? test_.shape.n : 1);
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

std::string Trial::run() {
  Bytes first;
  for (int count = 1; count <= test_.runs; ++count) {
    if (count > 1) d_->upload(); // the workspace stays as the last run left it
    const Status status = launch();
    if (test_.refusal) return judge_refusal(status);
    if (!status) return "REFUSED: " + status.message();
    if (count == 1 && test_.runs > 1) first = d_->download();
    if (count == 1) continue;
    if (const Bytes again = d_->download(); !same(again, first))
      return "run " + std::to_string(count) + " DIFFERS from the first: " + d_->difference(again, first, {});
  }
  return judge();
}

std::string Trial::judge() {
  Bytes expected = d_->image();
  host_.d = d_->in(expected);
  if (test_.given.d) fill(host_.d, test_.given.d);
  else if (const Status status = oracle(host_, test_.route.own_epilogue); !status)
    return "the reference REFUSED: " + status.message();
  std::string fault = d_->difference(d_->download(), expected, tolerance(test_, values_, host_));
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
