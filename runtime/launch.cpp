#include "launch.hpp"

#include "../modules/core/api/addresses.hpp"
#include "tensor_map.hpp"

#include <random>

namespace gemm::detail {
namespace {

// The L2 policies that `createpolicy` would make.
constexpr std::uint64_t evict_normal = 0x1000000000000000;
constexpr std::uint64_t evict_first = 0x12F0000000000000;

std::uint64_t new_token() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device entropy;
    return std::mt19937_64(std::uint64_t{entropy()} << 32 | entropy());
  }();
  return generator() | 1; // 0 is a cleared flag
}

Index in_bytes(const AnyView& view, Index elements) { return elements * bits(view.type) / 8; }

// `view` has K as its columns.
Input input_of(const AnyView& view) {
  return {.data = static_cast<const char*>(view.data()),
          .pitch_bytes = in_bytes(view, view.pitch),
          .batch_stride_bytes = view.batches > 1 ? in_bytes(view, view.batch_stride) : 0,
          .extent = static_cast<int>(view.rows),
          .conjugate = view.conjugate};
}

Output output_of(const AnyMutableView& d) {
  return {.data = static_cast<char*>(d.data()),
          .pitch_bytes = in_bytes(d, d.pitch),
          .batch_stride_bytes = d.batches > 1 ? in_bytes(d, d.batch_stride) : 0,
          .rows = static_cast<int>(d.rows),
          .columns = static_cast<int>(d.columns),
          .batches = static_cast<int>(d.batches),
          .type = d.type,
          .element_bytes = bytes(d.type),
          .row_major = d.order == Order::row_major};
}

// Whether an operand should leave L2 first, and so not push out what is read again: the other operand, or partial sums.
bool passes_through(Side side, const Tiling& tiling, const Params& params) {
  const bool is_a = side == Side::a;
  if (params.d.batches > 1 && (is_a ? params.a : params.b).batch_stride_bytes == 0) return false;
  if (tiling.work.tiles_first && min(tiling.rows, tiling.columns) <= 2) return true;
  constexpr int least_ratio = 48; // of its size to D's. Beside more writes, the hint costs time.
  return (is_a ? tiling.columns : tiling.rows) == 1 && (is_a ? params.b : params.a).extent <= params.k / least_ratio;
}

Status set_up_tma_loads(const Context& context, const Launch& how, const Tiling& tiling, Side side, const AnyView& view,
                        Params& params) {
  const bool is_a = side == Side::a;
  const Input& input = is_a ? params.a : params.b;
  Loads& loads = is_a ? params.a_loads : params.b_loads;
  const Cluster cluster = how.strategy.cluster;
  const TileLayout layout = tile_layout(how.plan, side, loads.k_major);
  const int senders = is_a ? cluster.n : cluster.m;
  const bool in_halves = !is_a && tiling.gates;
  // A user's functor also sees the sums past the edge, so for it they stay 0.
  const int extent = in_halves || how.code.has_functor ? 0 : input.extent;
  loads = Loads(layout,
                is_a        ? how.plan.tile.m
                : in_halves ? how.plan.tile.n
                            : tiling.tile_columns,
                extent, senders, in_halves);
  loads.gap = in_halves ? params.epilogue.up_offset - tiling.tile_columns : 0;
  for (int sender = 0; sender < senders && senders > 1; ++sender)
    loads.receivers |= 1 << sender * (is_a ? cluster.m : 1);
  loads.batched = input.batch_stride_bytes != 0;
  loads.cache_policy = passes_through(side, tiling, params) ? evict_first : evict_normal;
  loads.prefetching_extent = is_a ? cluster.n * tiling.tile_columns : cluster.m * how.plan.tile.m;

  const auto encode = [&](TensorMap& map, int box_lines) {
    return encode_tensor_map(context, map, view, how.plan.a.type == Type::tf32 ? Type::tf32 : view.type,
                             layout.row_bytes, box_lines);
  };
  InputMaps& maps = is_a ? params.a_maps : params.b_maps;
  if (loads.edge_lines > 0) GEMM_TRY(encode(maps.edge, loads.edge_lines));
  return encode(maps.inner, loads.box_lines);
}

