// Where the harness meets doctest: running cases, reporting them, and the program's exit code.
module;
#include <doctest/doctest.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>
module harness;

namespace harness {
namespace {

constexpr int skipped_exit_code = 77;
std::atomic<int> runs = 0;
std::atomic<int> skips = 0;

const doctest::TestCaseData& current_test() { return *doctest::getContextOptions()->currentTest; }
bool is_fresh_process() { return setting("GEMM_TEST_FRESH_PROCESS", 0) != 0; }
Index number_of(const std::string& description) {
  return static_cast<Index>(std::hash<std::string>{}(description) % 100'000'000);
}

// Whether the case is wanted and the GPU can run it.
bool admit(const Case& test) {
  static const Index wanted = setting("GEMM_TEST_CASE", -1);
  if (wanted >= 0 && number_of(describe(test)) != wanted) return false;
  if (!test.route.plan || test.route.plan->shared.total_bytes <= gpu().shared_bytes) return true;
  skip(describe(test) + ": this GPU has too little shared memory");
  return false;
}

std::vector<Values> values_for(const Case& test) {
  if (test.given.a || test.given.d || test.refusal) return {Values::integers};
  return {Values::integers, Values::reals};
}

// A broken kernel fails in most of its cases. The first few say enough, and leave room for other kernels' lines.
class Reporter {
public:
  void run(const Case& test, Values values) {
    Trial trial(test, values);
    std::string fault = trial.run();
    if (!fault.empty()) {
      const Call& call = trial.call();
      const bool chosen = !test.route.plan && test.route.name.find('[') == std::string::npos;
      const Choice choice = chosen ? choose(call.a, call.b, call.d, call.options) : Choice{};
      if (chosen) fault += " [" + describe(choice) + "]";
      const std::scoped_lock lock(mutex_);
      if (++failures_[test.route.name + " " + choice.kernel] > most_lines_) return;
    }
    expect_no_fault(trial.line(), fault);
  }

  void summarise() const {
    for (const auto& [kernel, count] : failures_)
      if (count > most_lines_) FAIL_CHECK(kernel, " failed ", count - most_lines_, " more");
  }

private:
  Index most_lines_ = std::max<Index>(setting("GEMM_TEST_LINES", 3), 1);
  std::mutex mutex_;
  std::map<std::string, Index> failures_;
};

} // namespace

std::string line_of(const Case& test, Values values) {
  const std::string description = describe(test);
  const std::string program = doctest::getContextOptions()->binary_name.c_str();
  return (test.selector.empty() ? "GEMM_TEST_CASE=" + std::to_string(number_of(description)) : test.selector) + " " +
         program + " -ts=" + current_test().m_test_suite + " # " + description +
         (values == Values::reals ? " reals" : " integers");
}

void expect_no_fault(const std::string& line, const std::string& fault) {
  ++runs;
  if (fault.empty()) CHECK(fault.empty()); // counts the case; a failed CHECK would print several lines
  else FAIL_CHECK(line, ": ", fault);
}

void expect_right(const Cases& cases) {
  if (cases.empty()) skip("this build has no kernel for it on this GPU");
  std::vector<std::pair<const Case*, Values>> trials;
  for (const Case& test : cases)
    if (admit(test))
      for (const Values values : values_for(test)) trials.emplace_back(&test, values);
  // The largest go first, so that no core is left with one at the end.
  std::ranges::stable_sort(trials, std::greater{}, [](const auto& trial) {
    const auto [m, n, k, batches] = trial.first->shape;
    return m * n * k * batches;
  });
  Reporter reporter;
  in_parallel(std::ssize(trials), [&](Index index) {
    const auto [test, values] = trials[static_cast<std::size_t>(index)];
    reporter.run(*test, values);
  });
  reporter.summarise();
}

void expect_right(const Case& test) {
  for (const Values values : values_for(test)) expect_right(test, values);
}

void expect_right(const Case& test, Values values) {
  if (admit(test)) Reporter().run(test, values);
}

void skip(const std::string& reason) {
  ++skips;
  std::printf("SKIPPED in \"%s\": %s\n", current_test().m_name, reason.c_str());
}

bool skips_without(Arch arch) {
  if (!can_run(arch)) skip("it needs " + std::string(name(arch)));
  return !can_run(arch);
}

bool in_fresh_process(const char* variable) {
  if (is_fresh_process()) return true;
  const std::string filter = std::string("-tc=") + current_test().m_name;
  const char* arguments[] = {doctest::getContextOptions()->binary_name.c_str(), filter.c_str(), "--minimal", nullptr};
  std::vector<const char*> environment{"GEMM_TEST_FRESH_PROCESS=1"};
  if (variable != nullptr) environment.push_back(variable); // the first of two entries counts
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, const_cast<char**>(arguments),
                  const_cast<char**>(environment.data())) == 0)
    waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == skipped_exit_code) skip("in its own process");
  else expect_no_fault(current_test().m_name, status == 0 ? "" : "FAILED in its own process");
  return false;
}

int run_tests(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0); // a crash loses no line
  // Reuse freed memory: faulting in new pages for each case would take longer than the reference.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);

  Gpu found;
  if (const Status status = is_fresh_process() ? Status{} : current_gpu(found); status.code() == Code::no_gpu) {
    std::printf("SKIPPED: these tests need a GPU: %s\n", status.message().c_str());
    return skipped_exit_code;
  }
  doctest::Context context(argc, argv);
  const int code = context.run();
  if (code != 0 || context.shouldExit()) return code;
  if (skips > 0) std::printf("%d cases were SKIPPED\n", skips.load());
  if (runs > 0) return 0;
  std::puts("SKIPPED: no case ran");
  return skipped_exit_code;
}

} // namespace harness
