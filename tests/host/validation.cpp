// Every refusal of bad arguments, word for word, from reference() and from matmul().
#include "random.hpp"

#include <algorithm>
#include <array>

#include "support.hpp"

namespace {

// A valid 4 x 8 x 6 call, for a test to spoil.
class Call {
public:
  AnyView a;
  AnyView b;
  AnyMutableView d;
  Options options;

  explicit Call(Type input = Type::f16, Type output = Type::f16) : a(spare(input, 4, 6)), b(spare(input, 6, 8)) {
    d = in_output(output, 4, 8);
    output_.fill(poison);
  }
  Call(const Call&) = delete;

  // Zeros that do not overlap D.
  static AnyView spare(Type type, std::int64_t rows, std::int64_t columns) { return {type, zeros, rows, columns}; }

  // A view that starts `offset_bytes` into D's buffer.
  AnyMutableView in_output(Type type, int rows, int columns, int offset_bytes = 0, int pitch = 8) {
    return {type, output_.data() + offset_bytes, rows, columns, Order::row_major, pitch};
  }

  // The message that both functions refuse the call with.
  std::string refusal(Code code = Code::invalid_argument) const {
    const Status on_host = reference(a, b, d, options);
    const Status on_device = matmul(a, b, d, options);
    INFO(on_host.message());
    CHECK(on_host.code() == code);
    CHECK(on_device.code() == code);
    CHECK(on_device.message() == on_host.message());
    CHECK(std::ranges::count(output_, poison) == std::ssize(output_));
    return on_host.message();
  }

  [[nodiscard]] bool is_accepted() const { return reference(a, b, d, options).ok(); }

private:
  static constexpr std::byte poison{0x11};
  alignas(16) static constexpr std::byte zeros[2048] = {};
  alignas(16) std::array<std::byte, 2048> output_;
};

std::string invalid(void (*spoil)(Call&)) {
  Call call;
  spoil(call);
  return call.refusal();
}

std::string refusal(const Options& options, Type input = Type::f16, Type output = Type::f16,
                    Code code = Code::invalid_argument) {
  Call call(input, output);
  call.options = options;
  return call.refusal(code);
}

constexpr std::int64_t size_limit = std::int64_t{1} << 30;
constexpr auto spare = Call::spare;

} // namespace

TEST_CASE("a view that makes no sense") {
  CHECK(invalid([](Call& c) { c.a = {}; }) == "A has no element type");
  CHECK(invalid([](Call& c) { c.d.type = static_cast<Type>(99); }) == "D has no element type");
  CHECK(invalid([](Call& c) { c.b.order = static_cast<Order>(2); }) ==
        "B's order is neither row_major nor column_major");
  CHECK(invalid([](Call& c) { c.a.rows = -4; }) == "A is -4 x 6: a size cannot be negative");
  CHECK(invalid([](Call& c) { c.d.columns = -1; }) == "D is 4 x -1: a size cannot be negative");
  CHECK(invalid([](Call& c) { c.a.batches = -1; }) ==
        "A's batch count is -1: it cannot be negative or over the limit of 1073741824");
  CHECK(invalid([](Call& c) { c.a = c.a.interleaved(0); }) == "A's interleave is 0: it must be at least 1");
  CHECK(invalid([](Call& c) { c.d.pitch = 7; }) == "D's pitch is 7, below its extent of 8");
}

TEST_CASE("a reversed view") {
  CHECK(invalid([](Call& c) { c.b.pitch = -8; }) ==
        "B's pitch is -8: it cannot be negative, so copy a reversed view first");
  CHECK(invalid([](Call& c) { c.b = c.b.batched(2, -48); }) ==
        "B's batch stride is -48: it cannot be negative, so copy a reversed view first");
  CHECK(invalid([](Call& c) {
          c.options.residual = spare(Type::f16, 4, 8);
          c.options.residual.pitch = -8;
        }) == "residual's pitch is -8: it cannot be negative, so copy a reversed view first");
  CHECK(invalid([](Call& c) { c.d.pitch = -8; }) == "D's pitch is -8: it cannot be negative");
}