Status set_up_stores(const Context& context, const Launch& how, const Shape& shape, const AnyView& d, Params& params) {
  params.d.in_place = how.plan.math == Math::wgmma && !how.code.has_functor && shape.finishes_in_place();
  const bool tiles_aligned =
      !params.d.row_major || params.tile_columns * bytes(d.type) % 16 == 0; // as a box's start must be
  params.d.by_tma = how.plan.store == Store::tma && shape.d_aligned && tiles_aligned;
  params.d.regular = params.d.by_tma && params.tile_columns == how.plan.tile.n && how.plan.tile.n >= 16 &&
                     d.line_length() * bytes(d.type) % 16 == 0;
  params.d.plain = params.d.in_place && shape.terms == 0 && shape.activation == Activation::none &&
                   how.strategy.reduction != Reduction::cluster &&
                   (how.plan.accumulator == Type::s32) == (d.type == Type::s32);
  if (!params.d.by_tma) return {};
  const PieceLayout piece{params.d.in_place ? queued_piece_columns(how.plan, bytes(d.type)) : piece_columns(how.plan),
                          bytes(d.type), params.d.row_major};
  return encode_tensor_map(context, params.d_map, d, d.type, piece.line_bytes(), piece.row_major ? 16 : piece.columns);
}

// It pays when blocks only stream an operand from memory, and so end far apart; and when the reducing kernel and the
// next product can wait only on idle SMs, of which there are enough.
bool lets_next_start_at_once(const Plan& plan, const Shape& shape, const Tiling& tiling, const Gpu& gpu) {
  if (tiling.reduced_slices > 0) return plan.blocks_per_sm == 1 && 2 * tiling.blocks <= gpu.sms;
  return min(shape.m, shape.n) <= 64 && shape.batches == 1 && (tiling.work.slices.value == 1 || plan.blocks_per_sm > 1);
}

// The reducing kernel's tiles are D's blocks of 16 x 8.
Status launch_reduce(const Context& context, const Launch& how, const Options& options, Params& params) {
  const int rows = ceil_div(params.d.rows, 16);
  const int columns = ceil_div(params.d.columns, 8);
  params.order = TileOrder(rows, columns, 1);
  params.work.items = rows * columns * params.d.batches;
  const int most = options.max_sms > 0 ? options.max_sms : 16 * context.gpu.sms;
  return launch_kernel(context, how.code.reduce,
                       {min(ceil_div(params.work.items, reduce_threads / 32), most), reduce_threads}, options, &params,
                       how.functor);
}

} // namespace

Status validate_for_gpu(const Problem& problem) {
  GEMM_TRY(validate(problem));
  const AnyMutableView& d = problem.d;
  if (problem.a.interleave != 1 || problem.b.interleave != 1 || d.interleave != 1)
    return unsupported(problem.a.interleave != 1   ? "A"
                       : problem.b.interleave != 1 ? "B"
                                                   : "D",
                       " is interleaved, which only the host reference can multiply");
  if (d.empty()) return {};
  const Index blocks =
      max(ceil_div(d.rows, 16) * ceil_div(d.columns, 8), ceil_div(d.rows, 8) * ceil_div(d.columns, 16)) * d.batches;
  if (blocks <= max_work_items) return {};
  return invalid("D has ", blocks, " blocks of 16 x 8 elements: the limit is ", max_work_items);
}

Status begin_call(const Problem& problem, const Context*& context) {
  GEMM_TRY(validate_for_gpu(problem));
  if (problem.d.empty()) return {};
  // A DeviceMatrix holds no memory when there is no GPU, and that is the cause to report.
  if (problem.d.memory == Memory::device && problem.d.data() == nullptr) GEMM_TRY(current_context(context));
  GEMM_TRY(validate_addresses(problem, Memory::device));
  return current_context(context);
}

Shape shape_of(const Problem& problem) { return shape_of(problem, BuiltInEpilogue(problem)); }

Shape shape_of(const Problem& problem, const BuiltInEpilogue& epilogue) {
  const auto& [a, b, d, options] = problem;
  return {.m = problem.m(),
          .n = problem.n(),
          .k = problem.k(),
          .batches = d.batches,
          .a_k_major = is_k_major_a(a.order),
          .b_k_major = is_k_major_b(b.order),
          .a_batched = a.batches > 1 && a.batch_stride != 0,
          .b_batched = b.batches > 1 && b.batch_stride != 0,
          .a_splits_lines = in_bytes(a, a.pitch) % 128 != 0,
          .b_splits_lines = in_bytes(b, b.pitch) % 128 != 0,
          .d_row_major = d.order == Order::row_major,
          .d_aligned = alignment_bits(d) == 128,
          .batch_invariant = options.batch_invariant,
          .d_type = d.type,
          .activation = options.activation,
          .terms = epilogue.term_count,
          .only_vectors = epilogue.only_vectors(),
          .max_sms = options.max_sms};
}

