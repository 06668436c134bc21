// Calls that must fail, say why, and leave D and the library as they were.
#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

import catalog;
using namespace harness;

namespace {

const Case square{.shape = {64, 64, 64}};

void expect_refused(const Routes& routes, const std::vector<std::string>& words,
                    const std::function<void(Call&)>& spoil) {
  for (const Route& route : routes) {
    Case bad = on(tampered(route, spoil), square);
    bad.refusal = Refusal{.words = words};
    expect_right(bad);
    expect_right(on(route, square), Values::integers);
  }
}

} // namespace

TEST_SUITE("edge") {
  TEST_CASE("mismatched extents") {
    expect_refused(everywhere(), {"A is 64 x 56", "B is 64 x 64"}, [](Call& call) { call.a.columns = 56; });
    expect_refused(everywhere(), {"D is 56 x 64"}, [](Call& call) { call.d.rows = 56; });
  }
  TEST_CASE("a negative size") {
    expect_refused(everywhere(), {"A", "-64", "negative"}, [](Call& call) { call.a.rows = call.d.rows = -64; });
  }
  TEST_CASE("D's pitch is below its extent") {
    expect_refused(everywhere(), {"D", "pitch", "56", "64"}, [](Call& call) { call.d.pitch = 56; });
  }
  TEST_CASE("a reversed input") {
    expect_refused(everywhere(), {"B's pitch is -64", "copy"}, [](Call& call) { call.b.pitch = -64; });
  }
  TEST_CASE("a null pointer") {
    expect_refused(everywhere(), {"A is a null"}, [](Call& call) { call.a.pointer = {}; });
    expect_refused(everywhere(), {"D is a null"}, [](Call& call) { call.d.pointer = {}; });
  }
  TEST_CASE("D overlaps A") {
    expect_refused(everywhere(), {"D overlaps A"}, [](Call& call) { call.a = call.d; });
  }
  TEST_CASE("the workspace overlaps B") {
    expect_refused(three_ways(), {"the workspace overlaps"}, [](Call& call) {
      call.options.split_k = 2;
      call.options.reduction = Reduction::parallel;
      call.options.workspace = {const_cast<void*>(call.b.data()), 1 << 20};
    });
  }
  TEST_CASE("a size past the limit") {
    expect_refused(everywhere(), {"limit", "1073741824"},
                   [](Call& call) { call.a.rows = call.d.rows = (1 << 30) + 1; });
  }
  TEST_CASE("beta without C") {
    expect_refused(everywhere(), {"beta", "no C"}, [](Call& call) { call.options.beta = 1; });
  }
  TEST_CASE("run refuses another order or type than its Config's") {
    const Routes typical = kernels(Group::typical);
    expect_refused(typical, {"B", "row_major"}, [](Call& call) { call.b = call.b.transposed(); });
    expect_refused(typical, {"D", "bf16"}, [](Call& call) { call.d.type = Type::bf16; });
  }
  TEST_CASE("an unknown built-in kernel") {
    expect_refused(library_and(), {"no-such-kernel"}, [](Call& call) { call.options.kernel = "no-such-kernel"; });
  }

  TEST_CASE("a kernel that was not built for this GPU") {
    Case test = on(kernels(Group::foreign).front(), square);
    test.refusal = Refusal{Code::wrong_architecture};
    expect_right(test);
    expect_right(on(through_matmul(), square));
  }

  TEST_CASE("CUDA refuses the launch") {
    for (const Route& route : three_ways()) {
      Case test = on(route, square);
      test.refusal = Refusal{Code::cuda_error, {"launching a kernel"}};
      test.route.launch = [&](Call call) {
        must(cudaStreamCreateWithFlags(&call.options.stream, cudaStreamNonBlocking));
        must(cudaStreamBeginCapture(call.options.stream, cudaStreamCaptureModeRelaxed));
        cudaStreamQuery(call.options.stream); // forbidden in a capture, which it ruins
        const Status status = route.launch(call);
        cudaGraph_t graph = nullptr;
        cudaStreamEndCapture(call.options.stream, &graph);
        cudaGetLastError();
        must(cudaStreamDestroy(call.options.stream));
        return status;
      };
      expect_right(test);
      expect_right(on(route, square));
    }
  }

  TEST_CASE("no GPU is visible") {
    if (!in_fresh_process("CUDA_VISIBLE_DEVICES=-1")) return;
    for (const Route& route : everywhere()) {
      // Nothing can be allocated, and nothing may be touched.
      Case test = on(route, square);
      test.a.offset += 1 << 20;
      test.b.offset += 2 << 20;
      test.d.offset += 3 << 20;
      const Status status = route.launch(outline(test));
      expect_no_fault(line_of(test, Values::integers), status.code() == Code::no_gpu ? "" : "gave " + status.message());
    }
  }
}