TEST_CASE("a view past a stated limit") {
  CHECK(invalid([](Call& c) { c.a.rows = size_limit + 1; }) ==
        "A is 1073741825 x 6: the limit for a size is 1073741824");
  CHECK(invalid([](Call& c) { c.d.batches = size_limit + 1; }) ==
        "D's batch count is 1073741825: it cannot be negative or over the limit of 1073741824");
  CHECK(invalid([](Call& c) { c.a.pitch = 2 * size_limit; }) == "A's pitch is 2147483648: the limit is 2147483647");
  CHECK(invalid([](Call& c) { c.a = spare(Type::f16, size_limit, 512); }) ==
        "A spans more than the limit of 1099511627775 bytes");
  CHECK(invalid([](Call& c) { c.b = c.b.batched(3, INT64_MAX); }) ==
        "B spans more than the limit of 1099511627775 bytes");
}

TEST_CASE("shapes that do not fit together") {
  CHECK(invalid([](Call& c) { c.b.rows = 5; }) == "A is 4 x 6 and B is 5 x 8: A's columns must equal B's rows");
  CHECK(invalid([](Call& c) { c.d = c.d.transposed(); }) == "D is 8 x 4, but A times B is 4 x 8");
  CHECK(refusal({.activation = Activation::swiglu}) ==
        "D is 4 x 8, but A times B is 4 x 8, and a gated activation needs D half as wide");
  CHECK(invalid([](Call& c) { c.a = c.a.batched(3, 24); }) ==
        "A has 3 batches and D has 1: an input needs as many as D, or one");
  CHECK(invalid([](Call& c) { c.d = c.d.conjugated(); }) == "D cannot be a conjugated view");
}

TEST_CASE("D's batches do not overlap") {
  CHECK(invalid([](Call& c) { c.d = c.d.batched(2, 0); }) == "D's batches overlap each other: its batch stride is 0");
  Call call;
  const auto batched = [&](int count, int stride) -> const Call& {
    call.d = call.in_output(Type::f16, 4, 8, 0, 24).batched(count, stride);
    return call;
  };
  CHECK(batched(2, 79).refusal() == "D's batches overlap each other: its batch stride is 79");
  CHECK(batched(3, 7).refusal() == "D's batches overlap each other: its batch stride is 7");
  CHECK(batched(4, 8).refusal() == "D's batches overlap each other: its batch stride is 8");
  CHECK(batched(2, 80).is_accepted());
  CHECK(batched(3, 8).is_accepted());
  CHECK(batched(2, 32).is_accepted()); // each batch's lines lie between those of the other
}

TEST_CASE("types that do not go together") {
  Call mixed;
  mixed.b.type = Type::bf16;
  CHECK(mixed.refusal(Code::unsupported) == "A is f16 and B is bf16: they cannot be multiplied");
  CHECK(refusal({}, Type::s32, Type::s32, Code::unsupported) == "A is s32 and B is s32: they cannot be multiplied");
  CHECK(refusal({}, Type::f16, Type::s32, Code::unsupported) ==
        "D is s32, which cannot take the f32 sums of f16 operands");
  CHECK(refusal({}, Type::f64, Type::f32, Code::unsupported) ==
        "D is f32, which cannot take the f64 sums of f64 operands");
}

TEST_CASE("an option for another type") {
  CHECK(refusal({.tf32 = true}) == "tf32 is for f32 operands, but A is f16");
  CHECK(refusal({.split_precision = true}) == "split_precision is for f32 and c32 operands, but A is f16");
  CHECK(refusal({.fast_accumulation = true}) == "fast_accumulation is for fp8 operands, but A is f16");
  CHECK(refusal({.popcount = Popcount::of_xor}) == "popcount is for b1 operands, but A is f16");
}

TEST_CASE("an option that is none of its enumerators") {
  CHECK(refusal({.popcount = static_cast<Popcount>(2)}) == "popcount is neither of_and nor of_xor");
  CHECK(refusal({.activation = static_cast<Activation>(99)}) == "the activation is not one of gemm::Activation");
  CHECK(refusal({.activation = static_cast<Activation>(-1)}) == "the activation is not one of gemm::Activation");
  CHECK(refusal({.reduction = static_cast<Reduction>(5)}) == "the reduction is not one of gemm::Reduction");
}

