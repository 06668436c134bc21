// A shape's operands in device memory, and the library's calls on them.
module;
#include "kernels.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <vector>
export module bench.workload;

import bench.device;
import bench.routing;
import bench.shape;
import gemm;

export namespace bench {

struct Operands {
  Matrix a;
  Matrix b;
  Matrix d;
  Matrix side{}; // the mode's other whole tensor: what is added, kept, or saved for a derivative
};

// Queues one product of these operands.
using Contender = std::function<void(const Operands&)>;

// What both contenders are asked to do with their operands.
struct Request {
  Mode mode = Mode::none;
  bool tf32 = false;
  float alpha = 1;
  float* scales = nullptr; // for fp8: A's, then B's, in device memory
  Matrix bias{};
  Matrix tally{};   // the sums of D's columns, or its largest magnitude
  Matrix unfused{}; // where cuBLASLt's result waits for a SwiGLU kernel
  Matrix ends{};
  Matrix indices{};  // of the rows to gather
  Matrix gathered{}; // where those rows wait for cuBLASLt
};

gemm::Groups groups_of(Mode mode) {
  return mode == Mode::groups_k ? gemm::Groups::along_k
         : groups_rows(mode)    ? gemm::Groups::along_m
                                : gemm::Groups::none;
}

template <class View> View view_of(const Matrix& matrix) {
  return View(matrix.type, matrix.data, matrix.rows, matrix.columns, matrix.order, matrix.pitch())
      .batched(matrix.batches, matrix.batch_stride());
}

struct Workload {
  Shape shape;
  Request request;
  Expectation expected;
  std::vector<Operands> sets; // used in turn, so that no launch finds its operands in the L2
  void* gemm_workspace;
  void* cublas_workspace;
  void* ballast; // written to push everything else out of the L2
  Comparison* comparison;

  // Only places the operands. The scales keep results near 1, where activations bend and no format overflows.
  Workload(const Shape& problem, Arena& arena, std::size_t l2_bytes)
      : shape(problem), gemm_workspace(arena.take(workspace_bytes)), cublas_workspace(arena.take(workspace_bytes)),
        ballast(arena.take(ballast_bytes)), comparison(static_cast<Comparison*>(arena.take(sizeof(Comparison)))) {
    const auto place = [&](Type type, Order order, std::int64_t rows, std::int64_t columns, std::int64_t batches) {
      Matrix matrix{type == Type::tf32 ? Type::f32 : type, order, rows, columns, batches};
      matrix.data = arena.take(matrix.bytes());
      return matrix;
    };
    const auto [a_order, b_order, d_order] = shape.orders;
    const Mode mode = shape.mode;
    const std::int64_t b_batches = groups_rows(mode) ? shape.groups : shape.batch;
    const std::int64_t d_batches = mode == Mode::groups_k ? shape.groups : shape.batch;
    const Type wide_output = gemm::bits(shape.output) < 16 ? Type::bf16 : shape.output;
    const std::int64_t d_columns = applies_swiglu(mode)            ? shape.n / 2
                                   : mode == Mode::swiglu_gradient ? 2 * shape.n
                                                                   : shape.n;
    const std::size_t start = arena.used_bytes();
    while (sets.size() < fewest_sets ||
           (arena.used_bytes() - start < l2_multiple * l2_bytes && sets.size() < most_sets)) {
      Operands& set = sets.emplace_back(place(shape.a, a_order, rows_of_a(shape), shape.k, shape.batch),
                                        place(shape.b, b_order, shape.k, shape.n, b_batches),
                                        place(shape.output, d_order, shape.m, d_columns, d_batches));
      if (mode == Mode::pointer_array)
        for (Matrix* matrix : {&set.a, &set.b, &set.d})
          matrix->pointers = static_cast<void**>(arena.take(shape.batch * sizeof(void*)));
      if (mode == Mode::accumulate && sets.size() > 1) continue; // only the verified set needs D's first values
      if (adds(mode) || keeps(mode) || differentiates(mode))
        set.side =
            place(adds(mode) ? shape.output : wide_output, d_order, shape.m, std::max(d_columns, shape.n), shape.batch);
    }

    request = {.mode = shape.mode, .tf32 = shape.a == Type::tf32};
    const float typical = shape.output == Type::s8 ? 32 : 1;
    // Random bits have a variance of 4^bits / 12.
    if (!is_integer(shape.a)) request.alpha = typical;
    else if (shape.output != Type::s32) request.alpha = typical * std::ldexp(12 / root_k(), -2 * gemm::bits(shape.a));
    if (is_fp8(shape.a)) request.scales = static_cast<float*>(arena.take(2 * scale_stride * sizeof(float)));
    if (has_bias(mode)) request.bias = place(wide_output, Order::row_major, 1, shape.n, 1);
    if (mode == Mode::gelu_gradient_sums) request.tally = place(wide_output, Order::row_major, 1, shape.n, shape.batch);
    if (mode == Mode::amax) request.tally = place(Type::f32, Order::row_major, 1, 1, 1);
    if (mode == Mode::swiglu || mode == Mode::gather_swiglu || mode == Mode::swiglu_gradient)
      request.unfused = place(shape.output, d_order, shape.m, shape.n, shape.batch);
    if (is_grouped(mode)) request.ends = place(Type::s32, Order::row_major, 1, shape.groups, 1);
    if (gathers(mode)) request.indices = place(Type::s32, Order::row_major, 1, shape.m, 1);
    if (gathers(mode)) request.gathered = place(shape.a, a_order, shape.m, shape.k, 1);

    const Type sum = is_integer(shape.a) ? Type::s32 : gemm::bits(shape.a) > 32 ? shape.a : Type::f32;
    expected = {.sums = place(sum, d_order, shape.m, shape.n, d_batches),
                .bias = request.bias,
                .input = sets.front().side,
                .mode = shape.mode,
                .factor = request.alpha * (is_fp8(shape.a) ? 1 / root_k() : 1),
                .typical = typical};
  }

