// Reading and writing the cells of CSV files.
module;
#include <format>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>
export module bench.csv;

export namespace bench {

using Cells = std::vector<std::string>;

template <class... Values> [[noreturn]] void fail(std::format_string<Values...> message, Values&&... values) {
  throw std::runtime_error(std::format(message, std::forward<Values>(values)...));
}

// The cells of one line, without their quotes and the spaces around them. Nothing if a quote stays open.
std::optional<Cells> split(std::string_view line, char separator) {
  Cells cells(1);
  bool quoted = false;
  bool blank = true; // whether the cell holds only spaces so far, so that a quote can open
  for (std::size_t at = 0; at < line.size(); ++at) {
    std::string& cell = cells.back();
    if (quoted && line.substr(at).starts_with("\"\"")) cell += line[++at];
    else if (line[at] == '"' && (quoted || blank)) quoted = !quoted;
    else if (line[at] == separator && !quoted) cells.emplace_back();
    else cell += line[at];
    blank = cells.back().empty() || (blank && cells.back().back() == ' ');
  }
  for (std::string& cell : cells) cell.erase(cell.find_last_not_of(" \t") + 1).erase(0, cell.find_first_not_of(" \t"));
  return quoted ? std::nullopt : std::optional(cells);
}

// One line. No number here is negative, so a cell that starts like a formula is text, and is marked as such.
std::string join(const Cells& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != &cells.front()) line += ',';
    const std::string_view quote = cell.find_first_of(",;\"\t\r\n") == std::string::npos ? "" : "\"";
    line += quote;
    if (cell.find_first_of("=+-@\t\r") == 0) line += '\'';
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    line += quote;
  }
  return line;
}

} // namespace bench
