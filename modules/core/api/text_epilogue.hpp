// A user's own epilogue as text, which is compiled while the program runs.
#pragma once

#include "../contract/epilogue/text.hpp"
#include "any_view.hpp"
#include "status.hpp"

#include <vector>

namespace gemm {

// A number or a tensor that an epilogue's text can name. Only its name and its type are compiled in.
struct Argument {
  std::string name;
  AnyView tensor{}; // each side is D's or 1; the name stands for its element at the result's position
  double number = 0;
  bool is_integer = false; // the number is an int, and not a real of the epilogue's precision

  constexpr Argument(std::string_view label, const AnyView& view) : name(label), tensor(view) {}
  constexpr Argument(std::string_view label, double real) : name(label), number(real) {}
  constexpr Argument(std::string_view label, std::integral auto integer)
      : name(label), number(static_cast<double>(integer)), is_integer(true) {}
};

struct TextEpilogue {
  // C++: an expression in `value`, `at` and the arguments; statements that return one; or a functor's struct, whose
  // members are the arguments.
  std::string source;
  std::vector<Argument> arguments{};
};

namespace detail {

constexpr bool is_in_identifier(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

constexpr bool is_identifier(std::string_view word) {
  for (const char c : word)
    if (!is_in_identifier(c)) return false;
  return !word.empty() && word.front() > '9';
}

// What must hold before its source is written.
constexpr Status validate_text(const TextEpilogue& epilogue) {
  if (epilogue.source.find_first_not_of(" \t\r\n") == std::string::npos) return invalid("the epilogue's text is empty");
  if (epilogue.arguments.size() > max_arguments)
    return invalid("the epilogue has ", std::ssize(epilogue.arguments), " arguments: the limit is ", max_arguments);
  for (const Argument& argument : epilogue.arguments) {
    const std::string& label = argument.name;
    if (!is_identifier(label) || label == "value" || label == "at")
      return invalid("an argument is named \"", label, "\": it needs a C++ identifier other than value and at");
    for (const Argument* earlier = epilogue.arguments.data(); earlier != &argument; ++earlier)
      if (earlier->name == label) return invalid("two arguments are named ", label);
    const double number = argument.number;
    if (argument.is_integer && !(number >= INT32_MIN && number <= INT32_MAX && number == static_cast<int>(number)))
      return invalid(label, " must be a 32-bit integer");
    if (argument.tensor.given() && bits(argument.tensor.type) < 8)
      return unsupported(label, " is ", argument.tensor.type, ", but an epilogue's tensors need whole bytes");
  }
  return {};
}

constexpr Status validate_text(const TextEpilogue& epilogue, const Geometry& d) {
  GEMM_TRY(validate_text(epilogue));
  for (const Argument& argument : epilogue.arguments) {
    const AnyView& view = argument.tensor;
    if (view.given() && ((view.rows != d.rows && view.rows != 1) || (view.columns != d.columns && view.columns != 1)))
      return invalid(argument.name, " is ", view.rows, " x ", view.columns, ", but D is ", d.rows, " x ", d.columns,
                     ": each side must be D's, or 1");
  }
  return {};
}

} // namespace detail
} // namespace gemm