  void fill(const Device& device) const {
    std::uint64_t seed = 0;
    for (const Operands& set : sets) {
      fill_random(set.a, 1, ++seed, device.stream);
      fill_random(set.b, is_fp8(shape.a) ? 1 : 1 / root_k(), ++seed, device.stream);
      fill_random(set.side, 1, ++seed, device.stream);
      if (shape.mode == Mode::accumulate) fill_random(set.d, 1, ++seed, device.stream);
      if (shape.mode != Mode::pointer_array) continue;
      for (const Matrix& matrix : {set.a, set.b, set.d}) {
        std::vector<void*> pointers(matrix.batches);
        for (std::int64_t batch = 0; batch < matrix.batches; ++batch) pointers[batch] = matrix.batch(batch).data;
        upload(static_cast<void*>(matrix.pointers), pointers, device);
      }
    }
    if (is_grouped(shape.mode)) upload(request.ends.data, draw_ends(shape), device);
    if (gathers(shape.mode)) upload(request.indices.data, draw_indices(shape), device);
    touch(sets.front().a, device.stream); // so that the expected sums still hold after the between setting has run
    fill_random(request.bias, 1, ++seed, device.stream);
    std::array<float, 2 * scale_stride> scales{0.5};
    scales[scale_stride] = 2 / root_k();
    if (request.scales != nullptr)
      require(cudaMemcpyAsync(request.scales, scales.data(), sizeof(scales), cudaMemcpyHostToDevice, device.stream));
    device.finish();
  }

  void empty_l2(const Device& device) const { require(cudaMemsetAsync(ballast, 0x5a, ballast_bytes, device.stream)); }

