// What matmul would do, on GPUs that are only described.
#include "random.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <set>
#include <thread>

#include "support.hpp"

namespace {

constexpr std::size_t scratch_limit_bytes = std::size_t{64} << 20;

struct Format {
  Type a;
  Type b;
  Type d;
  Arch first_arch = Arch::sm75;
  Options options{};
};

const std::initializer_list<Format> every_format = {
    {Type::f16, Type::f16, Type::f16},
    {Type::f16, Type::f16, Type::f32},
    {Type::f16, Type::f16, Type::s8},
    {Type::bf16, Type::bf16, Type::bf16, Arch::sm80},
    {Type::f32, Type::f32, Type::f32},
    {Type::f32, Type::f32, Type::f32, Arch::sm80, {.tf32 = true}},
    {Type::f64, Type::f64, Type::f64},
    {Type::c32, Type::c32, Type::c32},
    {Type::c64, Type::c64, Type::c64},
    {Type::e4m3, Type::e4m3, Type::bf16, Arch::sm90},
    {Type::e5m2, Type::e4m3, Type::e4m3, Arch::sm90, {.fast_accumulation = true}},
    {Type::s8, Type::s8, Type::s32},
    {Type::u8, Type::s8, Type::f16},
    {Type::s4, Type::u4, Type::s32},
    {Type::b1, Type::b1, Type::s32, Arch::sm80},
    {Type::b1, Type::b1, Type::s32, Arch::sm75, {.popcount = Popcount::of_xor}}};

// The largest GPU of the architecture that the library was built for.
constexpr Gpu typical_gpu = build_arch == Arch::sm90   ? Gpu{}
                            : build_arch == Arch::sm80 ? Gpu{Arch::sm80, 108, 2039, 163 * 1024}
                                                       : Gpu{Arch::sm75, 72, 672, 64 * 1024};

struct Problem {
  AnyView a;
  AnyView b;
  AnyMutableView d;
  Options options{};
  Gpu gpu = typical_gpu;

  [[nodiscard]] Choice choice() const { return choose(a, b, d, options, gpu); }
  [[nodiscard]] std::vector<Choice> all_choices() const { return candidates(a, b, d, options, gpu); }

