// The memory that the library finds for itself: in graphs, beside captures, in many streams, and when it is short.
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <thread>
#include <vector>

import catalog;
using namespace harness;

namespace {

constexpr Index mib = 1 << 20;
constexpr Index slack_bytes = 24 * mib; // for what CUDA itself allocates for streams and graphs

Status fault(const std::string& message) { return Status(Code::cuda_error, message); }

Index free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  must(cudaMemGetInfo(&free, &total));
  return static_cast<Index>(free);
}

// Its partial sums take 4 MiB for each slice.
Case split_product(int slices, double b = 1) {
  const Index k = 128 * slices;
  const Given given{.a = constant(1), .b = constant(b), .d = constant(b * static_cast<double>(k))};
  return with({Reduction::parallel, slices},
              on(through_matmul(), {.shape = {1024, 1024, k}, .d = {Type::f32}, .given = given}));
}

// Measures the GPU memory that is taken after `warm_up`, which loads the kernels. No other program may use the GPU.
class Meter {
public:
  explicit Meter(Trial& warm_up) : line_(warm_up.line()) {
    expect_no_fault(line_, warm_up.run());
    REQUIRE(release_memory().ok());
    free_at_start_ = free_bytes();
  }

  [[nodiscard]] Index taken() const { return free_at_start_ - free_bytes(); }

  void expect_between(Index least, Index most, const std::string& when) const {
    const Index bytes = taken();
    const bool within = bytes >= least - slack_bytes && bytes <= most + slack_bytes;
    expect_no_fault(line_, within ? "" : "HOLDS " + std::to_string(bytes / mib) + " MiB " + when);
  }

private:
  std::string line_;
  Index free_at_start_ = 0;
};

enum class Copy { clone, child, second_instance };

// An executable copy of the graph that outlives everything that it was made from.
cudaGraphExec_t instantiate(cudaGraph_t original, Copy how) {
  cudaGraphExec_t executable = nullptr;
  if (how == Copy::second_instance) {
    cudaGraphExec_t first = nullptr;
    must(cudaGraphInstantiate(&first, original));
    must(cudaGraphInstantiate(&executable, original));
    must(cudaGraphExecDestroy(first));
    return executable;
  }
  cudaGraph_t copy = nullptr;
  if (how == Copy::clone) {
    must(cudaGraphClone(&copy, original));
  } else {
    cudaGraphNode_t node = nullptr;
    must(cudaGraphCreate(&copy, 0));
    must(cudaGraphAddChildGraphNode(&node, copy, nullptr, 0, original));
  }
  must(cudaGraphInstantiate(&executable, copy));
  must(cudaGraphDestroy(copy));
  return executable;
}

Status launch_copy(const Route& route, const Call& call, Copy how) {
  cudaGraphExec_t executable = nullptr;
  {
    const Graph graph(route, call);
    if (!graph.status()) return graph.status();
    if (graph.allocates()) return fault("the graph has a MEMORY NODE");
    executable = instantiate(graph.handle(), how);
  }
  const Status status = release_memory(); // must leave the copy its scratch memory
  must(cudaGraphLaunch(executable, call.options.stream));
  must(cudaGraphExecDestroy(executable));
  return status;
}

// Calls `work` in a new thread, with a new stream, while this thread captures in the mode that forbids the most.
Status beside_capture(const std::function<Status(cudaStream_t)>& work) {
  const Stream captured;
  const Stream other;
  must(cudaStreamBeginCapture(captured.handle(), cudaStreamCaptureModeGlobal));
  Status status;
  in_threads(1, [&](Index) { status = work(other.handle()); });
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(captured.handle(), &graph) == cudaSuccess) must(cudaGraphDestroy(graph));
  else status = fault("RUINED the other thread's capture, and gave: " + status.message());
  cudaGetLastError();
  must(cudaStreamSynchronize(other.handle()));
  return status;
}

// There are enough calls for the stream to have a buffer reserved.
Status launch_beside_capture(const Route& route, Call call) {
  return beside_capture([&](cudaStream_t other) {
    call.options.stream = other;
    Status status;
    for (int count = 0; count < 20 && status; ++count) status = route.launch(call);
    return status;
  });
}

