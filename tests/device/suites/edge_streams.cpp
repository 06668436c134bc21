// Calls that repeat, overlap, follow each other closely, or share the GPU with others.
#include "../gpu_helpers.hpp"

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

import catalog;
using namespace harness;

namespace {

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// Adds the product to D, takes it away again, and so on, ending with one product more than it began with.
Status add_and_subtract(const Route& route, Call call, int calls) {
  for (int count = 0; count < calls; ++count) {
    call.options.alpha = count % 2 == 0 ? 1 : -1;
    if (Status status = route.launch(call); !status) return status;
  }
  return {};
}

// Two products with different values, whose grids are so small that they can run side by side.
void expect_pair(const Route& route, Split split, const std::function<Status(const Call&, const Call&)>& launch) {
  const auto make = [&](std::uint64_t seed) {
    return with(split,
                on(route, {.shape = {64, 64, 16384}, .d = {Type::f32}, .in_place = true, .beta = 1, .seed = seed}));
  };
  const Case tests[] = {make(1), make(2)};
  Trial trials[] = {{tests[0], Values::integers}, {tests[1], Values::integers}};
  must(cudaStreamSynchronize(stream()));
  const Turn turn(trials[0].line());
  const Status status = launch(trials[0].call(), trials[1].call());
  for (Trial& trial : trials) expect_no_fault(trial.line(), status ? trial.judge() : "REFUSED: " + status.message());
}

// Each thread calls `pick_stream` for the stream that it uses.
void expect_two_threads(const Route& route, Split split, const std::function<cudaStream_t()>& pick_stream = stream) {
  expect_pair(route, split, [&](const Call& first, const Call& second) {
    Status statuses[2];
    in_threads(2, [&](Index index) {
      Call call = index == 0 ? first : second;
      call.options.stream = pick_stream();
      statuses[index] = add_and_subtract(route, call, 10'001);
      must(cudaStreamSynchronize(call.options.stream));
    });
    return statuses[0] ? statuses[1] : statuses[0];
  });
}

void wait_for(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event = nullptr;
  must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  must(cudaEventRecord(event, earlier));
  must(cudaStreamWaitEvent(later, event));
  must(cudaEventDestroy(event));
}

// The products before the fork leave scratch memory behind that only one of the branches may have.
Status launch_forked(const Route& route, const Call& trunk, Call branch, const Stream& side) {
  branch.options.stream = side.handle();
  if (Status status = add_and_subtract(route, trunk, 2); !status) return status;
  wait_for(trunk.options.stream, side.handle());
  const Status in_branch = add_and_subtract(route, branch, 101);
  const Status in_trunk = add_and_subtract(route, trunk, 101);
  wait_for(side.handle(), trunk.options.stream);
  return in_branch ? in_trunk : in_branch;
}

// Runs the call on copies of its operands in pinned host memory.
Status launch_in_host_memory(const Route& route, const Call& call) {
  const auto span_bytes = [](const AnyView& view) {
    return static_cast<std::size_t>(view.capacity() * bits(view.type) / 8);
  };
  const auto copy = [&](const AnyView& view) {
    void* memory = nullptr;
    must(cudaHostAlloc(&memory, span_bytes(view), cudaHostAllocMapped));
    must(cudaMemcpyAsync(memory, view.data(), span_bytes(view), cudaMemcpyDefault, call.options.stream));
    return AnyMutableView(view.type, memory, view.rows, view.columns, view.order, view.pitch);
  };
  const AnyMutableView a = copy(call.a);
  const AnyMutableView b = copy(call.b);
  const AnyMutableView d = copy(call.d);
  const Status status = route.launch({a, b, d, call.options});
  must(cudaMemcpyAsync(call.d.data(), d.data(), span_bytes(d), cudaMemcpyDefault, call.options.stream));
  must(cudaStreamSynchronize(call.options.stream));
  for (const AnyMutableView& view : {a, b, d}) must(cudaFreeHost(view.data()));
  return status;
}

// Runs the call, and waits for it, while another kernel holds half of the SMs.
Status launch_on_busy_gpu(const Route& route, const Call& call) {
  void* memory = nullptr;
  must(cudaHostAlloc(&memory, sizeof(Occupation), cudaHostAllocMapped));
  volatile Occupation* occupation = new (memory) Occupation;
  const Stream other;
  const int sms = std::min<int>(gpu().sms / 2, std::size(occupation->started));
  occupy(sms, gpu().shared_bytes, occupation, other.handle());
  must(cudaGetLastError());
  for (int block = 0; block < sms; ++block)
    while (occupation->started[block] == 0) std::this_thread::yield();
  Status status = route.launch(call);
  must(cudaStreamSynchronize(call.options.stream));
  occupation->release = 1;
  must(cudaStreamSynchronize(other.handle()));
  if (occupation->timed_out != 0) status = Status(Code::cuda_error, "the product WAITED for the other kernel to end");
  must(cudaFreeHost(memory));
  return status;
}

// Multiplies by B again and again, from A's memory into D's and back.
Status launch_chain(const Route& route, Call call, int products) {
  AnyMutableView input(call.a.type, const_cast<void*>(call.a.data()), call.a.rows, call.a.columns, call.a.order,
                       call.a.pitch);
  for (int count = 0; count < products; ++count) {
    call.a = input;
    if (Status status = route.launch(call); !status) return status;
    std::swap(input, call.d);
  }
  return {};
}

} // namespace

TEST_SUITE("edge") {
  TEST_CASE("a reduction gives the same bits 1000 times") {
    for (const Route& route : three_ways())
      for (const Split split : splits(route, 3))
        if (split.reduction != Reduction::automatic)
          expect_right(with(split, on(route, {.shape = {128, 128, 8192}, .d = {Type::f32}, .runs = 1000})),
                       Values::reals);
  }

  TEST_CASE("two threads with two streams share no state") {
    expect_two_threads(through_matmul(), {});
    expect_two_threads(through_c_api(), {Reduction::parallel, 16});
    const Routes wide = kernels([](const Plan& plan) { return bits(plan.a.type) == 16 && plan.d.type == Type::f32; });
    expect_two_threads(wide.front(), {Reduction::serial, 8});
  }

  TEST_CASE("two threads whose calls interleave in one stream share no scratch memory") {
    const Stream shared;
    expect_two_threads(through_matmul(), {Reduction::parallel, 16}, [&] { return shared.handle(); });
  }

  TEST_CASE("per-thread default streams share no scratch memory") {
    expect_two_threads(through_matmul(), {Reduction::parallel, 16}, [] { return cudaStreamPerThread; });
  }

  TEST_CASE("the branches of a graph share no scratch memory") {
    expect_pair(through_matmul(), {Reduction::parallel, 16}, [](const Call& trunk, const Call& branch) {
      const Stream side;
      Graph graph(wrapped(through_matmul(), [&](const Route& route,
                                                const Call& call) { return launch_forked(route, call, branch, side); }),
                  trunk);
      const Status status = graph.replay();
      must(cudaStreamSynchronize(stream()));
      return status;
    });
  }

  TEST_CASE("operands in pinned host memory") {
    Cases cases;
    for (const Route& route : three_ways()) {
      const Route pinned = wrapped(route, launch_in_host_memory);
      add_each_reduction(cases, {pinned}, {.shape = {200, 136, 1032}});
      if (!route.plan) add(cases, {pinned}, {.shape = {67, 65, 333}, .a = {.alignment = 1}, .b = {.alignment = 1}});
    }
    expect_right(cases);
  }

  TEST_CASE("another kernel holds half of the SMs") {
    for (const Route& route : everywhere())
      for (const Split split : splits(route, 3)) {
        if (split.reduction == Reduction::automatic) continue;
        // The first run loads the kernel, which may have to wait for an idle GPU.
        Route busy = route;
        busy.launch = [&route, loaded = false](const Call& call) mutable {
          return std::exchange(loaded, true) ? launch_on_busy_gpu(route, call) : route.launch(call);
        };
        const Given ones{.a = constant(1), .b = constant(1), .d = constant(512)};
        expect_right(with(split, on(busy, {.shape = {1152, 1280, 512}, .runs = 2, .given = ones})));
      }
  }

  TEST_CASE("a graph that was captured as the first call survives a larger product") {
    if (!in_fresh_process()) return;
    const Buffer larger_d(std::size_t{4096} * 4096 * sizeof(f16));
    for (const Route& route : three_ways())
      for (const Reduction reduction : {Reduction::parallel, Reduction::serial}) {
        std::unique_ptr<Graph> graph;
        Route replayed = route;
        replayed.launch = [&](const Call& call) {
          if (!graph) return (graph = std::make_unique<Graph>(route, call))->replay();
          const Status larger =
              matmul(call.b.transposed(), call.b, {Type::f16, larger_d.data(), 4096, 4096}, call.options);
          return larger ? graph->replay() : larger;
        };
        const Case test = with({reduction, 4}, on(replayed, {.shape = {16, 4096, 4096}, .runs = 3}));
        Trial trial(test, Values::reals); // expect_right would ask the library about the GPU first
        expect_no_fault(trial.line(), trial.run());
      }
  }

  TEST_CASE("each product of a chain reads the last one's output and overwrites its input") {
    constexpr int products = 101;
    constexpr Index width = 512;
    const auto start = [](Index row, Index column, Index) { return static_cast<double>((3 * row + column) % 1021); };
    const Given rotation{
        .a = start,
        .b = [](Index row, Index column, Index) { return row == (column + 1) % width ? 1 : 0; },
        .d = [=](Index row, Index column, Index) { return start(row, (column + products) % width, 0); }};
    Cases cases;
    for (const Route& route : everywhere()) {
      const Route chain =
          wrapped(route, [](const Route& inner, const Call& call) { return launch_chain(inner, call, products); });
      for (const Index rows : {16, 1100})
        for (const Split split : splits(route, 2))
          cases.push_back(with(split, on(chain, {.shape = {rows, width, width}, .given = rotation})));
      // The repacking pass must wait too.
      if (!route.plan)
        cases.push_back(
            on(chain, {.shape = {1100, width, width}, .a = {.offset = 1}, .d = {.offset = 1}, .given = rotation}));
    }
    expect_right(cases);
  }

  TEST_CASE("a second GPU" * doctest::skip(gpu_count() < 2)) {
    for (const int device : {0, 1})
      in_threads(1, [&](Index) {
        must(cudaSetDevice(device));
        for (const Route& route : everywhere())
          expect_right(with({Reduction::parallel, 2}, on(route, {.shape = {300, 300, 300}})));
      });
  }
}
