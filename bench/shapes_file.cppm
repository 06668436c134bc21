// Reading a table of shapes, as a text editor or a spreadsheet saves it.
module;
#include <algorithm>
#include <array>
#include <format>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <vector>
export module bench.shapes_file;

import bench.csv;
import bench.shape;

namespace bench {

struct Column {
  std::string_view title;
  std::string ShapeText::* text;
  bool required = true;
};

constexpr std::array<Column, 11> columns{{{"group", &ShapeText::group},
                                          {"name", &ShapeText::name},
                                          {"input", &ShapeText::input},
                                          {"output", &ShapeText::output},
                                          {"layouts", &ShapeText::layouts},
                                          {"m", &ShapeText::m},
                                          {"n", &ShapeText::n},
                                          {"k", &ShapeText::k},
                                          {"batch", &ShapeText::batch},
                                          {"mode", &ShapeText::mode, false},
                                          {"groups", &ShapeText::groups, false}}};

export constexpr std::size_t most_file_bytes = 1 << 20;
export constexpr std::size_t most_file_cells = 500'000'000; // the header's columns times the rows

struct Header {
  char separator;
  Cells titles;
  std::vector<const Column*> meanings; // of each title; null for one that is ignored
};

const Column* find_column(std::string_view title) {
  const auto* column = std::ranges::find(columns, title == "epilogue" ? "mode" : title, &Column::title); // as the flag
  return column == columns.end() ? nullptr : column;
}

void warn_of_ignored_columns(const Header& header) {
  constexpr std::size_t most_named = 20;
  std::size_t count = 0;
  for (std::size_t index = 0; index < header.titles.size(); ++index)
    if (const std::string& title = header.titles[index];
        !title.empty() && header.meanings[index] == nullptr && ++count <= most_named)
      std::cerr << std::format("gemm-bench: ignoring the column '{}', which is none of {},groups\n", title,
                               shape_header);
  if (count > most_named) std::cerr << std::format("gemm-bench: ignoring {} more columns\n", count - most_named);
}

// Nothing for a line above the header, such as a title.
std::optional<Header> parse_header(const std::string& line) {
  for (const char separator : {',', ';', '\t', '|'}) {
    Header header{separator, split(lower_case(line), separator).value_or(Cells{}), {}};
    std::ranges::transform(header.titles, std::back_inserter(header.meanings), find_column);
    if (std::ssize(header.titles) - std::ranges::count(header.meanings, nullptr) < 3) continue;
    warn_of_ignored_columns(header);
    for (const Column& column : columns) {
      const auto count = std::ranges::count(header.meanings, &column);
      if (count > 1) fail("the column '{}' appears {} times", column.title, count);
      if (count == 0 && column.required) fail("the column '{}' is missing", column.title);
    }
    return header;
  }
  return {};
}

// Nothing for an empty row.
std::optional<Shape> parse_row(const std::string& line, const Header& header) {
  std::optional<Cells> cells = split(line, header.separator);
  if (!cells) fail("a quote is not closed on this line");
  if (std::ranges::all_of(*cells, &std::string::empty)) return {};
  ShapeText text;
  for (std::size_t index = 0; index < cells->size(); ++index) {
    const std::string& cell = (*cells)[index];
    if (cell.empty()) continue;
    if (index >= header.titles.size() || header.titles[index].empty())
      fail("cell {} is '{}', but the header has no column for it", index + 1, cell);
    if (const Column* column = header.meanings[index]) text.*column->text = cell;
  }
  for (const Column& column : columns)
    if ((text.*column.text).empty() && column.required) fail("{} is empty", column.title);
  return parse_shape(text);
}

std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}", path);
  std::string text(most_file_bytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > most_file_bytes) fail("{} is over the limit of {} bytes", path, most_file_bytes);
  if (text.find('\0') != std::string::npos)
    fail("{} has zero bytes, as UTF-16 and workbooks do: save it as CSV in UTF-8", path);
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::vector<std::string> lines(1);
  for (std::size_t at = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0; at < text.size(); ++at) {
    if (text[at] != '\r' && text[at] != '\n') lines.back() += text[at];
    else if (text.compare(at, 2, "\r\n") != 0) lines.emplace_back();
  }
  return lines;
}

export std::vector<Shape> read_shapes(const std::string& path) {
  std::vector<Shape> shapes;
  std::optional<Header> header;
  int line_number = 0;
  for (const std::string& line : read_lines(path)) {
    ++line_number;
    try {
      if (!header) header = parse_header(line);
      else if (const std::optional<Shape> shape = parse_row(line, *header)) shapes.push_back(*shape);
      if (header && header->titles.size() * shapes.size() > most_file_cells)
        fail("the header's {} columns times {} rows are over the limit of {} cells: delete the unused columns",
             header->titles.size(), shapes.size(), most_file_cells);
    } catch (const std::runtime_error& error) {
      fail("{}, line {}: {}", path, line_number, error.what());
    }
  }
  if (!header) fail("{} has no header line such as {}", path, shape_header);
  if (shapes.empty()) fail("{} has no rows below its header", path);
  return shapes;
}

// Keeps the shapes whose `field` is one of `wanted`, or all if nothing is wanted.
export void select(std::vector<Shape>& shapes, std::string_view label, std::string Shape::* field,
                   const std::vector<std::string>& wanted) {
  if (wanted.empty()) return;
  std::set<std::string> present;
  for (const Shape& shape : shapes) present.insert(lower_case(shape.*field));
  std::set<std::string> kept;
  for (const std::string& text : wanted) {
    if (!present.contains(lower_case(text))) fail("no row has the {} '{}'; --dry-run lists the rows", label, text);
    kept.insert(lower_case(text));
  }
  std::erase_if(shapes, [&](const Shape& shape) { return !kept.contains(lower_case(shape.*field)); });
}

} // namespace bench