const Case tiny_unaligned{.shape = {9, 9, 9}, .a = {.alignment = 1}, .b = {.alignment = 1}};
const Case deep{.shape = {16, 64, 16384}};

// Takes all of the GPU's memory, to the last MiB.
std::vector<void*> fill_gpu() {
  std::vector<void*> blocks;
  for (Index bytes = Index{1} << 36; bytes >= mib; bytes /= 2)
    for (void* block = nullptr; cudaMalloc(&block, static_cast<std::size_t>(bytes)) == cudaSuccess;)
      blocks.push_back(block);
  cudaGetLastError();
  return blocks;
}

} // namespace

// A case whose failure could spoil the CUDA context runs in a process of its own.
TEST_SUITE("scratch") {
  TEST_CASE("a graph can be cloned or nested or instantiated twice") {
    if (!in_fresh_process()) return;
    for (const Copy how : {Copy::clone, Copy::child, Copy::second_instance}) {
      const auto copied = [how](const Route& route) {
        return wrapped(route, [how](const Route& inner, const Call& call) { return launch_copy(inner, call, how); });
      };
      Cases cases;
      for (Case test : {deep, tiny_unaligned, Format{Type::f64}.into(Type::f64, {.shape = {64, 64, 64}})}) {
        test.d.order = Order::column_major;
        test.in_place = true;
        add(cases, {copied(through_matmul()), copied(through_blas())}, test);
      }
      add_each_reduction(cases, {copied(kernels(Group::typical).front())}, {.shape = {136, 72, 1024}});
      // One at a time, since the harness's other threads would allocate during a capture.
      for (const Case& test : cases) expect_right(test, Values::integers);
    }
  }

  TEST_CASE("a graph's products share one buffer until the graph is destroyed") {
    const Case test = split_product(16);
    Trial trial(test, Values::integers);
    const Meter meter(trial);
    const Route hundred = wrapped(test.route, [](const Route& route, const Call& call) {
      Status status;
      for (int count = 0; count < 100 && status; ++count) status = route.launch(call);
      return status;
    });
    const Turn turn(trial.line());
    {
      Graph graph(hundred, trial.call());
      CHECK(release_memory().ok());
      const Status status = graph.replay();
      expect_no_fault(trial.line(), status ? trial.judge() : "REFUSED: " + status.message());
      meter.expect_between(64 * mib, 128 * mib, "for a graph");
    }
    // CUDA tells the library of the graph's end a little later, from a thread of its own.
    for (int attempt = 0; attempt < 200 && release_memory() && meter.taken() > slack_bytes; ++attempt) {
      must(cudaDeviceSynchronize());
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    meter.expect_between(0, 0, "after the graph was destroyed");
  }

  TEST_CASE("another thread is capturing") {
    for (const Route& route : three_ways()) {
      const Route beside = wrapped(route, launch_beside_capture);
      CHECK(release_memory().ok()); // so that the first call allocates
      for (const Case& test : {tiny_unaligned, with({Reduction::parallel, 4}, deep)}) expect_right(on(beside, test));
    }
    Case huge = split_product(48);
    huge.route = wrapped(huge.route, launch_beside_capture);
    expect_right(huge);
    const Status released = beside_capture([](cudaStream_t) { return release_memory(); });
    expect_no_fault("release_memory beside a capture", released ? "" : released.message());
  }

  TEST_CASE("another thread is capturing during the first call") {
    if (!in_fresh_process()) return;
    for (const Case& pattern : {tiny_unaligned, with({Reduction::parallel, 4}, deep)}) {
      const Case test = on(wrapped(through_matmul(), launch_beside_capture), pattern);
      Trial trial(test, Values::integers); // expect_right may ask the library about the GPU first
      expect_no_fault(trial.line(), trial.run());
    }
  }

  TEST_CASE("many streams share a bounded pool that release_memory frees") {
    std::list<Case> tests;
    std::list<Trial> trials;
    for (int index = 1; index <= 12; ++index)
      trials.emplace_back(tests.emplace_back(split_product(16, index)), Values::integers);
    const std::vector<Stream> streams(trials.size());
    const Meter meter(trials.front());
    const Turn turn(trials.front().line());
    for (int round = 0; round < 12; ++round)
      for (auto next = streams.begin(); const Trial& trial : trials) {
        Options options = trial.call().options;
        options.stream = next++->handle();
        REQUIRE(matmul(trial.call().a, trial.call().b, trial.call().d, options).message() == "ok");
      }
    meter.expect_between(64 * mib, 256 * mib, "for 12 streams");
    CHECK(release_memory().ok()); // while the products may still be running
    meter.expect_between(0, 0, "after release_memory");
    must(cudaDeviceSynchronize());
    for (Trial& trial : trials) expect_no_fault(trial.line(), trial.judge());
  }

  TEST_CASE("streams that are destroyed leave no memory behind") {
    const Case test = split_product(16);
    Trial trial(test, Values::integers);
    const Meter meter(trial);
    const Turn turn(trial.line());
    for (int count = 0; count < 50; ++count) {
      const Stream brief;
      Call call = trial.call();
      call.options.stream = brief.handle();
      REQUIRE(test.route.launch(call).message() == "ok");
      must(cudaStreamSynchronize(brief.handle()));
    }
    meter.expect_between(64 * mib, 128 * mib, "after 50 streams");
    expect_no_fault(trial.line(), trial.judge());
  }

  TEST_CASE("a workspace that is too small for the best plan gets the best plan that fits") {
    const Buffer workspace(64 * mib);
    const auto given = [&](const Route& route, Index bytes) {
      return tampered(route, [&workspace, bytes](Call& call) {
        call.options.workspace = {workspace.data(), static_cast<std::size_t>(bytes)};
      });
    };
    Cases cases;
    for (const Route& route : library_and())
      for (const Shape shape : {deep.shape, Shape{128, 128, 8192}}) {
        add(cases, {route}, {.shape = shape, .scratch = Scratch::one_byte_short});
        add(cases, {given(route, 16)}, {.shape = shape});
      }
    constexpr Index k = 8'000'000;
    const Case long_sum{
        .shape = {2, 1, k}, .b = {.alignment = 1}, .given = {.a = constant(1), .b = constant(1), .d = constant(k)}};
    add(cases, {given(through_matmul(), 64 * mib)}, Format{Type::f64}.into(Type::f64, long_sum));
    expect_right(cases);
  }

  TEST_CASE("a kernel that could not be loaded for lack of memory loads once there is some") {
    if (!in_fresh_process("CUDA_MODULE_LOADING=LAZY")) return;
    const Case test = on(through_matmul(), with({Reduction::parallel, 4}, deep));
    Trial trial(test, Values::integers);
    Gpu current;
    REQUIRE(current_gpu(current).ok());
    const std::vector<void*> blocks = fill_gpu();
    const Status full = test.route.launch(trial.call());
    expect_no_fault(trial.line(), full.code() == Code::out_of_memory ? "" : "a full GPU gave: " + full.message());
    // With a workspace, what fails is the load.
    Call loading = trial.call();
    loading.options.workspace = {blocks.front(), mib};
    const Status load = test.route.launch(loading);
    CHECK(load.code() == Code::out_of_memory);
    CHECK_MESSAGE(load.message().find("CUDA_MODULE_LOADING") != std::string::npos, load.message());
    for (void* block : blocks) must(cudaFree(block));
    expect_no_fault(trial.line(), trial.run());
  }

  TEST_CASE("products go on after cudaDeviceReset") {
    if (!in_fresh_process()) return;
    constexpr Index k = 2048;
    HostMatrix<f16> ones(64, k);
    ones.fill(f16(1));
    for (int round = 0; round < 3; ++round) {
      {
        const DeviceMatrix<f16> a(ones);
        DeviceMatrix<float> d(64, 64);
        HostMatrix<float> result(64, 64);
        Status status;
        for (int count = 0; count < 20 && status; ++count)
          status = matmul(a, a.transposed(), d, {.split_k = 4, .reduction = Reduction::parallel});
        if (status) status = d.copy_to(result);
        expect_no_fault("after " + std::to_string(round) + " resets", !status ? status.message()
                                                                      : result(0, 0) == k && result(63, 63) == k
                                                                          ? ""
                                                                          : "WRONG");
      }
      must(cudaDeviceReset());
    }
  }
}
