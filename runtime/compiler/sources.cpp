#include "sources.hpp"

#include "../../modules/core/api/fields.hpp"
#include "../../modules/core/api/formula_of.hpp"
#include "../../modules/core/contract/planning.hpp"
#include "../kernel_set.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <typeinfo>

namespace gemm::detail {
namespace {

std::string element_of(Type type) { return text("gemm::detail::ElementOf<", spelled(type), ">"); }

// The compiler then numbers the user's lines from 1, under this name.
std::string as_users(std::string_view source) { return text("\n#line 1 \"epilogue\"\n", source); }
constexpr std::string_view back_to_ours = "\n#line 1 \"the call of the epilogue\"\n";

bool is_word_at(std::string_view source, std::size_t at, std::string_view word) {
  const std::size_t end = at + word.size();
  return source.substr(at).starts_with(word) && (at == 0 || !is_in_identifier(source[at - 1])) &&
         (end == source.size() || !is_in_identifier(source[end]));
}

bool has_word(std::string_view source, std::string_view word) {
  for (std::size_t at = 0; at < source.size(); ++at)
    if (is_word_at(source, at, word)) return true;
  return false;
}

constexpr std::string_view spaces = " \t\r\n";

// The name of the struct whose call operator the source defines; empty if it has none.
std::string_view functor_name(std::string_view source) {
  std::string_view name;
  for (std::size_t at = 0; at < source.size(); ++at) {
    const auto after = [&](std::string_view word) {
      const std::size_t next = source.find_first_not_of(spaces, at + word.size());
      return source.substr(min(next, source.size()));
    };
    if (is_word_at(source, at, "operator") && after("operator").starts_with('(')) return name;
    for (const std::string_view keyword : {"struct", "class"}) {
      if (!is_word_at(source, at, keyword)) continue;
      const std::string_view rest = after(keyword);
      const std::string_view word = rest.substr(0, std::ranges::find_if_not(rest, is_in_identifier) - rest.begin());
      const std::size_t next = rest.find_first_not_of(spaces, word.size());
      if (next != std::string_view::npos && (rest[next] == '{' || rest[next] == ':')) name = word; // not a parameter
    }
  }
  return {};
}

// The lines keep their numbers.
std::string without_comments(std::string source) {
  for (std::size_t at = 0; (at = source.find('/', at)) != std::string::npos; ++at) {
    if (source[at + 1] == '/') source.erase(at, source.find('\n', at) - at);
    else if (const std::size_t end = source.find("*/", at + 2); source[at + 1] == '*' && end != std::string::npos)
      std::replace_if(&source[at], &source[end + 2], [](char c) { return c != '\n'; }, ' ');
  }
  source.resize(source.find_last_not_of(spaces) + 1);
  return source;
}

// The rest of a function of `value`, `at` and the arguments. What closes it shares the user's last line, so that an
// error at the very end still shows that line.
std::string body_of(std::string_view source, std::string_view functor, const std::vector<Argument>& arguments) {
  if (functor.empty()) {
    if ((source.ends_with(';') || source.ends_with('}')) && has_word(source, "return")) return as_users(source) + " }";
    // In parentheses, statements that lack a return are an error, and not cut short after the first.
    return text("return (", as_users(source.substr(0, source.find_last_not_of(';') + 1)), "); }");
  }
  std::string body = text("::", functor, " gemm_functor{};\n");
  for (const Argument& argument : arguments) body += text("gemm_functor.", argument.name, " = ", argument.name, ";\n");
  return body + "return gemm_functor(value, at);\n}";
}

template <class List> std::string part_name(int index) {
  return with_part(List{}, index, []<class Part>() {
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(typeid(Part).name(), nullptr, nullptr, nullptr), std::free);
    if (name == nullptr) throw std::bad_alloc();
    std::string spelling = name.get();
    constexpr std::string_view scope = "gemm::detail::";
    for (std::size_t at = 0; (at = spelling.find(scope)) != std::string::npos;) spelling.erase(at, scope.size());
    return spelling;
  });
}

} // namespace