  [[nodiscard]] std::string describe() const {
    const auto layout = [](const AnyView& view) {
      return std::format("{} of {} x {} {} {}, pitch {}, at {}", view.batches, view.rows, view.columns, name(view.type),
                         name(view.order), view.pitch, view.data());
    };
    return std::format("A {}\nB {}\nD {}\n{}, split_k {} {}, max_sms {}, batch_invariant {}, {} with {} SMs", layout(a),
                       layout(b), layout(d), name(options.activation), options.split_k, name(options.reduction),
                       options.max_sms, options.batch_invariant, name(gpu.arch), gpu.sms);
  }
};

// Activations times weights, as models store them.
Problem layer(int m, int n, int k, const Options& options = {}) {
  return {View<f16>(nullptr, m, k), View<f16>(nullptr, k, n, Order::column_major), View<f16>(nullptr, m, n), options};
}

// Half are aligned to 16 bytes, and the others have any pitch and pointer.
AnyMutableView any_view(Random& random, Type type, int rows, int columns, int batches) {
  alignas(16) static std::byte origin[256];
  const bool aligned = random.one_in(2);
  const int step = aligned ? 128 / bits(type) : 1;
  std::byte* start = origin + (aligned ? 0 : random.between(0, 7) * ((bits(type) + 7) / 8));
  AnyMutableView view(type, start, rows, columns, both_orders[random.between(0, 1)]);
  view.pitch = (view.line_length() + random.between(0, 2) + step - 1) / step * step;
  return view.batched(batches, view.capacity());
}

Gpu any_gpu(Random& random) {
  Gpu gpu = typical_gpu;
  gpu.sms = random.one_in(2) ? gpu.sms : random.size(8);
  gpu.memory_gb_per_s = random.between(200, 5000);
  if (build_arch == Arch::sm80 && random.one_in(2)) gpu = {Arch::sm86, gpu.sms, gpu.memory_gb_per_s, 99 * 1024};
  return gpu;
}

Problem any_problem(Random& random) {
  Format format = *every_format.begin();
  while (random.one_in(2) || format.first_arch > build_arch) format = random.among(every_format);
  const int batches = random.one_in(4) ? random.size(7) : 1;
  const int largest_log2 = batches > 1 ? 12 : 17;
  const auto [m, n, k] = std::array{random.size(largest_log2), random.size(largest_log2), random.size(largest_log2)};
  const bool gated = bits(format.d) <= 16 && random.one_in(5);
  Problem problem{any_view(random, format.a, m, k, batches),
                  any_view(random, format.b, k, gated ? 2 * n : n, random.one_in(3) ? 1 : batches),
                  any_view(random, format.d, m, n, batches), format.options, any_gpu(random)};
  if (gated) problem.options.activation = Activation::swiglu;
  if (random.one_in(4)) problem.options.max_sms = random.size(8);
  return problem;
}

// Each kind of grouping, in a format that has it.
Problem any_grouped_problem(Random& random) {
  Format format = *every_format.begin();
  const auto has_groups = [&] {
    return !format.options.tf32 && (format.a <= Type::f64 || format.a == Type::e4m3 || format.a == Type::e5m2);
  };
  while (random.one_in(2) || format.first_arch > build_arch || !has_groups()) format = random.among(every_format);
  const auto [m, n, k, groups] = std::array{random.size(15), random.size(12), random.size(12), random.size(10)};
  const bool along_k = random.one_in(3);
  const bool gathers = !along_k && random.one_in(2);
  const bool gated = !along_k && random.one_in(3);
  Problem problem{any_view(random, format.a, gathers ? random.size(12) : m, k, 1),
                  any_view(random, format.b, k, gated ? 2 * n : n, along_k ? 1 : groups),
                  any_view(random, format.d, m, n, along_k ? groups : 1), format.options, any_gpu(random)};
  Options& options = problem.options;
  options.groups = along_k ? Groups::along_k : Groups::along_m;
  options.ends = {Type::s32, nullptr, 1, groups};
  if (gathers) options.gather = {Type::s32, nullptr, m, 1};
  if (gated) options.activation = Activation::clamped_swiglu;
  options.interleaved_gates = gated && random.one_in(2);
  if (random.one_in(4)) options.max_sms = random.size(8);
  return problem;
}

// Whether the kernel can read an operand where it lies.
bool reads_in_place(const Operand& operand, const AnyView& view) {
  const std::int64_t alignment_bits = operand.alignment * bits(operand.type);
  const auto aligned = [&](std::int64_t offset_bits) { return offset_bits % alignment_bits == 0; };
  return (operand.type == view.type || operand.type == Type::tf32) &&
         aligned(std::bit_cast<std::int64_t>(view.data()) * 8) &&
         (view.lines() == 1 || aligned(view.pitch * bits(view.type))) &&
         (view.batches == 1 || aligned(view.batch_stride * bits(view.type))) &&
         (operand.order == view.order || view.rows == 1 || view.columns == 1);
}

void require_can_run(const Choice& choice, const Problem& problem) {
  INFO(choice.kernel, ": ", choice.why);
  REQUIRE_OK(choice.status);
  REQUIRE_OK(check(choice.config));
  Plan planned = plan(choice.config);
  REQUIRE((!choice.transposes || planned.a.type == Type::tf32));
  if (choice.transposes) planned.a.order = Order::column_major;
  REQUIRE(planned.arch <= problem.gpu.arch);
  REQUIRE(planned.shared.total_bytes <= problem.gpu.shared_bytes);
  REQUIRE((planned.a.type == Type::tf32) == problem.options.tf32);
  REQUIRE((!planned.fast_accumulation || problem.options.fast_accumulation));
  REQUIRE(planned.accumulator != Type::f16);

  const int sms = problem.options.max_sms == 0 ? problem.gpu.sms : std::min(problem.options.max_sms, problem.gpu.sms);
  const bool in_cluster = choice.reduction == Reduction::cluster;
  const std::int64_t k_tiles = (problem.a.columns + planned.tile.k - 1) / planned.tile.k;
  const auto slices = std::min<std::int64_t>(choice.split_k, k_tiles); // empty ones get no block
  REQUIRE(planned.cluster.m * planned.cluster.n * (in_cluster ? slices : 1) <= std::min(sms, 8));
  REQUIRE((!in_cluster || planned.math == Math::wgmma));
  REQUIRE((choice.split_k == 1 || (choice.split_k > 1 && choice.reduction != Reduction::automatic)));

  const auto as_read = [&](const AnyView& view) { return choice.swapped ? view.transposed() : view; };
  REQUIRE((choice.repacks_a || reads_in_place(choice.swapped ? planned.b : planned.a, as_read(problem.a))));
  REQUIRE((choice.repacks_b || reads_in_place(choice.swapped ? planned.a : planned.b, as_read(problem.b))));
  REQUIRE((choice.workspace_bytes > 0 || !(choice.repacks_a || choice.repacks_b)));
  REQUIRE(choice.panels >= 1);
  REQUIRE(choice.estimated_us > 0);
  REQUIRE(choice.estimated_us < 1e15);
}

} // namespace

