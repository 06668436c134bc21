// A problem to measure, and its spelling in flags and in files.
module;
#include "kernels.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>
#include <string>
#include <utility>
#include <vector>
export module bench.shape;

import bench.csv;
import gemm;

export namespace bench {

using gemm::Order, gemm::Type;

// In the order of Mode.
inline constexpr std::array mode_names{
    "none",       "bias_gelu",      "swiglu",      "fast_accumulation", "popcount_xor",       "residual",
    "accumulate", "bias_gelu_keep", "swiglu_keep", "gelu_gradient",     "gelu_gradient_sums", "swiglu_gradient",
    "amax",       "groups_m",       "gather",      "gather_swiglu",     "groups_k",           "pointer_array",
    "bias",       "split_precision"};

std::string_view name(Mode mode) { return mode_names.at(static_cast<std::size_t>(mode)); }

// As files spell it.
std::string reduction_name(gemm::Reduction reduction) {
  return std::string(reduction == gemm::Reduction::automatic ? "none" : name(reduction));
}

struct Shape {
  std::string group;
  std::string name;
  Type a = Type::f16;
  Type b = Type::f16;
  Type output = Type::f16;
  std::array<Order, 3> orders{}; // of A, B and D
  std::int64_t m = 0;
  std::int64_t n = 0; // B's columns, which SwiGLU halves and its gradient doubles
  std::int64_t k = 0;
  std::int64_t batch = 1;
  Mode mode = Mode::none;
  std::int64_t groups = 0; // which share the M rows, or K in the mode groups_k

  [[nodiscard]] double operations() const { return (is_complex(a) ? 8.0 : 2.0) * double(m * n * batch) * double(k); }
};

// A shape as it was typed. Empty text takes the default, where there is one.
struct ShapeText {
  std::string group, name, input, output, layouts, m, n, k, batch, mode, groups{};
};

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

// The one of `choices` that has this name, in any letter case.
template <class Enum>
Enum parse_name(std::string_view field, const std::string& text, std::initializer_list<Enum> choices) {
  std::string names;
  for (const Enum choice : choices) {
    if (name(choice) == lower_case(text)) return choice;
    names += std::format("{}{}", names.empty() ? "" : ", ", name(choice));
  }
  fail("{} is '{}', but it must be one of {}", field, text, names);
}

template <std::size_t... all> Mode parse_mode(const std::string& text, std::index_sequence<all...> /*modes*/) {
  return parse_name("mode", text, {static_cast<Mode>(all)...});
}

std::int64_t parse_count(std::string_view field, const std::string& text, std::int64_t least = 1) {
  constexpr std::int64_t most = 1 << 30;
  const char* const end = text.data() + text.size();
  std::int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  // "4.000" is four thousand in much of the world, so only shorter fractions are known to be nothing.
  const std::string_view fraction(stop, end);
  const bool whole = fraction.empty() || fraction == ".0" || fraction == ".00";
  if (error != std::errc{} || !whole || count < least || count > most)
    fail("{} is '{}', but it must be a whole number from {} to {}, in plain digits", field, text, least, most);
  return count;
}

// All but the sizes.
Shape parse_formats(const ShapeText& text) {
  const auto parse_input = [](const std::string& type) {
    return parse_name("input", type,
                      {Type::f16, Type::bf16, Type::e4m3, Type::e5m2, Type::tf32, Type::f32, Type::f64, Type::c32,
                       Type::c64, Type::s8, Type::u8, Type::s4, Type::u4, Type::b1});
  };
  Shape shape{.group = text.group, .name = text.name};
  const std::size_t cross = text.input.find_first_of("xX"); // as in s8xu8
  shape.a = parse_input(text.input.substr(0, cross));
  shape.b = cross == std::string::npos ? shape.a : parse_input(text.input.substr(cross + 1));
  shape.output = is_integer(shape.a)     ? Type::s32
                 : is_fp8(shape.a)       ? Type::bf16
                 : shape.a == Type::tf32 ? Type::f32
                                         : shape.a;
  if (!text.output.empty())
    shape.output = parse_name("output", text.output,
                              {Type::f16, Type::bf16, Type::e4m3, Type::e5m2, Type::f32, Type::f64, Type::c32,
                               Type::c64, Type::s8, Type::s32});
  const std::string layouts = lower_case(text.layouts);
  if (layouts.size() != 3 || layouts.find_first_not_of("tn") != std::string::npos)
    fail("layouts is '{}', but it must be T (row-major) or N (column-major) for each of A, B and D, such as TNT",
         text.layouts);
  std::ranges::transform(layouts, shape.orders.begin(),
                         [](char letter) { return letter == 't' ? Order::row_major : Order::column_major; });
  if (!text.mode.empty()) shape.mode = parse_mode(text.mode, std::make_index_sequence<mode_names.size()>{});
  return shape;
}

Shape parse_shape(const ShapeText& text) {
  Shape shape = parse_formats(text);
  shape.m = parse_count("m", text.m);
  shape.n = parse_count("n", text.n);
  shape.k = parse_count("k", text.k);
  if (!text.batch.empty()) shape.batch = parse_count("batch", text.batch);
  if (!text.groups.empty()) shape.groups = parse_count("groups", text.groups, 0);
  if (is_grouped(shape.mode) && (shape.groups == 0 || shape.batch != 1))
    fail("the mode {} needs a number of groups, and a batch of 1", name(shape.mode));
  if (!is_grouped(shape.mode) && shape.groups != 0)
    fail("groups is {}, but the mode is {}: give groups_m, gather, gather_swiglu or groups_k", shape.groups,
         name(shape.mode));
  if (applies_swiglu(shape.mode) && shape.n % 2 != 0)
    fail("n is {}, but swiglu needs it even: gate columns, then as many up columns", shape.n);
  if (adds(shape.mode) && (is_integer(shape.output) || is_complex(shape.output)))
    fail("the mode {} is for real floating-point outputs, but the output is {}", name(shape.mode), name(shape.output));
  constexpr std::int64_t most_elements = std::int64_t{1} << 36;
  const std::int64_t per_group = shape.n * (shape.mode == Mode::groups_k ? shape.m : shape.k);
  if (std::max({shape.m * shape.k, shape.k * shape.n, shape.m * shape.n}) > most_elements / shape.batch ||
      shape.groups > most_elements / per_group)
    fail("an operand has more than the limit of {} elements", most_elements);
  if (shape.name.empty()) shape.name = std::format("{}x{}x{}", shape.m, shape.n, shape.k);
  return shape;
}

inline constexpr std::string_view shape_header = "group,name,input,output,layouts,m,n,k,batch,mode";

// The last column of a file of choices.
std::string groups_cell(const Shape& shape) { return shape.groups == 0 ? "" : std::to_string(shape.groups); }

Cells to_cells(const Shape& shape) {
  std::string input(name(shape.a));
  if (shape.b != shape.a) input += std::format("x{}", name(shape.b));
  std::string layouts;
  for (const Order order : shape.orders) layouts += order == Order::row_major ? 'T' : 'N';
  using std::to_string;
  return {shape.group,
          shape.name,
          input,
          std::string(name(shape.output)),
          layouts,
          to_string(shape.m),
          to_string(shape.n),
          to_string(shape.k),
          to_string(shape.batch),
          std::string(name(shape.mode))};
}

} // namespace bench