TEST_CASE("alpha or beta of the wrong kind") {
  const double wide = 1;
  CHECK(refusal({.alpha = &wide}) == "alpha points to f64, but f16 output needs f32");
  CHECK(refusal({.beta = {1, 1}}) == "beta is complex, but D is f16");
  for (const double alpha : {0.5, 0x1p31, -1e300, double{not_a_number}})
    CHECK(refusal({.alpha = alpha}, Type::s8, Type::s32) ==
          "alpha must be a 32-bit integer, because s32 output is exact");
}

TEST_CASE("a C that does not match D") {
  CHECK(refusal({.beta = 1}) == "beta is not 0, but there is no C");
  CHECK(refusal({.beta = 1, .c = spare(Type::f32, 4, 8)}) == "C is f32, but D is f16");
  CHECK(refusal({.beta = 1, .c = spare(Type::f16, 8, 4)}) == "C is 8 x 4, but D is 4 x 8");
  CHECK(refusal({.beta = 1, .c = spare(Type::c32, 4, 8).conjugated()}, Type::c32, Type::c32, Code::unsupported) ==
        "C cannot be a conjugated or interleaved view");
}

TEST_CASE("a residual that does not match D") {
  CHECK(refusal({.residual = spare(Type::f32, 4, 8)}) == "residual is f32, but D is f16");
  CHECK(refusal({.residual = spare(Type::f16, 1, 8)}) == "residual is 1 x 8, but D is 4 x 8");
  CHECK(refusal({.residual = spare(Type::f16, 4, 8).batched(2, 32)}) ==
        "residual has 2 batches and D has 1: an input needs as many as D, or one");
  CHECK(refusal({.residual = spare(Type::c32, 4, 8).conjugated()}, Type::c32, Type::c32, Code::unsupported) ==
        "residual cannot be a conjugated or interleaved view");
  CHECK(refusal({.residual = View<f16>(nullptr, 4, 8)}) == "residual is a null pointer");
  CHECK(invalid([](Call& c) { c.options.residual = c.in_output(Type::f16, 4, 8, 2); }) ==
        "D overlaps residual without being the same view");
}

TEST_CASE("a bias or a scale of the wrong shape or type") {
  CHECK(refusal({.bias = spare(Type::f16, 8, 1)}) == "bias is 8 x 1: it must be 1 x 8 or 4 x 1");
  CHECK(refusal({.bias = spare(Type::f64, 1, 8)}) == "bias is f64, but f16 output needs f16, bf16 or f32");
  CHECK(refusal({.bias = spare(Type::f32, 1, 8)}, Type::s8, Type::s32) == "bias is f32, but s32 output needs s32");
  CHECK(refusal({.row_scale = spare(Type::f16, 4, 1)}) == "row_scale is f16: it must be f32");
  CHECK(refusal({.row_scale = spare(Type::f32, 1, 4)}) == "row_scale is 1 x 4: it must be 4 x 1 or 1 x 1");
  CHECK(refusal({.column_scale = spare(Type::f32, 1, 7)}) == "column_scale is 1 x 7: it must be 1 x 8 or 1 x 1");
  CHECK(refusal({.bias = spare(Type::f16, 1, 8).batched(2, 8)}) ==
        "bias has 2 batches and D has 1: an input needs as many as D, or one");
}

TEST_CASE("an epilogue that the output type cannot have") {
  CHECK(refusal({.row_scale = spare(Type::f32, 1, 1)}, Type::s8, Type::s32, Code::unsupported) ==
        "row_scale cannot be used with s32 output");
  CHECK(refusal({.activation = Activation::gelu}, Type::s8, Type::s32, Code::unsupported) ==
        "the activation gelu cannot be used with s32 output");
  CHECK(refusal({.activation = Activation::relu}, Type::c64, Type::c64, Code::unsupported) ==
        "the activation relu cannot be used with c64 output");
}

TEST_CASE("tuning that cannot be met") {
  CHECK(refusal({.split_k = -1}) == "split_k is -1: it cannot be negative or over the limit of 1024");
  CHECK(refusal({.split_k = 1025}) == "split_k is 1025: it cannot be negative or over the limit of 1024");
  CHECK(refusal({.split_k = 2, .reduction = Reduction::stream_k}) ==
        "split_k is 2, but stream_k makes its own cuts: leave it 0");
  CHECK(refusal({.reduction = Reduction::stream_k, .batch_invariant = true}) ==
        "the order of a stream_k reduction depends on M, so it cannot be batch_invariant");
  CHECK(refusal({.max_sms = -1}) == "max_sms is -1: it cannot be negative");
}