TEST_CASE("the built-in kernels are valid and have distinct names") {
  std::set<std::string> names;
  for (const BuiltIn& kernel : built_in_kernels()) {
    INFO(kernel.name);
    REQUIRE_OK(check(kernel.config));
    CHECK(kernel.config.arch <= build_arch);
    CHECK(names.insert(kernel.name).second);
  }
  CHECK(!names.empty());
}

TEST_CASE("any problem on any GPU gets a kernel that can run it") {
  Random random(13);
  for (int draw = 0; draw < 10'000; ++draw) {
    Problem problem = any_problem(random);
    problem.options.batch_invariant = random.one_in(8);
    INFO(problem.describe());
    const Choice choice = problem.choice();
    require_can_run(choice, problem);
    REQUIRE(!choice.why.empty());
    if (problem.options.activation == Activation::none) REQUIRE(choice.workspace_bytes <= scratch_limit_bytes);
  }
}

// Where a kernel cannot gate, the sums of both halves pass through the workspace.
TEST_CASE("a gated product stays within the scratch limit too") {
  Random random(17);
  for (int draw = 0; draw < 10'000; ++draw) {
    const Problem problem = any_problem(random);
    if (problem.options.activation == Activation::none) continue;
    INFO(problem.describe());
    const Choice choice = problem.choice();
    const AnyView& b = problem.b; // a copy of it is made whole, with lines padded to 128 bytes
    const auto copy_bytes =
        static_cast<std::size_t>((b.rows + 128) * (b.columns + 128) * std::max(bits(b.type) / 8, 1));
    REQUIRE(choice.workspace_bytes <= scratch_limit_bytes + (choice.repacks_b ? copy_bytes : 0));
  }
}

// How good the choice is, the test bench.FitCosts scores against recorded timings.
TEST_CASE("every candidate can run and the choice comes first") {
  Random random(14);
  for (int draw = 0; draw < 500; ++draw) {
    const Problem problem = any_problem(random);
    INFO(problem.describe());
    const Choice choice = problem.choice();
    const std::vector<Choice> all = problem.all_choices();
    REQUIRE(!all.empty());
    REQUIRE((all[0].kernel == choice.kernel && all[0].why == choice.why));
    for (const Choice& candidate : all) require_can_run(candidate, problem);
  }
}

TEST_CASE("every candidate for groups is a kernel for those groups, which neither swaps nor splits") {
  Random random(23);
  for (int draw = 0; draw < 1000; ++draw) {
    const Problem problem = any_grouped_problem(random);
    const Options& options = problem.options;
    INFO(problem.describe(), "\n", options.ends.size(), " groups ", name(options.groups));
    REQUIRE_OK(problem.choice().status);
    for (const Choice& candidate : problem.all_choices()) {
      require_can_run(candidate, problem);
      REQUIRE((candidate.config.groups == options.groups && candidate.config.gather == options.gather.given()));
      REQUIRE((!candidate.swapped && candidate.split_k == 1));
    }
  }
}

TEST_CASE("experts as models store them are not repacked, and get tiles that suit their rows") {
  const auto experts = [](int rows, Order order = Order::row_major) {
    Problem problem = layer(rows, 1536, 2048, {.groups = Groups::along_m, .ends = {Type::s32, nullptr, 1, 16}});
    problem.a = View<f16>(nullptr, rows, 2048, order);
    problem.b = problem.b.batched(16, problem.b.capacity());
    return problem.choice();
  };
  for (const int rows : {16, 1024, 65536}) CHECK(experts(rows).workspace_bytes == 0);
  CHECK(plan(experts(16).config).tile.m == 64);
  CHECK(plan(experts(65536).config).tile.m == (build_arch == Arch::sm90 ? 128 : 64));
  const Choice by_columns = experts(65536, Order::column_major);
  CHECK((by_columns.repacks_a && !by_columns.repacks_b && by_columns.workspace_bytes <= scratch_limit_bytes));

  const Choice gradient = choose(View<f16>(nullptr, 1536, 65536, Order::column_major), View<f16>(nullptr, 65536, 2048),
                                 View<f16>(nullptr, 1536, 2048).batched(16, std::int64_t{1536} * 2048),
                                 {.groups = Groups::along_k, .ends = {Type::s32, nullptr, 1, 16}}, typical_gpu);
  CHECK((gradient.kernel.ends_with("-groups_k") && gradient.workspace_bytes == 0));
}