  [[nodiscard]] gemm::Options options(const Operands& set, std::string_view kernel) const {
    const Mode mode = shape.mode;
    gemm::Options options{.alpha = request.alpha, .tf32 = request.tf32, .kernel = kernel};
    if (is_fp8(shape.a)) {
      options.row_scale = gemm::AnyView(Type::f32, request.scales, 1, 1);
      options.column_scale = gemm::AnyView(Type::f32, request.scales ? request.scales + scale_stride : nullptr, 1, 1);
    }
    if (has_bias(mode)) options.bias = view_of<gemm::AnyView>(request.bias);
    if (applies_bias_gelu(mode) || differentiates_gelu(mode))
      options.activation = gemm::Activation::gelu_tanh; // cuBLASLt's form
    if (applies_swiglu(mode) || mode == Mode::swiglu_gradient) options.activation = gemm::Activation::swiglu;
    if (mode == Mode::residual) options.residual = view_of<gemm::AnyView>(set.side);
    if (mode == Mode::accumulate) {
      options.beta = 1;
      options.c = view_of<gemm::AnyView>(set.d);
    }
    if (keeps(mode)) options.pre_activation = view_of<gemm::AnyMutableView>(set.side);
    if (differentiates(mode)) options.gradient_at = view_of<gemm::AnyView>(set.side);
    if (mode == Mode::gelu_gradient_sums) options.sums = view_of<gemm::AnyMutableView>(request.tally);
    if (mode == Mode::amax) options.amax = view_of<gemm::AnyMutableView>(request.tally);
    options.groups = groups_of(mode);
    if (is_grouped(mode)) options.ends = view_of<gemm::AnyView>(request.ends);
    if (gathers(mode)) options.gather = view_of<gemm::AnyView>(request.indices);
    options.fast_accumulation = shape.mode == Mode::fast_accumulation;
    options.split_precision = shape.mode == Mode::split_precision;
    options.popcount = shape.mode == Mode::popcount_xor ? gemm::Popcount::of_xor : gemm::Popcount::of_and;
    return options;
  }

  static constexpr int scale_stride = 4; // cuBLASLt wants each scale aligned to 16 bytes

private:
  static constexpr std::size_t ballast_bytes = 256 << 20;
  static constexpr std::size_t l2_multiple = 8;
  static constexpr std::size_t fewest_sets = 2;
  static constexpr std::size_t most_sets = 256;

  [[nodiscard]] float root_k() const { return std::sqrt(static_cast<float>(shape.k)); }

  template <class T> static void upload(void* to, const std::vector<T>& values, const Device& device) {
    require(cudaMemcpyAsync(to, static_cast<const void*>(values.data()), values.size() * sizeof(T),
                            cudaMemcpyHostToDevice, device.stream));
    device.finish();
  }
};

// Calls gemm::matmul, choose or candidates with views of the operands.
template <class Function> auto with_views(const Operands& operands, Mode mode, Function function) {
  const auto view = [&](const Matrix& matrix) {
    if (mode != Mode::pointer_array) return view_of<gemm::AnyMutableView>(matrix);
    auto array = gemm::pointer_array(reinterpret_cast<float**>(matrix.pointers), matrix.batches, matrix.rows,
                                     matrix.columns, matrix.order, matrix.pitch());
    array.type = matrix.type;
    return array;
  };
  return function(view(operands.a), view(operands.b), view(operands.d));
}

// The first `most` ways to run a shape within the workspace, the library's choice first. Throws if there is none.
std::vector<gemm::Choice> ways_to_run(const Shape& shape, std::string_view kernel, std::size_t most,
                                      const std::optional<gemm::Gpu>& gpu = {}) {
  Arena nowhere;
  const Workload workload(shape, nowhere, 0);
  const gemm::Options options = workload.options(workload.sets.front(), kernel);
  return with_views(workload.sets.front(), shape.mode, [&](const auto&... views) {
    std::vector ways{gemm::choose(views..., options, gpu)};
    require(ways.front().status);
    if (most == 1) return ways;
    const std::vector<gemm::Choice> all = gemm::candidates(views..., options, gpu);
    for (std::size_t index = 1; index < all.size() && ways.size() < most; ++index)
      if (all[index].workspace_bytes <= workspace_bytes) ways.push_back(all[index]);
    return ways;
  });
}

// Where gemm::matmul keeps its partial sums and repacked operands.
enum class Scratch { workspace, its_own };

// gemm::matmul, left to choose unless `forced` is given.
Contender gemm_contender(const Workload& workload, const Device& device, std::string_view kernel,
                         const gemm::Choice* forced = nullptr, Scratch scratch = Scratch::workspace) {
  return [=, &workload, stream = device.stream](const Operands& operands) {
    gemm::Options options = workload.options(operands, kernel);
    options.stream = stream;
    if (scratch == Scratch::workspace) options.workspace = {workload.gemm_workspace, workspace_bytes};
    require(with_views(operands, workload.shape.mode, [&](const auto&... views) {
      return forced != nullptr ? gemm::matmul(views..., options, *forced) : gemm::matmul(views..., options);
    }));
  };
}

} // namespace bench