TEST_CASE("a null or misaligned pointer") {
  CHECK(invalid([](Call& c) { c.a = View<f16>(nullptr, 4, 6); }) == "A is a null pointer");
  CHECK(invalid([](Call& c) { c.b = View<f16>(nullptr, 9, 9).block(1, 1, 6, 8); }) == "B is a null pointer");
  CHECK(invalid([](Call& c) { c.d = View<f16>(nullptr, 4, 8); }) == "D is a null pointer");
  CHECK(refusal({.alpha = static_cast<const float*>(nullptr)}) == "alpha is a null pointer");
  CHECK(refusal({.beta = 1, .c = View<f16>(nullptr, 4, 8)}) == "C is a null pointer");
  CHECK(refusal({.column_scale = View<float>(nullptr, 1, 1)}) == "column_scale is a null pointer");
  CHECK(invalid([](Call& c) { c.d = c.in_output(Type::f32, 4, 8, 2); }) ==
        "D's pointer is not aligned to its 4-byte elements");
}

TEST_CASE("D overlapping an input") {
  CHECK(invalid([](Call& c) { c.a = c.in_output(Type::f16, 4, 6); }) == "D overlaps A");
  CHECK(invalid([](Call& c) { c.b = c.in_output(Type::f16, 6, 8, 62); }) == "D overlaps B");
  CHECK(invalid([](Call& c) { c.options.bias = c.in_output(Type::f16, 1, 8, 16); }) == "D overlaps bias");
  CHECK(invalid([](Call& c) { c.options.alpha = static_cast<const float*>(c.d.data()); }) == "D overlaps alpha");
  CHECK(invalid([](Call& c) { c.options = {.beta = 1, .c = c.in_output(Type::f16, 4, 8, 2)}; }) ==
        "D overlaps C without being the same view");
  CHECK(invalid([](Call& c) { c.options = {.beta = 1, .c = c.in_output(Type::f16, 8, 4, 0, 4).transposed()}; }) ==
        "D overlaps C without being the same view");

  Call adjacent;
  adjacent.b = adjacent.in_output(Type::f16, 6, 8, 64);
  CHECK(adjacent.is_accepted());
}

TEST_CASE("the call after a refusal works") {
  Call call;
  call.options.split_k = -1;
  CHECK(text_of(reference(call.a, call.b, call.d, call.options)) == doctest::Contains("split_k"));
  call.options.split_k = 0;
  CHECK(call.is_accepted());
  CHECK(all_equal(call.d.as<f16>(), 0));
}

// Under UBSan this also shows that nothing overflows on the way to the refusal.
TEST_CASE("wild sizes and strides are refused") {
  Random random(3);
  const auto wild = [&] {
    return random.among<std::int64_t>({INT64_MIN + 1, INT32_MIN, -1, 0, 1, 8, size_limit, size_limit + 1, INT32_MAX,
                                       std::int64_t{1} << 40, INT64_MAX - 1, INT64_MAX});
  };
  const auto null_view = [&](Type type, std::int64_t rows, std::int64_t columns) {
    AnyMutableView view(type, nullptr, rows, columns, both_orders[random.between(0, 1)]);
    if (random.one_in(4)) view.pitch = wild();
    if (random.one_in(8)) view.interleave = random.among({INT32_MIN, 0, 2, INT32_MAX});
    if (random.one_in(3)) view.batches = wild();
    view.batch_stride = wild();
    return view;
  };
  for (int draw = 0; draw < 20'000; ++draw) {
    CAPTURE(draw);
    const auto [m, n, k] = std::array{wild(), wild(), wild()};
    const Type input = random.among({Type::b1, Type::s4, Type::f16, Type::c64});
    const AnyView a = null_view(input, m, k);
    const AnyView b = null_view(input, k, n);
    const AnyMutableView d = null_view(input == Type::c64 ? input : Type::f32, m, n);
    const Status status = reference(a, b, d);
    if (status.ok()) REQUIRE((m == 0 || n == 0 || d.batches == 0));
    else REQUIRE(status.code() == Code::invalid_argument);
  }
}