std::string functor_source(const TextEpilogue& epilogue, Type value, bool swapped) {
  const std::string source = without_comments(epilogue.source);
  const std::string_view functor = functor_name(source);
  const std::string type = element_of(value);
  const bool in_doubles = value == Type::f64 || value == Type::c64;
  std::string parameters;
  std::string values;
  int slot = 0;
  for (const Argument& argument : epilogue.arguments) {
    parameters += text(", auto ", argument.name);
    values += text(", slots[", slot++, "].",
                   argument.tensor.given() ? text("element<", spelled(argument.tensor.type), ">(at)")
                   : argument.is_integer   ? "as_int"
                   : in_doubles            ? "as_double"
                                           : "as_float");
  }
  return text("#define GEMM_HOST_DEVICE", functor.empty() ? text() : as_users(source), back_to_ours, type,
              " gemm_epilogue(", type, " value, gemm::Position at", parameters, ") {\n",
              body_of(source, functor, epilogue.arguments), back_to_ours,
              "struct gemm_Functor : gemm::detail::TextFunctor<", max(slot, 1), "> {\n", type, " operator()(", type,
              " value, gemm::Position at) const {\nat = in_whole<", spelled(swapped),
              ">(at);\nreturn gemm_epilogue(value, at", values, ");\n}\n};\n");
}

TextFunctor<> functor_of(const TextEpilogue& epilogue) {
  TextFunctor<> functor;
  ArgumentSlot* slot = functor.slots;
  for (const Argument& argument : epilogue.arguments)
    *slot++ = {term_of(argument.tensor, Term::Use::residual), argument.number, static_cast<float>(argument.number),
               argument.is_integer ? static_cast<int>(argument.number) : 0};
  return functor;
}

KernelSource kernel_source(const Config& config, std::string_view functor, int number) {
  const Plan plan = make_plan(config);
  const std::string_view functor_type = functor.empty() ? "Identity" : "::gemm_Functor";
  const auto source = [&](std::string_view header, const std::string& name, const std::string& instance) {
    return KernelSource{text("#include \"kernels/", header, ".cuh\"\n",
                             "#include \"modules/core/contract/epilogue/text.hpp\"\n", functor,
                             "namespace gemm::detail {\nconstexpr auto kernel = &", instance, ";\n}\n"),
                        "gemm::detail::kernel", name, !functor.empty()};
  };
  if (number < max_kernels) {
    const Parts parts = Kernels({plan, false, !functor.empty()}).list[number];
    const std::string names = text(part_name<Schedulers>(parts.scheduler), ", ", part_name<Mainloops>(parts.mainloop),
                                   ", ", part_name<Epilogues>(parts.epilogue));
    const std::string_view kind = plan.math == Math::wgmma ? "hopper" : "multistage";
    Config shared = resolve_policy(config); // as a call from C spells it
    shared.cluster = {1, 1};                // a kernel is told its cluster at launch, so one serves them all
    return source(kind, names,
                  text(kind, "_kernel<Policy<", initialiser(shared), ", ", functor_type, ", false>, ", names, ">"));
  }

  // These depend only on the types, so that Configs share them.
  const bool trains = number == KernelSet::reduce_for_training;
  const std::string name = trains                           ? "reduce_for_training_kernel"
                           : plan.groups == Groups::along_m ? "reduce_groups_kernel"
                                                            : "reduce_kernel";
  return source("reduce", name,
                text(name, "<", element_of(plan.accumulator), ", ",
                     element_of(plan.accumulator == Type::f16 ? Type::f32 : plan.accumulator), ", ",
                     trains ? element_of(training_type({plan})) + ", " : text(), spelled(plan.d.type), ", ",
                     functor_type, ">"));
}

} // namespace gemm::detail
