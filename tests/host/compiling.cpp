// Compiling at run time, as far as it goes with no GPU: NVRTC, its errors and the disk cache.
#include <gemm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "support.hpp"

namespace {

namespace fs = std::filesystem;

constexpr Operand f16_rows{Type::f16};
constexpr Operand f16_columns{Type::f16, Order::column_major};
constexpr Config tiny{
    .arch = Arch::sm75, .a = {Type::s8}, .b = {Type::s8}, .d = {Type::s32}, .math = Math::simt, .tile = {32, 16, 4}};

// An empty cache for one test case.
struct Cache {
  fs::path folder = fs::temp_directory_path() / ("gemm-compiling-" + std::to_string(getpid()));

  Cache() { setenv("GEMM_CACHE_DIR", folder.c_str(), 1); }
  Cache(const Cache&) = delete;
  ~Cache() { fs::remove_all(folder); }

  [[nodiscard]] std::vector<fs::path> entries() const { return {fs::directory_iterator(folder), {}}; }
};

// Compiles `tiny`, and returns how many of its two kernels were on the disk.
int hits(const TextEpilogue* epilogue = nullptr) {
  const Compiled compiled = compile(tiny, epilogue);
  REQUIRE_OK(compiled.status);
  REQUIRE(compiled.kernels.size() == 2);
  return static_cast<int>(std::ranges::count_if(compiled.kernels, &CompiledKernel::from_cache));
}

doctest::String error_of(const TextEpilogue& epilogue) {
  const Status status = compile(tiny, &epilogue).status;
  CHECK(status.code() == Code::invalid_argument);
  return text_of(status);
}

} // namespace

TEST_CASE_FIXTURE(Cache, "every part compiles, and none spills") {
  const Config hopper{.arch = Arch::sm90, .a = f16_rows, .b = f16_columns, .d = f16_rows, .tile = {64, 64}};
  Config gathering = hopper;
  gathering.groups = Groups::along_m;
  gathering.gather = true;
  const Operand bytes{Type::s8};
  const Operand byte_columns{Type::s8, Order::column_major};
  std::string names;
  for (const Config& config : {hopper,
                               gathering,
                               {.arch = Arch::sm80,
                                .a = f16_rows,
                                .b = f16_columns,
                                .d = f16_rows,
                                .tile = {32, 32},
                                .groups = Groups::along_k},
                               {.arch = Arch::sm75,
                                .a = bytes,
                                .b = byte_columns,
                                .d = {Type::s32},
                                .math = Math::wmma,
                                .tile = {32, 32},
                                .instruction = {8, 32, 16}}}) {
    if (config.arch > build_arch) continue;
    const Compiled compiled = compile(config);
    REQUIRE_OK(compiled.status);
    for (const CompiledKernel& kernel : compiled.kernels) {
      CHECK_MESSAGE(kernel.spilled_bytes == 0, kernel.name);
      names += kernel.name + "\n";
    }
  }
  CHECK(names.find("SplitK, ThreadLoads, GeneralEpilogue") != std::string::npos);
  CHECK((build_arch < Arch::sm90 || names.find("WholeTiles, TmaLoads, PlainEpilogue") != std::string::npos));
}

TEST_CASE("an invalid Config has check's message in C++ and in C") {
  const Config deep{.arch = Arch::sm90, .a = f16_rows, .b = f16_columns, .d = f16_rows, .stages = 9};
  const std::string message = "invalid gemm::Config: " + check(deep).message();
  HostMatrix<f16> d(8, 8);
  CHECK(run(deep, HostMatrix<f16>(8, 8), HostMatrix<f16>(8, 8), d).message() == message);
  CHECK(compile(deep).status.message() == message);
  char plan[1024];
  CHECK(gemm_plan("arch=sm90 stages=9", plan, sizeof plan) == GEMM_INVALID_ARGUMENT);
  CHECK(gemm_last_error() == message);
}