TEST_CASE("a pointer array is repacked for TMA, which cannot follow it") {
  Problem problem = layer(512, 512, 512);
  problem.a = pointer_array<const f16>(nullptr, 4, 512, 512);
  problem.d = problem.d.batched(4, problem.d.capacity());
  const std::vector<Choice> all = problem.all_choices();
  REQUIRE(!all.empty());
  for (const Choice& choice : all) CHECK((choice.repacks_a || plan(choice.config).loader != Loader::tma));
}

TEST_CASE("a workspace that is too small for the fastest plan gets one that fits") {
  Random random(22);
  int smaller = 0;
  for (int draw = 0; draw < 2000; ++draw) {
    Problem problem = any_problem(random);
    const Choice fastest = problem.choice();
    if (fastest.workspace_bytes == 0 || problem.options.activation != Activation::none) continue;
    INFO(problem.describe());
    problem.options.workspace = {&problem, fastest.workspace_bytes / 2};
    const Choice fitting = problem.choice();
    require_can_run(fitting, problem);
    if (!fastest.repacks_a && !fastest.repacks_b) REQUIRE(fitting.workspace_bytes <= problem.options.workspace.bytes);
    smaller += fitting.workspace_bytes <= problem.options.workspace.bytes ? 1 : 0;
  }
  CHECK(smaller > 500);

  Problem forced = layer(64, 64, 1 << 16, {.split_k = 16, .reduction = Reduction::parallel});
  const std::size_t needed = forced.choice().workspace_bytes;
  forced.options.workspace = {&forced, 16};
  CHECK(forced.choice().workspace_bytes == needed);
}

TEST_CASE("a deep f64 product with a tiny D needs no copy of its operands") {
  const Choice choice = choose({Type::f64, nullptr, 2, 8'000'000}, {Type::f64, nullptr, 8'000'000, 1},
                               {Type::f64, nullptr, 2, 1}, {}, typical_gpu);
  CHECK((!choice.repacks_b && choice.workspace_bytes <= scratch_limit_bytes));
}

