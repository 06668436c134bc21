#include "direct.hpp"

#include "../modules/core/api/formula_of.hpp"

namespace gemm::detail {
namespace {

// The tiles of A and B for as much of a slice as `room` holds, in equal steps.
struct Step {
  int k;
  Runs a;
  Runs b;

  Step(const Problem& problem, const DirectTiling& tiling, int depth)
      : k(depth), a(problem.a, true, tiling.rows(), k, tiling.batches),
        b(problem.b.transposed(), true, tiling.columns(), k, tiling.batches) {
    b.offset = a.bytes;
  }

  [[nodiscard]] int bytes() const { return a.bytes + b.bytes; }

  static Step within(int room, const Problem& problem, const DirectTiling& tiling) {
    const auto lines = [&](const AnyView& view, Index extent) {
      return extent * (is_batched(view) ? tiling.batches : 1);
    };
    const Index all_lines = lines(problem.a, min(tiling.rows(), problem.m())) + //
                            lines(problem.b, min(tiling.columns(), problem.n()));
    for (auto most = static_cast<int>(room / (all_lines * detail::bytes(problem.a.type)));;) {
      // Each lane takes the same k whatever the step, and whole chunks are the fastest to load.
      const int unit = max(tiling.k_lanes, most >= 64 ? 16 : most >= 8 ? 4 : 1);
      const int steps = ceil_div(tiling.slice_k, max(most / unit * unit, unit));
      const Step step(problem, tiling, steps == 1 ? tiling.slice_k : round_up(ceil_div(tiling.slice_k, steps), unit));
      if (step.bytes() <= room || step.k <= tiling.k_lanes) return step;
      most = min(static_cast<int>(Index{step.k} * room / step.bytes()), step.k - 1);
    }
  }
};

Status launch_sum(const Context& context, const Gpu& gpu, const Problem& problem, const AnyView& sums, int slices) {
  const AnyMutableView& d = problem.d;
  const auto results = static_cast<int>(d.size());
  // As many lanes share a result as leaves each a few slices, unless there are results enough for all.
  const int lanes = max(min(min(slices / 2, 1024 * gpu.sms / results), 32), 1);
  const DirectSumArguments arguments{.sums = sums.data(),
                                     .slices = slices,
                                     .slice_elements = static_cast<int>(sums.size() / slices),
                                     .sums_in_row = static_cast<int>(sums.columns),
                                     .results = results,
                                     .lanes_log2 = static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1,
                                     .columns = Divisor(static_cast<int>(d.columns)),
                                     .rows = Divisor(static_cast<int>(d.rows)),
                                     .d = term_of(d, Term::Use::kept),
                                     .formula = formula_of(problem)};
  const int blocks = min(ceil_div(results, direct_threads >> arguments.lanes_log2),
                         problem.options.max_sms > 0 ? gpu.sms : 16 * gpu.sms);
  return launch_kernel(context, direct_sum_kernel_address(sums.type), {blocks, direct_threads}, problem.options,
                       {&arguments});
}

int variant_of(const Problem& problem) {
  return DirectVariants(format(problem.a.type).accumulator)
      .find(problem.multiplied_as(problem.a), problem.multiplied_as(problem.b));
}

Status launch_shallow(const Context& context, const Gpu& gpu, const Problem& problem, const Shape& shape, Patch patch) {
  const auto operand = [](const AnyView& view) {
    const bool k_major = view.order == Order::row_major;
    const Index along = bytes(view.type);
    return ShallowArguments::Operand{Matrices(view), k_major ? pitch_bytes(view) : along,
                                     k_major ? along : pitch_bytes(view), view.conjugate};
  };
  const ShallowArguments arguments{.threads = static_cast<int>(shallow_threads(shape, patch)),
                                   .m = static_cast<int>(shape.m),
                                   .k = static_cast<int>(shape.k),
                                   .variant = variant_of(problem),
                                   .columns = Divisor(static_cast<int>(shape.n)),
                                   .patches_down = Divisor(static_cast<int>(ceil_div(shape.m, patch.m))),
                                   .a = operand(problem.a),
                                   .b = operand(problem.b.transposed()),
                                   .d = term_of(problem.d, Term::Use::kept),
                                   .formula = formula_of(problem)};
  const int blocks = min(ceil_div(arguments.threads, direct_threads), (problem.options.max_sms > 0 ? 1 : 64) * gpu.sms);
  return launch_kernel(context, direct_kernel_address(format(problem.a.type).accumulator, patch),
                       {blocks, direct_threads}, problem.options, {&arguments});
}

} // namespace

Status launch_direct(const Context& context, const Gpu& gpu, const Problem& problem, const Shape& shape,
                     const DirectTiling& tiling, char* scratch) {
  if (tiling.patch.shallow) return launch_shallow(context, gpu, problem, shape, tiling.patch);
  const auto& [a, b, d, options] = problem;
  const Type sum = format(a.type).accumulator;
  const auto number = [](Index value) { return static_cast<int>(value); };
  const bool leaves = leaves_sums(tiling, shape);
  const AnyView sums =
      AnyView(sum, scratch, shape.m, shape.n).batched(tiling.slices * shape.batches, shape.m * shape.n);
  const int jobs = number(tiling.jobs(shape));
  const DirectRoom room(sum, tiling.patch, jobs, shape, gpu);
  const Step step = Step::within(room.bytes, problem, tiling);
  // Neighbouring lanes follow A's lines, which keeps them apart in the banks of shared memory.
  const int inner_k_lanes = step.a.shared.column == step.a.element_bytes ? tiling.k_lanes : 1;
  const DirectArguments arguments{
      .a = step.a,
      .b = step.b,
      .d = Runs(leaves ? sums : AnyView(d), false, tiling.rows(), tiling.columns(), tiling.batches),
      .m = number(shape.m),
      .n = number(shape.n),
      .k = number(shape.k),
      .batches = number(shape.batches),
      .step_k = step.k,
      .slice_k = tiling.slice_k,
      .jobs = jobs,
      .variant = variant_of(problem),
      .inner_k_lanes = Divisor(inner_k_lanes),
      .n_lanes = Divisor(tiling.n_lanes),
      .m_lanes = Divisor(tiling.m_lanes),
      .outer_k_lanes = Divisor(tiling.k_lanes / inner_k_lanes),
      .tile_batches = tiling.batches,
      .column_tiles = Divisor(number(ceil_div(shape.n, tiling.columns()))),
      .row_tiles = Divisor(number(ceil_div(shape.m, tiling.rows()))),
      .slices = Divisor(tiling.slices),
      .d_type = leaves ? sum : d.type,
      .leaves_sums = leaves,
      .formula = formula_of(problem)};
  const int lane_sums_bytes = tiling.k_lanes > 1 ? direct_threads * tiling.patch.m * tiling.patch.n * bytes(sum) : 0;
  const int shared_bytes = max(max(step.bytes(), arguments.d.bytes), lane_sums_bytes);
  const int blocks = options.max_sms > 0 ? min(jobs, gpu.sms) : jobs;
  GEMM_TRY(launch_kernel(context, direct_kernel_address(sum, tiling.patch), {blocks, direct_threads, shared_bytes},
                         options, {&arguments}));
  return leaves ? launch_sum(context, gpu, problem, sums, tiling.slices) : Status{};
}

} // namespace gemm::detail
