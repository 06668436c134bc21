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

void expect_two_threads(const Route& route, Split split) {
  const auto make = [&](std::uint64_t seed) {
    return with(split,
                on(route, {.shape = {64, 64, 16384}, .d = {Type::f32}, .in_place = true, .beta = 1, .seed = seed}));
  };
  const Case tests[] = {make(1), make(2)};
  Trial trials[] = {{tests[0], Values::integers}, {tests[1], Values::integers}};
  Status statuses[2];
  must(cudaStreamSynchronize(stream()));
  {
    const Turn turn(trials[0].line());
    in_threads(2, [&](Index index) {
      Call call = trials[index].call();
      call.options.stream = stream();
      statuses[index] = add_and_subtract(route, call, 10'001);
      must(cudaStreamSynchronize(stream()));
    });
  }
  for (const int index : {0, 1})
    expect_no_fault(trials[index].line(),
                    statuses[index] ? trials[index].judge() : "REFUSED: " + statuses[index].message());
}

// Runs the call, and waits for it, while another kernel holds half of the SMs.
Status launch_on_busy_gpu(const Route& route, const Call& call) {
  void* memory = nullptr;
  must(cudaHostAlloc(&memory, sizeof(Occupation), cudaHostAllocMapped));
  volatile Occupation* occupation = new (memory) Occupation;
  cudaStream_t other = nullptr;
  must(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  const int sms = std::min<int>(gpu().sms / 2, std::size(occupation->started));
  occupy(sms, gpu().shared_bytes, occupation, other);
  must(cudaGetLastError());
  for (int block = 0; block < sms; ++block)
    while (occupation->started[block] == 0) std::this_thread::yield();
  Status status = route.launch(call);
  must(cudaStreamSynchronize(call.options.stream));
  occupation->release = 1;
  must(cudaStreamSynchronize(other));
  if (occupation->timed_out != 0) status = Status(Code::cuda_error, "the product WAITED for the other kernel to end");
  must(cudaStreamDestroy(other));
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
      Route chain = route;
      chain.launch = [route](const Call& call) { return launch_chain(route, call, products); };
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
