#include "config_text.hpp"

#include "../modules/core/api/fields.hpp"
#include "../modules/core/contract/planning.hpp"
#include "architectures.hpp"
#include "call.hpp"
#include "shape_of.hpp"

#include <charconv>

namespace gemm::detail {
namespace {

// These are written as numbers with an x between them. Other structs have a word for each field.
template <class Field>
concept Extents = std::same_as<const Field, const Tile> || std::same_as<const Field, const Cluster>;

// Removes and returns what stands before the first of `separators`, and removes that too.
std::string_view take_until(std::string_view& rest, std::string_view separators) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(separators));
  rest.remove_prefix(min(taken.size() + 1, rest.size()));
  return taken;
}

bool read_number(std::string_view digits, int& number) {
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc{} && end == digits.end();
}

// `path` is what is left of `label` to look up.
template <class Field>
Status read_field(std::string_view label, std::string_view path, std::string_view value, Field& field) {
  const auto needs = [&](const auto&... form) {
    return invalid("the Config's ", label, " is \"", value, "\": it must be ", form...);
  };
  if constexpr (std::is_class_v<Field>) {
    if constexpr (Extents<Field>) {
      if (path.empty()) {
        std::string_view rest = value;
        bool readable = !value.ends_with('x');
        for_each_field(field, [&](auto /*side*/, int& extent) {
          extent = 0;
          readable = readable && (rest.empty() || read_number(take_until(rest, "x"), extent));
        });
        if (readable && rest.empty() && !value.empty()) return {};
        return needs("whole numbers, as in ", std::same_as<Field, Tile> ? "128x256x64" : "2x1");
      }
    }
    const std::string_view wanted = take_until(path, ".");
    Status status;
    bool found = false;
    for_each_field(field, [&](std::string_view known, auto& part) {
      if (known != wanted) return;
      found = true;
      status = read_field(label, path, value, part);
    });
    if (found) return status;
    std::string known;
    for_each_field(field,
                   [&](std::string_view each, auto& /*part*/) { known += text(known.empty() ? "" : ", ", each); });
    return invalid("\"", label, "\" is not a field of a Config: the names to choose from are ", known);
  } else if (!path.empty()) {
    return invalid("\"", label, "\" is not a field of a Config");
  } else if constexpr (std::same_as<Field, bool>) {
    field = value == "true";
    return field || value == "false" ? Status{} : needs("true or false");
  } else if constexpr (std::integral<Field>) {
    return read_number(value, field) ? Status{} : needs("a whole number");
  } else {
    constexpr int enumerators_end = 128; // an Arch's value is its number
    for (int number = 0; number < enumerators_end; ++number)
      if (const auto each = static_cast<Field>(number); is_known(each) && name(each) == value)
        return field = each, Status{};
    std::string known;
    for (int number = 0; number < enumerators_end; ++number)
      if (const auto each = static_cast<Field>(number); is_known(each)) known += text(known.empty() ? "" : ", ", each);
    return needs("one of ", known);
  }
}

template <class Field> void write_field(std::string& out, std::string_view label, const Field& field) {
  if constexpr (Extents<Field>) {
    std::string extents;
    for_each_field(field, [&](auto /*side*/, int extent) { extents += text(extents.empty() ? "" : "x", extent); });
    out += text(label, "=", extents, "\n");
  } else if constexpr (std::is_class_v<Field>) {
    for_each_field(field, [&](std::string_view part_label, const auto& part) {
      write_field(out, text(label, label.empty() ? "" : ".", part_label), part);
    });
  } else if constexpr (std::same_as<Field, bool>) {
    out += text(label, field ? "=true\n" : "=false\n");
  } else {
    out += text(label, "=", field, "\n");
  }
}

// The elements of a single line, or of lines that have one each and no gaps, lie the same in the other order.
void turn_vector(Geometry& view, Order order) {
  if (view.order == order || view.empty()) return;
  if (view.lines() > 1 && (view.line_length() > 1 || view.pitch != 1)) return;
  view.pitch = view.lines();
  view.order = order;
}

BlockScales block_scales_for(const Problem& problem) {
  if (!problem.has_block_scales()) return BlockScales::none;
  return shape_of(problem).scale_columns == 1 ? BlockScales::per_column : BlockScales::per_block;
}

// Leaves the fields that `words` do not name.
Status read_words(std::string_view words, Config& config) {
  while (!words.empty()) {
    std::string_view value = take_until(words, " \t\n,");
    if (value.empty()) continue;
    const std::string_view label = take_until(value, "=");
    GEMM_TRY(read_field(label, label, value, config));
  }
  return {};
}

} // namespace

Status read_config(std::string_view words, Config& config) {
  config = {.a = {Type::f16}, .b = {Type::automatic, Order::column_major}};
  GEMM_TRY(read_words(words, config));
  const Type input = config.a.type;
  const Type accumulator = format(input).accumulator;
  if (config.b.type == Type::automatic && config.weights != WeightType::none) config.b = {};
  else if (config.b.type == Type::automatic) config.b.type = input;
  if (config.d.type == Type::automatic)
    config.d.type = is_fp8(input) ? Type::bf16 : bits(input) == 16 ? input : accumulator;
  return {};
}

Status read_config_for(std::string_view words, Problem& problem, Config& config) {
  GEMM_TRY(validate_for_gpu(problem));
  auto& [a, b, d, options] = problem;
  Gpu gpu;
  GEMM_TRY(gpu_for(options, gpu));
  config = {.arch = gpu.arch == Arch::sm86 && holds(Arch::sm80) ? gpu.arch : *kernels_for(gpu.arch),
            .a = {problem.multiplied_as(a), a.order},
            .b = {problem.multiplied_as(b), b.order},
            .d = {d.type, d.order},
            .fast_accumulation = options.fast_accumulation,
            .groups = options.groups,
            .gather = options.gather.given(),
            .split_precision = options.split_precision,
            .block_scales = block_scales_for(problem),
            .weights = b.packing.type()};
  if (b.is_packed()) config.b = {};
  GEMM_TRY(read_words(words, config));
  const auto suit = [](auto& view, Operand& stated) {
    turn_vector(view, stated.order);
    if (!view.empty()) fill_in(stated.alignment, max(alignment_bits(view) / bits(view.type), 1));
  };
  suit(a, config.a);
  if (!b.is_packed()) suit(b, config.b);
  Operand for_c = config.d;
  suit(d, config.d);
  if (options.beta.is_known_zero()) return {};
  suit(options.c, for_c);
  if (for_c.alignment > 0) config.d.alignment = min(config.d.alignment, for_c.alignment);
  return {};
}

std::string words_of(const Config& config) {
  std::string out;
  write_field(out, "", config);
  return out;
}

std::string words_of(const Plan& plan) {
  return text(words_of(static_cast<const Config&>(plan)), "loader=", plan.loader, "\nstore=", plan.store,
              "\nthreads=", plan.threads, "\nblocks_per_sm=", plan.blocks_per_sm,
              "\naccumulator_registers=", plan.accumulator_registers, "\nregisters=", plan.registers,
              "\nshared.stage_bytes=", plan.shared.stage_bytes, "\nshared.total_bytes=", plan.shared.total_bytes, "\n");
}

} // namespace gemm::detail
