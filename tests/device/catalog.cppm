// What there is to test: the kernels that this program compiles, and the formats that matmul takes.
module;
#include <functional>
#include <vector>
export module catalog;
export import harness;

export namespace harness {

// Each group has only the kernels that this build can compile and this GPU can run.
enum class Group {
  required,
  half_simt,
  typical,
  own_epilogue, // the typical ones with MaskedSum
  hopper_layouts,
  hopper_odd_tiles,
  pingpong_clusters,
  mma,
  wmma,
  formats,
  foreign,
  grouped,
  block_scaled,
  packed, // a dense one, a grouped one, and a dense one with MaskedSum
};

using Wanted = std::function<bool(const Plan&)>;

Routes kernels(Group group);
Routes kernels(Group group, const Wanted& wanted);
// From every group but own_epilogue, foreign, grouped, block_scaled and packed.
Routes kernels(const Wanted& wanted);

Route through_c_api();
// For one column-major D that is also C.
Route through_blas();
// The same for pointer arrays.
Route through_batched_blas();

// matmul and the C API, and then `others`.
Routes library_and(const Routes& others = {});
// Those and the typical kernels: every way to multiply f16 matrices, on every policy.
Routes everywhere();
// matmul, the C API, and run on the build's best policy.
Routes three_ways();

// Adds `test` to `cases`, once for each route.
void add(Cases& cases, const Routes& routes, const Case& test);
// And for each route once unsplit, and once with each of its reductions.
void add_each_reduction(Cases& cases, const Routes& routes, const Case& test, int slices = 2);

// What matmul can multiply.
struct Format {
  Type a = Type::f16;
  Type b = a;
  bool tf32 = false;
  bool fast_accumulation = false;
  Popcount popcount = Popcount::of_and;
  bool split_precision = false;
  BlockScales block_scales = BlockScales::none;

  // Whether this build has it on this GPU.
  [[nodiscard]] bool available() const;
  // Whether matmul has kernels for it with groups, if it is available.
  [[nodiscard]] bool has_groups() const { return !tf32 && !split_precision && !is_integer(a) && !is_complex(a); }
  // The accumulator's type comes first.
  [[nodiscard]] std::vector<Type> outputs() const;
  // `test` in this format.
  [[nodiscard]] Case into(Type output, Case test) const;
};

// Those without block scales, and those with.
std::vector<Format> all_formats();
std::vector<Format> block_scaled_formats();

// Each type of packed weight, with each loop that a kernel has for it.
std::vector<Weights> all_weights();

// `test` in the layout that the three low bits of `index` stand for.
Case in_layout(int index, Case test);

} // namespace harness