TEST_CASE("thin and tiny products go to a direct kernel, and large ones do not") {
  const auto is_direct = [](int m, int n, int k, int batches) {
    const auto view = [&](int rows, int columns) {
      return AnyMutableView(Type::f32, nullptr, rows, columns).batched(batches, std::int64_t{rows} * columns);
    };
    return choose(view(m, k), view(k, n), view(m, n), {}, typical_gpu).kernel.starts_with("direct");
  };
  CHECK(is_direct(3, 2, 5'000'000, 1));
  CHECK(is_direct(5'000'000, 3, 2, 1));
  CHECK(is_direct(2, 3, 4, 700'000));
  CHECK(!is_direct(900, 900, 900, 1));
}

TEST_CASE("a large product keeps its tiles when a split needs much scratch memory or there is little") {
  const Choice forced = layer(4096, 4096, 4096, {.split_k = 2, .reduction = Reduction::parallel}).choice();
  CHECK((forced.status.ok() && !forced.kernel.starts_with("direct")));

  Problem cramped = layer(2048, 2048, 2052); // only cp.async can read these lines
  cramped.options.workspace = {&cramped, 16};
  const Choice fitting = cramped.choice();
  if (build_arch == Arch::sm90) CHECK(fitting.kernel.starts_with("f16-cp-async"));
}

TEST_CASE("a direct kernel's estimate knows that max_sms leaves one block on each SM") {
  for (const char* kernel : {"direct-4x4", "direct-shallow-8x1"}) {
    const auto estimate = [&](int max_sms) {
      return layer(8192, 8192, 8, {.max_sms = max_sms, .kernel = kernel}).choice().estimated_us;
    };
    CHECK(estimate(typical_gpu.sms) > 1.5 * estimate(0));
  }
}

TEST_CASE("a direct kernel splits a deep K rather than cut a column-major A into runs of a few bytes") {
  const Choice choice = choose({Type::s8, nullptr, 40, 4000, Order::column_major}, {Type::s8, nullptr, 4000, 8},
                               {Type::s32, nullptr, 40, 8}, {.kernel = "direct-1x1"}, typical_gpu);
  CHECK((choice.status.ok() && choice.split_k > 1));
}

TEST_CASE("a direct kernel has an estimate for the smallest product") {
  const Choice choice = layer(1, 1, 1, {.kernel = "direct-1x1"}).choice();
  REQUIRE_OK(choice.status);
  CHECK((choice.estimated_us > 0 && choice.estimated_us < 10));
}

TEST_CASE("split precision is used only on request" * doctest::skip(build_arch != Arch::sm90)) {
  for (const Type type : {Type::f32, Type::c32}) {
    const auto splits = [&](int k, const Options& options) {
      const Choice choice =
          choose({type, nullptr, 2000, k}, {type, nullptr, k, 2000}, {type, nullptr, 2000, 2000}, options, Gpu{});
      REQUIRE_OK(choice.status);
      CHECK((choice.why.find("split_precision is not used") != std::string::npos) ==
            (options.split_precision && !choice.config.split_precision));
      return choice.config.split_precision;
    };
    CHECK(splits(2000, {.split_precision = true}));
    CHECK(!splits(2000, {}));
    CHECK(!splits(100, {.split_precision = true}));
    CHECK(!splits(2000, {.batch_invariant = true, .split_precision = true}));
  }
  const Choice named = choose({Type::f32, nullptr, 9, 9}, {Type::f32, nullptr, 9, 9}, {Type::f32, nullptr, 9, 9},
                              {.kernel = "f32-split-128x128"}, Gpu{});
  CHECK(text_of(named.status) == doctest::Contains("needs the option split_precision"));
}

TEST_CASE("a split and a reduction that are asked for are used") {
  Random random(15);
  for (int draw = 0; draw < 2000; ++draw) {
    Problem problem = any_problem(random);
    Options& options = problem.options;
    options.max_sms = 0; // serial slices run side by side, so a low cap is an error
    options.reduction =
        random.among({Reduction::automatic, Reduction::parallel, Reduction::serial, Reduction::stream_k});
    options.split_k = options.reduction == Reduction::stream_k ? 0 : random.between(2, 7);
    INFO(problem.describe());
    const Choice choice = problem.choice();
    require_can_run(choice, problem);
    if (options.split_k != 0) REQUIRE(choice.split_k == options.split_k);
    if (options.reduction != Reduction::automatic) REQUIRE(name(choice.reduction) == name(options.reduction));
  }
}

TEST_CASE("with batch_invariant the order of the sums does not depend on M or the batch count") {
  const auto summation = [](const Choice& choice) {
    const Plan planned = plan(choice.config);
    const bool cuts_k = choice.split_k > 1 || planned.warp_tile.k != planned.tile.k;
    return std::format("{} in {} slices, {}, k-tiles of {}", name(planned.math), choice.split_k, name(choice.reduction),
                       cuts_k ? planned.tile.k : 0);
  };
  Random random(16);
  for (int draw = 0; draw < 1000; ++draw) {
    Problem problem = any_problem(random);
    problem.options.batch_invariant = true;
    INFO(problem.describe());
    const Choice whole = problem.choice();
    REQUIRE(whole.reduction != Reduction::stream_k);
    for (const std::int64_t rows : {std::int64_t{1}, problem.a.rows / 8 + 1, problem.a.rows}) {
      CAPTURE(rows);
      Problem part = problem;
      part.a = problem.a.batch(0).block(0, 0, rows, problem.a.columns);
      part.b = problem.b.batch(0);
      part.d = problem.d.batch(0).block(0, 0, rows, problem.d.columns);
      REQUIRE(summation(part.choice()) == summation(whole));
    }
  }
}

TEST_CASE("the largest sizes get a kernel or a refusal that names a limit") {
  constexpr int most = 1 << 30;
  for (const Problem& problem : {layer(most, 8, 8), layer(8, most, 8), layer(8, 8, most), layer(1, 1, most - 1),
                                 layer(most, 255, 1), layer(1 << 19, 1 << 19, 1 << 19)}) {
    INFO(problem.describe());
    const Choice choice = problem.choice();
    if (choice.status.ok()) require_can_run(choice, problem);
    else CHECK(text_of(choice.status) == doctest::Contains("limit"));
  }
}

TEST_CASE("few tiles and a deep K are split and a large square is not repacked") {
  const Choice deep = layer(64, 64, 1 << 16).choice();
  CHECK(deep.reduction != Reduction::automatic);
  const Choice square = layer(8192, 8192, 8192).choice();
  CHECK((square.split_k == 1 && !square.repacks_a && !square.repacks_b));
  CHECK(plan(square.config).math == (build_arch == Arch::sm90 ? Math::wgmma : Math::mma));
}

TEST_CASE("on Hopper one tf32 operand of either order needs no copy" * doctest::skip(build_arch != Arch::sm90)) {
  const auto choice = [](Order a, Order b) {
    return choose({Type::f32, nullptr, 4096, 4096, a}, {Type::f32, nullptr, 4096, 4096, b},
                  {Type::f32, nullptr, 4096, 4096}, {.tf32 = true}, Gpu{});
  };
  for (const Order order : {Order::row_major, Order::column_major}) {
    const Choice alike = choice(order, order);
    CHECK((alike.transposes && !alike.repacks_a && !alike.repacks_b));
  }
  const Choice neither = choice(Order::column_major, Order::row_major);
  CHECK(neither.repacks_a != neither.repacks_b);
}

TEST_CASE("a kernel can be asked for by name") {
  for (const Choice& candidate : layer(512, 512, 512).all_choices())
    CHECK(layer(512, 512, 512, {.kernel = candidate.kernel}).choice().kernel == candidate.kernel);
  const Problem unknown = layer(512, 512, 512, {.kernel = "f16-imaginary"});
  CHECK(text_of(unknown.choice().status) == doctest::Contains("f16-imaginary"));
  CHECK(unknown.all_choices().empty());
}

TEST_CASE("nothing to multiply needs no kernel and no workspace") {
  for (const Problem& problem : {layer(0, 8, 8), layer(8, 0, 8), layer(8, 8, 0), layer(8, 8, 8, {.alpha = 0})}) {
    const Choice choice = problem.choice();
    REQUIRE_OK(choice.status);
    CHECK((choice.kernel.empty() && choice.workspace_bytes == 0));
  }
}

TEST_CASE("what cannot be met is an error and not a fallback") {
  CHECK(layer(-1, 8, 8).choice().status.code() == Code::invalid_argument);
  CHECK(!layer(512, 512, 4096, {.split_k = 9, .reduction = Reduction::cluster}).choice().status);

  Problem interleaved = layer(8, 8, 8);
  interleaved.a = interleaved.a.interleaved(4);
  CHECK(text_of(interleaved.choice().status) == doctest::Contains("interleaved"));

  Problem older = layer(512, 512, 512);
  older.gpu.arch = static_cast<Arch>(70);
  CHECK(older.choice().status.code() == Code::wrong_architecture);

  for (const Format& format : every_format) {
    const Problem problem{
        {format.a, nullptr, 64, 64}, {format.b, nullptr, 64, 64}, {format.d, nullptr, 64, 64}, format.options};
    INFO(problem.describe());
    CHECK(problem.choice().status.code() == (format.first_arch > build_arch ? Code::unsupported : Code::ok));
  }
}

TEST_CASE("a choice does not depend on the choices that the thread remembers") {
  Random random(5);
  const auto draw = [&](std::int64_t rows, std::int64_t columns) {
    const Order order = random.among({Order::row_major, Order::column_major});
    const std::int64_t pitch = (order == Order::row_major ? columns : rows) + random.among({0, 0, 1});
    return AnyMutableView(Type::f16, nullptr, rows, columns, order, pitch);
  };
  const AnyView a(Type::f16, nullptr, 136, 200);
  const AnyView b(Type::f16, nullptr, 200, 272, Order::column_major);
  for (int trial = 0; trial < 400; ++trial) {
    const AnyMutableView d = draw(136, 272);
    Options options{.activation = random.among({Activation::none, Activation::relu})};
    if (random.one_in(2)) options.residual = draw(136, 272);
    if (random.one_in(4)) options.pre_activation = draw(136, 272);
    if (random.one_in(4) && options.activation != Activation::none) options.gradient_at = draw(136, 272);
    Choice afresh;
    std::thread([&] { afresh = choose(a, b, d, options, typical_gpu); }).join();
    const Choice remembered = choose(a, b, d, options, typical_gpu);
    REQUIRE_OK(remembered.status);
    REQUIRE(remembered.why == afresh.why);
    REQUIRE(remembered.estimated_us == afresh.estimated_us);
  }
}
