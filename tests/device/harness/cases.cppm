// A test case as plain data: a problem, where its tensors lie, and the route by which it reaches the GPU.
module;
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>
export module harness:cases;
export import gemm;

export namespace harness {

using namespace gemm;
using Index = std::int64_t;

enum class Batches {
  consecutive,
  side_by_side, // within the pitch, as attention heads are
  repeated,     // a batch stride of 0
  single,       // a batch count of 1
};

// Where a tensor lies in its buffer. Distances are in elements.
struct Layout {
  Type type = Type::f16;
  Order order = Order::row_major;
  int alignment = 0;      // the pitch is rounded up to this; 0 is 16 bytes' worth
  bool odd_pitch = false; // and then to an odd multiple of it
  Index padding = 0;      // the least after each line
  Index offset = 0;       // from an address aligned to 256 bytes
  Batches batches = Batches::consecutive;
  Index batch_gap = 0; // in units of the alignment
  bool conjugate = false;
  std::optional<Index> pitch{}; // replaces the pitch that the fields above give, even if lines then overlap
  bool pointer_array = false;   // the GPU finds the batches through pointers
  bool read_in_chunks = false;  // of 16 bytes whatever its alignment, as a direct kernel reads
};

enum class Span { none, one, rows, columns };

// A bias or a scale.
struct Term {
  Span span = Span::none;
  Type type = Type::f32;
  Index offset = 0;
  bool strided = false;
  bool batched = false;
};

struct Shape {
  Index m = 0;
  Index n = 0; // B's columns: twice D's when gated, and half of them in a gated gradient
  Index k = 0;
  Index batches = 1;
};

// A's rows are picked at random.
struct Gather {
  Index rows = 0;           // of A
  bool bad_indices = false; // a third of them are outside A
};

// The block scales of A and B: how many rows and columns share one, and how they lie.
struct Blocks {
  int rows = 1;
  int columns = 128;
  Layout a{.type = Type::f32, .order = Order::column_major, .alignment = 1};
  Layout b{.type = Type::f32, .order = Order::column_major, .alignment = 1};
};

// Those that a kernel is made for.
constexpr std::optional<Blocks> blocks_for(BlockScales scales) {
  if (scales == BlockScales::none) return {};
  return Blocks{.columns = scales == BlockScales::per_block ? 128 : 1};
}

// B as packed weights. B's Layout then gives only its batches, and the order of the tensors that are packed.
struct Weights {
  WeightType type = WeightType::int4;
  int group_size = 128; // or -1 for all of K; fp4 has its own
  bool zero_points = false;
  Type scale_type = Type::f16;
  bool act_order = false;
  bool global_scale = false;
};

// The arguments of one launch.
struct Call {
  AnyView a{};
  AnyView b{};
  AnyMutableView d{};
  Options options{};
  View<const float> addend{}; // for MaskedSum
};

// A way into the library: matmul, run<config> or the C API.
struct Route {
  std::string name{};
  std::function<Status(const Call&)> launch{};
  std::function<std::size_t(const Call&)> workspace_bytes{};
  std::optional<Plan> plan{}; // of run<config>
  bool own_epilogue = false;  // it applies MaskedSum
};

using Formula = std::function<double(Index row, Index column, Index batch)>;

// Values that replace the random ones, and in D those of the reference.
struct Given {
  Formula a{};
  Formula b{};
  Formula c{};
  Formula bias{};
  Formula d{};
  double tolerance = 0; // relative to D
  Formula a_block_scales{};
  Formula b_block_scales{};
};

// The call must fail with this code and all these words, and leave D alone.
struct Refusal {
  Code code = Code::invalid_argument;
  std::vector<std::string> words{};
};

enum class Scratch { pool, exact_workspace, one_byte_short };

// Operands that the call must not read are left as NaN: A and B at alpha 0, C at beta 0, and what is in no group.
struct Case {
  Route route{};
  Shape shape{};
  std::optional<Weights> weights{};
  Layout a{};
  Layout b{.order = Order::column_major};
  Layout d{};
  std::optional<Layout> c{}; // D's layout if C is needed and this is empty
  bool in_place = false;
  std::optional<Layout> residual{}; // its type is always D's
  bool residual_in_place = false;
  c64 alpha = 1; // short binary fractions, so that small integers give exact results
  c64 beta = 0;
  bool scalars_on_device = false;
  Term bias{};
  Term row_scale{};
  Term column_scale{};
  std::optional<Layout> pre_activation{};
  std::optional<Layout> gradient_at{};
  Term sums{}; // it spans D's columns or its rows, and has a batch for each of D's
  bool amax = false;
  std::vector<std::int32_t> ends{}; // see grouped()
  std::optional<Gather> gather{};
  bool nan_in_odd_groups = false; // along K
  std::optional<Blocks> blocks{};
  std::optional<Layout> d_block_scales{}; // its type is always f32
  Options options{};                      // the harness fills in the scalars, the views, the stream and the workspace
  Scratch scratch = Scratch::pool;
  int runs = 1;       // all of which must give the same bits
  bool tight = false; // allocations end with their tensors, so that memcheck sees every stray access
  std::uint64_t seed = 0;
  Given given{};
  std::optional<Refusal> refusal{};
  std::string selector{}; // the environment that runs this case alone, if it is not GEMM_TEST_CASE
};

using Cases = std::vector<Case>;

// Each case is checked with both: small integers for equality, and reals against a bound on the rounding error.
// For integer types the reals are the type's whole range.
enum class Values { integers, reals };

inline constexpr Order both_orders[] = {Order::row_major, Order::column_major};

constexpr bool can_build(Arch arch) { return arch <= build_arch || (build_arch == Arch::sm80 && arch < Arch::sm90); }
constexpr bool is_integer(Type type) {
  return type == Type::s8 || type == Type::u8 || type == Type::s32 || bits(type) < 8;
}
constexpr bool is_unsigned(Type type) { return type == Type::u8 || type == Type::u4 || type == Type::b1; }
constexpr bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }
constexpr bool is_complex(Type type) { return type == Type::c32 || type == Type::c64; }
constexpr bool is_gated(Activation activation) {
  return activation == Activation::swiglu || activation == Activation::geglu || activation == Activation::geglu_tanh ||
         activation == Activation::clamped_swiglu;
}
bool trains(const Options& options) {
  return options.pre_activation.given() || options.gradient_at.given() || options.sums.given() || options.amax.given();
}
constexpr Type stored_as(Type type) { return type == Type::tf32 ? Type::f32 : type; }
// The type of alpha and beta.
constexpr Type scalar_type(Type output) { return bits(output) < 32 ? Type::f32 : output; }

Formula constant(double value) {
  return [value](Index, Index, Index) { return value; };
}

std::string describe(const Case& test);
std::string describe(const Plan& plan);
std::string describe(const Choice& choice);

} // namespace harness
