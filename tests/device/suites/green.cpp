// Calls in a green context, which has only some of the GPU's SMs.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

// The tests do not link the driver, so that they start, and skip, on a machine without one.
template <class Function> Function* driver_function(const char* symbol) {
  void* function = nullptr;
  must(cudaGetDriverEntryPointByVersion(symbol, &function, 12050, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}

#define CALL_DRIVER(function, ...)                                                                                     \
  must(static_cast<cudaError_t>(driver_function<decltype(function)>(#function)(__VA_ARGS__)))

class GreenContext {
public:
  explicit GreenContext(unsigned least_sms) {
    CUdevResource whole{};
    CUdevResource part{};
    CUdevResourceDesc description = nullptr;
    unsigned parts = 1;
    CALL_DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
    CALL_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, least_sms);
    CALL_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
    CALL_DRIVER(cuGreenCtxCreate, &green_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
    CALL_DRIVER(cuGreenCtxStreamCreate, &stream_, green_, CU_STREAM_NON_BLOCKING, 0);
    CALL_DRIVER(cuCtxFromGreenCtx, &context_, green_);
    sms_ = static_cast<int>(part.sm.smCount);
  }
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext() {
    must(cudaStreamDestroy(stream_));
    CALL_DRIVER(cuGreenCtxDestroy, green_);
  }

  [[nodiscard]] int sms() const { return sms_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  // Returns what `work` does, with this as the current context.
  Status while_current(auto work) const {
    CALL_DRIVER(cuCtxPushCurrent, context_);
    Status status = work();
    CUcontext popped = nullptr;
    CALL_DRIVER(cuCtxPopCurrent, &popped);
    return status;
  }

private:
  CUgreenCtx green_ = nullptr;
  CUcontext context_ = nullptr;
  cudaStream_t stream_ = nullptr;
  int sms_ = 0;
};

Status fault(const std::string& message) { return Status(Code::cuda_error, message); }

// Runs the call and waits for it, provided that it is planned as it would be for the green context's SMs.
Status launch_as_planned(const GreenContext& green, const Route& route, const Call& call) {
  const auto& [a, b, d, options, addend] = call;
  const Choice choice = choose(a, b, d, options);
  Gpu part;
  if (Status status = green.while_current([&] { return current_gpu(part); }); !status) return status;
  if (part.sms != green.sms() || std::ranges::max(part.sms_in_clusters) > green.sms())
    return fault("current_gpu reports " + std::to_string(part.sms) + " SMs, " +
                 std::to_string(std::ranges::max(part.sms_in_clusters)) + " in clusters, of " +
                 std::to_string(green.sms()));
  const Choice expected = choose(a, b, d, options, part);
  if (describe(choice) != describe(expected) || choice.estimated_us != expected.estimated_us)
    return fault("PLANNED " + describe(choice) + " instead of " + describe(expected));
  const Status status = route.launch(call);
  return status ? synchronize(options.stream) : status;
}

Route in_green_stream(const GreenContext& green, const Route& route) {
  return wrapped(route, [&green](const Route& inner, Call call) {
    call.options.stream = green.stream();
    return launch_as_planned(green, inner, call);
  });
}

Route in_current_green_context(const GreenContext& green, const Route& route) {
  return wrapped(route, [&green](const Route& inner, Call call) {
    call.options.stream = nullptr;
    return green.while_current([&] { return launch_as_planned(green, inner, call); });
  });
}

// The sizes of context that this GPU has room for.
std::vector<unsigned> sizes() { return gpu().sms > 64 ? std::vector<unsigned>{8, 64} : std::vector<unsigned>{8}; }

Case ones(Shape shape) {
  return {.shape = shape,
          .d = {Type::f32},
          .given = {.a = constant(1), .b = constant(1), .d = constant(static_cast<double>(shape.k))}};
}

} // namespace

// Each case runs in a process of its own, since a failure could spoil the CUDA context.
TEST_SUITE("green") {
  TEST_CASE("every reduction is planned for a green context's SMs") {
    if (!in_fresh_process()) return;
    for (const unsigned sms : sizes()) {
      const GreenContext green(sms);
      Cases cases;
      for (const auto way : {in_green_stream, in_current_green_context}) {
        add_each_reduction(cases, {way(green, through_matmul())}, ones({128, 128, 65536}), 0);
        add(cases, {way(green, kernels(Group::typical).front())}, with({Reduction::stream_k}, ones({1100, 520, 1024})));
      }
      expect_right(cases);
    }
    // The scratch memory outlives the contexts in which it was allocated.
    expect_right(with({Reduction::parallel, 4}, on(through_matmul(), ones({128, 128, 4096}))));
    CHECK(release_memory().ok());
  }

  TEST_CASE("a captured stream-K grid fits a green stream's SMs") {
    if (!in_fresh_process()) return;
    for (const unsigned sms : sizes()) {
      const GreenContext green(sms);
      const Route captured = wrapped(through_matmul(), [&](const Route& route, Call call) {
        call.options.stream = green.stream();
        const Choice choice = choose(call.a, call.b, call.d, call.options);
        if (!choice.status) return choice.status;
        Graph graph(route, call);
        for (const Index blocks : graph.grids())
          if (blocks > green.sms() * plan(choice.config).blocks_per_sm)
            return fault("LAUNCHED " + std::to_string(blocks) + " blocks on " + std::to_string(green.sms()) + " SMs");
        const Status status = graph.replay();
        must(cudaStreamSynchronize(stream()));
        return status;
      });
      expect_right(with({Reduction::stream_k, 0}, on(captured, ones({1152, 1280, 4096}))));
    }
  }
}