TEST_CASE("groups that do not fit") {
  const auto refused = [](void (*spoil)(Call&), Code code = Code::invalid_argument) {
    Call call;
    call.options = {.groups = Groups::along_m, .ends = spare(Type::s32, 1, 3)};
    REQUIRE(call.is_accepted()); // the ends are 0, so it writes nothing
    spoil(call);
    return call.refusal(code);
  };
  CHECK(refused([](Call& c) { c.options.groups = static_cast<Groups>(3); }) == "groups is not one of gemm::Groups");
  CHECK(refused([](Call& c) { c.options.groups = Groups::none; }) == "groups is none, but ends is given");
  CHECK(refused([](Call& c) { c.options.ends = {}; }) == "groups is along_m, but there are no ends");
  CHECK(refused([](Call& c) { c.options.ends.type = Type::f32; }) == "ends is f32: it must be s32");
  CHECK(refused([](Call& c) { c.options.ends.columns = 0; }) == "there are 0 ends: it must be from 1 to 65536");
  CHECK(refused([](Call& c) { c.options.ends.columns = 65537; }) == "there are 65537 ends: it must be from 1 to 65536");
  CHECK(refused([](Call& c) { c.options.ends.rows = 2; }) == "ends is 2 x 3: it must be one row or one column");
  CHECK(refused([](Call& c) { c.options.ends = spare(Type::s32, 3, 2).block(0, 0, 3, 1); }) ==
        "the elements of ends are 2 apart: they must be contiguous");
  CHECK(refused([](Call& c) { c.options.ends = c.in_output(Type::s32, 1, 3); }).starts_with("D overlaps ends"));
  CHECK(refused([](Call& c) { c.options.gather = spare(Type::s32, 5, 1); }) ==
        "gather has 5 indices, but D has 4 rows");
  CHECK(refused([](Call& c) { c.options.gather = spare(Type::s32, 4, 1), c.a.rows = 0; }) == "A has no rows to gather");
  CHECK(refused([](Call& c) { c.b = c.b.batched(2, 0); }) ==
        "B has 2 batches, but with 3 groups along_m it needs one for each, or one for all");
  CHECK(refused([](Call& c) { c.a = c.a.batched(3, 0); }) == "A has 3 batches, but with 3 groups along_m it needs one");
  CHECK(refused([](Call& c) { c.options.groups = Groups::along_k; }) ==
        "D's batch count is 1, but 3 groups along_k need 3");
  CHECK(refusal({.zero_ungrouped_rows = true}) == "zero_ungrouped_rows is for groups along_m, but groups is none");
  CHECK(refusal({.gather = spare(Type::s32, 4, 1)}) == "gather is for groups along_m, but groups is none");
  CHECK(refusal({.interleaved_gates = true}) ==
        "interleaved_gates is for a gated activation, but the activation is none");

  CHECK(refused([](Call& c) { c.options.split_k = 2; }, Code::unsupported)
            .starts_with("a product with groups does not split K"));
  CHECK(refused([](Call& c) { c.a.type = c.b.type = Type::s4; }, Code::unsupported) ==
        "groups need operands of 8 bits or more, but A is s4");
  CHECK(refused([](Call& c) { c.options.amax = c.in_output(Type::f32, 1, 1, 1024); }, Code::unsupported) ==
        "groups cannot be used with pre_activation, gradient_at, sums or amax");
}

TEST_CASE("a pointer array where there can be none") {
  static constexpr std::array<const f16*, 1> pointers{};
  CHECK(refusal({.bias = pointer_array(pointers.data(), 1, 1, 8)}, Type::f16, Type::f16, Code::unsupported) ==
        "bias cannot be a pointer array");
  Call call;
  call.a = pointer_array(pointers.data(), 1, 4, 6);
  call.options = {.groups = Groups::along_m, .ends = spare(Type::s32, 1, 3)};
  CHECK(call.refusal(Code::unsupported) ==
        "A cannot be a pointer array in a product with groups or the options for training");
}