TEST_CASE("C plans a Config from its words") {
  char plan[1024];
  REQUIRE(gemm_plan("arch=sm90, a.type=bf16\ttile=64x128 tile.k=32", plan, sizeof plan) == GEMM_OK);
  for (const char* line : {"b.type=bf16\n", "tile=64x128x32\n", "schedule=pingpong\n", "loader=tma\n"})
    CHECK(doctest::String(plan) == doctest::Contains(line));
  for (const char* words : {"tiles=64", "tile=64x", "tile", "a=f16", "stages.m=1", "stages=4 5", "=", "gather=1"}) {
    CHECK_MESSAGE(gemm_plan(words, plan, sizeof plan) == GEMM_INVALID_ARGUMENT, words);
    CHECK(doctest::String(gemm_last_error()) == doctest::Contains("Config"));
  }
  CHECK(gemm_compile(nullptr) == GEMM_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Cache, "an epilogue is an expression, statements or a functor") {
  const HostMatrix<e4m3> tensor(1, 1);
  for (const char* source : {"at.row > first ? std::clamp<int>(value * scale, -9, 9) : mask // not a return;",
                             "if (at.row > first) return value * scale; /* see http://x */\nreturn mask; /* done */",
                             "class Own {\npublic:\nint first;\nfloat scale, mask;\ntemplate <class T> T operator ()(T "
                             "value, gemm::Position at) const {\n"
                             "return at.row > first ? value * scale : mask; }\n};"}) {
    const TextEpilogue epilogue{source, {{"first", std::int64_t{1}}, {"scale", 0.5}, {"mask", tensor}}};
    CHECK(hits(&epilogue) == 0);
  }
}

TEST_CASE_FIXTURE(Cache, "an error shows the user's own line") {
  const doctest::String unknown = error_of({"int twice = 2 * value;\nreturn twice + shift;"});
  CHECK(unknown == doctest::Contains("epilogue(2): error: identifier \"shift\" is undefined"));
  CHECK(unknown == doctest::Contains("return twice + shift;"));
  CHECK(error_of({"value * (2 + at.row"}) == doctest::Contains("value * (2 + at.row"));
  CHECK(error_of({"if (value > 0) return value;"}) == doctest::Contains("missing return"));
  for (const char* source : {"value += 1; value *= 2;", "value *= 3; max(value, 0)"}) // neither is cut short
    CHECK(error_of({source}) == doctest::Contains("epilogue(1): error"));
  CHECK(error_of({"\n"}) == doctest::Contains("empty"));
  CHECK(error_of({"value", {{"2x", 1}}}) == doctest::Contains("named \"2x\""));
  CHECK(error_of({"value", {{"x", 1}, {"x", 2}}}) == doctest::Contains("two arguments are named x"));
}

TEST_CASE("an epilogue's tensors are checked, and the chooser picks what a Config can do") {
  const auto view = [](int rows, int columns, Order order = Order::row_major) {
    return AnyMutableView(Type::f32, nullptr, rows, columns, order);
  };
  const Gpu gpu{.arch = build_arch};
  const TextEpilogue wrong{"value * x", {{"x", view(2, 4096)}}};
  CHECK(text_of(choose(view(16, 512), view(512, 4096), view(16, 4096), {.epilogue = &wrong}, gpu).status) ==
        doctest::Contains("x is 2 x 4096, but D is 16 x 4096"));
  if (build_arch < Arch::sm80) return;
  const TextEpilogue right{"value * x", {{"x", view(1, 4096)}}};
  const std::vector<Choice> all = candidates(view(16, 512, Order::column_major), view(512, 4096), view(16, 4096),
                                             {.tf32 = true, .epilogue = &right}, gpu);
  CHECK(!all.empty());
  for (const Choice& choice : all) {
    REQUIRE_OK(check(choice.config));
    CHECK((!choice.transposes && choice.why.find("of their columns") == std::string::npos));
  }
}

TEST_CASE_FIXTURE(Cache, "the cache is keyed by the source and the GPU, and not by the arguments' values") {
  TextEpilogue epilogue{"value + x + 1", {{"x", 1}}};
  CHECK(hits(&epilogue) == 0);
  epilogue.arguments[0].number = 2;
  CHECK(hits(&epilogue) == 2);
  CHECK(!compile(tiny, &epilogue, Arch::sm80).kernels.at(0).from_cache);
  epilogue.source = "value + x + 2";
  CHECK(hits(&epilogue) == 0);
}

TEST_CASE_FIXTURE(Cache, "a wide tile of f16 sums does not spill" * doctest::skip(build_arch != Arch::sm90)) {
  const Compiled compiled = compile({.arch = Arch::sm90,
                                     .a = f16_columns,
                                     .b = f16_columns,
                                     .d = f16_columns,
                                     .accumulator = Type::f16,
                                     .tile = {128, 192, 16}});
  REQUIRE_OK(compiled.status);
  for (const CompiledKernel& kernel : compiled.kernels) CHECK_MESSAGE(kernel.spilled_bytes == 0, kernel.name);
}

TEST_CASE_FIXTURE(Cache, "a Config that spells its defaults finds the same kernels") {
  CHECK(hits() == 0);
  Config spelled = tiny;
  spelled.a.alignment = spelled.b.alignment = 16;
  spelled.accumulator = Type::s32;
  CHECK(compile(spelled).kernels.at(0).from_cache);
}

TEST_CASE_FIXTURE(Cache, "a damaged or unwritable cache is a miss") {
  CHECK(hits() == 0);
  const std::vector<fs::path> files = entries();
  REQUIRE(files.size() == 2);
  fs::resize_file(files[0], fs::file_size(files[0]) / 2);
  std::fstream(files[1], std::ios::in | std::ios::out).seekp(-2000, std::ios::end) << "damaged";
  CHECK(hits() == 0);
  CHECK(hits() == 2);
  fs::copy_file(files[0], files[1], fs::copy_options::overwrite_existing); // a sound entry, of another key
  CHECK(hits() == 1);
  setenv("GEMM_CACHE_DIR", (files[0] / "below-a-file").c_str(), 1);
  CHECK(hits() == 0);
}

TEST_CASE_FIXTURE(Cache, "eight processes race on an empty cache, and one is killed") {
  pid_t children[8];
  for (pid_t& child : children) {
    child = fork();
    REQUIRE(child >= 0);
    if (child == 0) std::_Exit(compile(tiny).status.ok() ? 0 : 1);
  }
  usleep(200'000);
  kill(children[0], SIGKILL);
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    CHECK((status == 0 || child == children[0]));
  }
  CHECK(hits() == 2);
}
