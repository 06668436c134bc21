// Which kernels the library picks for each architecture. Only the preset `all` builds this.
#include <set>

#include "support.hpp"

namespace {

constexpr Gpu turing{Arch::sm75, 72, 672, 64 * 1024};
constexpr Gpu a100{Arch::sm80, 108, 2039, 163 * 1024};
constexpr Gpu ampere{Arch::sm86, 84, 936, 99 * 1024};
constexpr Gpu ada{Arch::sm89, 128, 1008, 99 * 1024};
constexpr Gpu hopper{};
constexpr Gpu b200{static_cast<Arch>(100), 148, 8000, 227 * 1024};
constexpr Gpu blackwell{static_cast<Arch>(120), 170, 1792, 99 * 1024};

std::vector<Choice> choices(const Gpu& gpu, Type input, Type output, const Options& options = {}) {
  return candidates({input, nullptr, 2048, 2048}, {input, nullptr, 2048, 2048, Order::column_major},
                    {output, nullptr, 2048, 2048}, options, gpu);
}

// Of every kernel that could multiply the type on the GPU.
std::set<Arch> architectures(const Gpu& gpu, Type input, Type output, const Options& options = {}) {
  std::set<Arch> found;
  for (const Choice& choice : choices(gpu, input, output, options)) {
    REQUIRE_OK(check(choice.config));
    REQUIRE(plan(choice.config).shared.total_bytes <= gpu.shared_bytes);
    if (!choice.kernel.starts_with("direct")) found.insert(choice.config.arch); // those are the same for every GPU
  }
  return found;
}

} // namespace

TEST_CASE("each GPU gets the newest kernels that it can run") {
  struct Row {
    Gpu gpu;
    Arch kernels;
    std::set<Arch> fp8_kernels;
  };
  for (const Row& row : {Row{turing, Arch::sm75, {}},
                         {a100, Arch::sm80, {}},
                         {ampere, Arch::sm80, {}},
                         {ada, Arch::sm80, {Arch::sm89}},
                         {hopper, Arch::sm90, {Arch::sm90}},
                         {b200, Arch::sm80, {Arch::sm89}},
                         {blackwell, Arch::sm80, {Arch::sm89}}}) {
    INFO("sm", static_cast<int>(row.gpu.arch));
    for (const Type type : {Type::f16, Type::f32, Type::f64, Type::c32, Type::c64})
      CHECK(architectures(row.gpu, type, type) == std::set{row.kernels});
    CHECK(architectures(row.gpu, Type::s8, Type::s32) == std::set{row.kernels});
    CHECK(architectures(row.gpu, Type::e4m3, Type::bf16) == row.fp8_kernels);
    CHECK(architectures(row.gpu, Type::bf16, Type::bf16).empty() == (row.kernels == Arch::sm75));
  }
}

TEST_CASE("each GPU has grouped kernels for its floating-point formats") {
  for (const Gpu& gpu : {turing, a100, ampere, ada, hopper, b200, blackwell})
    for (const Type type : {Type::f16, Type::bf16, Type::e4m3, Type::f32, Type::f64}) {
      const Type output = type == Type::f64 ? type : Type::f32;
      if (choices(gpu, type, output).empty()) continue;
      INFO("sm", static_cast<int>(gpu.arch), " ", name(type));
      const AnyView one_end(Type::s32, nullptr, 1, 1);
      for (const Options& options :
           {Options{.groups = Groups::along_m, .ends = one_end},
            {.groups = Groups::along_m, .ends = one_end, .gather = {Type::s32, nullptr, 2048, 1}},
            {.groups = Groups::along_k, .ends = one_end}})
        CHECK(!architectures(gpu, type, output, options).empty());
    }
}

TEST_CASE("a name selects the GPU's own kernel of that name") {
  const Options options{.kernel = "f32-simt-64x64"};
  CHECK(architectures(turing, Type::f32, Type::f32, options) == std::set{Arch::sm75});
  CHECK(architectures(ada, Type::f32, Type::f32, options) == std::set{Arch::sm80});
  CHECK(architectures(hopper, Type::f32, Type::f32, options) == std::set{Arch::sm90});
  CHECK(!choices(a100, Type::f16, Type::f16, {.kernel = "f16-mma-128x128"}).empty());
  CHECK(choices(a100, Type::f16, Type::f16, {.kernel = "f16-cooperative-128x256"}).empty());
}

TEST_CASE("the tensor cores' kernels put eight warps on an SM of 100 KiB") {
  for (const auto& [input, output] : {std::pair{Type::f16, Type::f16},
                                      {Type::s8, Type::s32},
                                      {Type::e4m3, Type::f16},
                                      {Type::f64, Type::f64},
                                      {Type::c64, Type::c64}})
    for (const Choice& choice : choices(ada, input, output)) {
      const Plan planned = plan(choice.config);
      INFO(choice.kernel);
      CHECK(100 * 1024 / (planned.shared.total_bytes + 1024) * planned.threads >= 256);
    }
}

TEST_CASE("with no GPU the list of kernels is Hopper's") {
  REQUIRE(!built_in_kernels().empty());
  for (const BuiltIn& kernel : built_in_kernels()) CHECK(kernel.config.arch == Arch::sm90);
}
