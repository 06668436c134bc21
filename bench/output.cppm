// Writing lines to the standard output and to CSV files. Whatever cannot be written ends the run.
module;
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <exception>
#include <format>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>
export module bench.output;

import bench.csv;

namespace bench {

constexpr std::string_view standard_output = "the standard output";

// This is no std::runtime_error, because those fail only the row in which they are thrown.
class CannotWrite : public std::exception {
public:
  CannotWrite(std::string_view place, int error)
      : message_(std::format("cannot write to {}: {}", place, std::strerror(error))) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }

private:
  std::string message_;
};

// Flushes every line, so that a run that is killed keeps what it measured.
void write_line(std::ostream& stream, std::string_view place, std::string_view line) {
  if (!(stream << line << '\n' << std::flush)) throw CannotWrite(place, errno);
}

// Call this first. A closed pipe or a limit on a file's size would otherwise kill the program without a word, and the
// next file to be opened would take the place of a closed standard output.
export void guard_output() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (fcntl(STDOUT_FILENO, F_GETFD) == -1) throw CannotWrite(standard_output, errno);
}

export void say_line(std::string_view line) { write_line(std::cout, standard_output, line); }

export template <class... Values> void say(std::format_string<Values...> line, Values&&... values) {
  say_line(std::format(line, std::forward<Values>(values)...));
}

// With no path it writes nothing.
export class CsvFile {
public:
  CsvFile(std::string path, std::string_view header) : path_(std::move(path)) {
    if (path_.empty()) return;
    file_.open(path_);
    if (!file_) throw CannotWrite(path_, errno);
    write_line(file_, path_, header);
  }

  void write(const Cells& cells) {
    if (!path_.empty()) write_line(file_, path_, join(cells));
  }

private:
  std::string path_;
  std::ofstream file_;
};

} // namespace bench