Status explain(const Tiling& tiling, const Plan& plan, const Shape& shape) {
  switch (tiling.obstacle) {
  case Obstacle::none: break;
  case Obstacle::too_many_tiles:
    return invalid("the tiles times their slices of K are over the limit of ", max_work_items);
  case Obstacle::cluster_needs_wgmma:
    return unsupported("a cluster reduction needs wgmma, but the kernel uses ", plan.math);
  case Obstacle::cluster_too_large:
    return invalid("split_k makes a cluster of ", tiling.blocks_in_cluster, " blocks: the limit is ",
                   max_cluster_blocks);
  case Obstacle::sums_exceed_ring:
    return unsupported("a cluster reduction keeps a tile's sums in the stages, whose ", plan.shared.staging_offset,
                       " bytes are too few");
  case Obstacle::too_few_sms:
    return invalid("this cluster and split of K need ", tiling.blocks, " SMs at once, but ",
                   shape.max_sms > 0 ? text("max_sms is ", shape.max_sms) : text("the GPU has too few"));
  }
  return {};
}

Status launch(const Context& context, const Launch& how, const Problem& problem, char* scratch) {
  const Plan& plan = how.plan;
  const AnyView a = how.swapped ? problem.b.transposed() : problem.a;
  const AnyView b = how.swapped ? problem.a.transposed() : problem.b;
  const AnyMutableView d = how.swapped ? problem.d.transposed() : problem.d;
  Params params;
  params.d = output_of(d);
  params.epilogue = BuiltInEpilogue(problem);
  if (how.swapped) params.epilogue.transpose();
  if (!problem.reads_operands()) return launch_reduce(context, how, problem.options, params);

  Shape shape = shape_of(problem, params.epilogue);
  if (how.swapped) shape = shape.transposed();
  const Tiling tiling(plan, how.strategy, shape, context.gpu);
  GEMM_TRY(explain(tiling, plan, shape));
  params.a = input_of(a);
  params.b = input_of(b.transposed());
  params.a_loads.k_major = shape.a_k_major;
  params.b_loads.k_major = shape.b_k_major;
  params.k = static_cast<int>(shape.k);
  const bool tf32 = plan.a.type == Type::tf32;
  params.variant = Variants(plan, how.code.flexible)
                       .find({tf32 ? Type::tf32 : a.type, tf32 ? Type::tf32 : b.type, shape.a_k_major, shape.b_k_major,
                              problem.options.popcount == Popcount::of_xor});
  if (params.variant < 0) return unsupported(plan.arch, " multiplies b1 only with Popcount::of_xor");
  params.cluster_m = Divisor(how.strategy.cluster.m);
  params.cluster_n = how.strategy.cluster.n;
  params.worker_blocks = Divisor(cluster_blocks(how.strategy.cluster));
  params.tile_columns = tiling.tile_columns;
  params.order = tile_order(plan, how.strategy.cluster, tiling);
  params.work = tiling.work;
  params.next_starts_at_once = shape.max_sms == 0 && lets_next_start_at_once(plan, shape, tiling, context.gpu);
  if (tiling.workspace_bytes > 0)
    params.partials = {scratch + tiling.slots_offset,
                       reinterpret_cast<std::uint64_t*>(scratch),
                       new_token(),
                       scratch + tiling.slices_offset,
                       tiling.reduced_slices,
                       tiling.batch_elements,
                       static_cast<int>(ceil_div(shape.n, 8))};
  if (plan.loader == Loader::tma) {
    GEMM_TRY(set_up_tma_loads(context, how, tiling, Side::a, a, params));
    GEMM_TRY(set_up_tma_loads(context, how, tiling, Side::b, b, params));
  }
  if (tiling.reduced_slices == 0) GEMM_TRY(set_up_stores(context, how, shape, d, params));
  GEMM_TRY(launch_kernel(context, how.code.multiply,
                         {tiling.blocks, plan.threads, plan.shared.total_bytes, tiling.blocks_in_cluster},
                         problem.options, &params, how.functor));
  return tiling.reduced_slices > 0 ? launch_reduce(context, how, problem.options, params) : Status{};
}

} // namespace gemm::detail
