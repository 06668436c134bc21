// What the C API does before it needs a GPU. No call here gets as far as reading an element.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
#include <gemm.h>

#include <cstdlib>
#include <string>
#include <thread>

namespace {

// Hides any GPU, so that the cases do the same on every machine.
const int hidden = setenv("CUDA_VISIBLE_DEVICES", "", 1);

alignas(16) float buffers[3][64];

struct Call {
  gemm_view a = gemm_make_view(GEMM_F32, buffers[0], 2, 4, GEMM_ROW_MAJOR, 4);
  gemm_view b = gemm_make_view(GEMM_F32, buffers[1], 4, 6, GEMM_COLUMN_MAJOR, 4);
  gemm_view d = gemm_make_view(GEMM_F32, buffers[2], 2, 6, GEMM_ROW_MAJOR, 6);
  gemm_options options = gemm_default_options();

  [[nodiscard]] gemm_status matmul() const { return gemm_matmul(&a, &b, &d, &options); }
};

void check_failure(gemm_status status, gemm_status expected, const char* cause) {
  CHECK(status == expected);
  CHECK(doctest::String(gemm_last_error()) == doctest::Contains(cause));
}

void check_invalid(gemm_status status, const char* cause) { check_failure(status, GEMM_INVALID_ARGUMENT, cause); }

// A struct as a later gemm.h might declare it.
template <class Struct> struct Grown {
  Struct known;
  std::int64_t added = 0;

  explicit Grown(Struct fields) : known(fields) { known.size = sizeof(Grown); }
};

gemm_status blas(int transpose_a, int transpose_b, int lda, int ldb, int ldc) { // 2 x 4 times 4 x 6
  const float one = 1;
  return gemm_blas(nullptr, transpose_a, transpose_b, 2, 6, 4, &one, buffers[0], GEMM_F32, lda, buffers[1], GEMM_F32,
                   ldb, &one, buffers[2], GEMM_F32, ldc);
}

} // namespace

TEST_CASE_FIXTURE(Call, "a valid call says that there is no GPU") {
  REQUIRE(hidden == 0);
  check_failure(matmul(), GEMM_NO_GPU, "GPU");
  check_failure(gemm_matmul(&a, &b, &d, nullptr), GEMM_NO_GPU, "GPU");
  std::size_t bytes = 123;
  check_failure(gemm_workspace_bytes(&a, &b, &d, &options, &bytes), GEMM_NO_GPU, "GPU");
  CHECK(bytes == 123);
  check_failure(gemm_release_memory(), GEMM_NO_GPU, "GPU");
}

TEST_CASE_FIXTURE(Call, "an explanation is cut to fit its buffer") {
  char text[10] = "untouched";
  check_failure(gemm_explain(&a, &b, &d, nullptr, text, sizeof text), GEMM_NO_GPU, "GPU");
  check_invalid(gemm_explain(&a, &b, &d, nullptr, nullptr, sizeof text), "text is NULL");
  check_invalid(gemm_explain(&a, &b, &d, nullptr, text, 0), "bytes is 0");
  CHECK(std::string(text) == "untouched");
  a.rows = d.rows = 0; // an empty product is explained without a GPU
  REQUIRE(gemm_explain(&a, &b, &d, nullptr, text, 9) == GEMM_OK);
  CHECK(std::string(text) == "there is");
}

TEST_CASE_FIXTURE(Call, "null arguments are named") {
  check_invalid(gemm_matmul(nullptr, &b, &d, nullptr), "A is NULL");
  check_invalid(gemm_matmul(&a, nullptr, &d, nullptr), "B is NULL");
  check_invalid(gemm_matmul(&a, &b, nullptr, nullptr), "D is NULL");
  check_invalid(gemm_workspace_bytes(&a, &b, &d, nullptr, nullptr), "bytes is NULL");
  b.data = nullptr;
  check_invalid(matmul(), "B is a null pointer");
}

TEST_CASE("each field reaches the library") {
  const auto refused = [](auto spoil, const char* cause) {
    Call call;
    spoil(call);
    check_invalid(call.matmul(), cause);
  };
  const gemm_view misfit = gemm_make_view(GEMM_F32, buffers[0], 3, 5, GEMM_ROW_MAJOR, 5);
  const char* misaligned = reinterpret_cast<const char*>(buffers[0]) + 1;
  refused([](Call& c) { c.a.type = 6; }, "A's type is 6");
  refused([](Call& c) { c.b.order = -1; }, "B's order");
  refused([](Call& c) { c.a.rows = -2; }, "A is -2 x 4");
  refused([](Call& c) { c.d.pitch = 5; }, "D's pitch is 5");
  refused([](Call& c) { c.d.pitch = INT64_MIN; }, "D's pitch is -9223372036854775808");
  refused([](Call& c) { c.a.batches = 3; }, "A has 3 batches");
  refused([](Call& c) { c.b.batches = 2, c.b.batch_stride = -8; }, "B's batch stride is -8");
  refused([](Call& c) { c.d.type = GEMM_C32, c.d.conjugate = 1; }, "conjugated");
  refused([](Call& c) { c.options.alpha_imaginary = 1; }, "alpha is complex");
  refused([](Call& c) { c.options.beta_imaginary = 1; }, "beta is complex");
  refused([](Call& c) { c.options.beta = 1; }, "there is no C");
  refused([&](Call& c) { c.options.device_alpha = misaligned; }, "alpha's pointer");
  refused([&](Call& c) { c.options.device_beta = misaligned, c.options.c = &c.d; }, "beta's pointer");
  refused([&](Call& c) { c.options.beta = 1, c.options.c = &misfit; }, "C is 3 x 5");
  refused([&](Call& c) { c.options.bias = &misfit; }, "bias is 3 x 5");
  refused([&](Call& c) { c.options.row_scale = &misfit; }, "row_scale is 3 x 5");
  refused([&](Call& c) { c.options.column_scale = &misfit; }, "column_scale is 3 x 5");
  refused([](Call& c) { c.options.activation = GEMM_ACTIVATION_SWIGLU; }, "half as wide");
  refused([](Call& c) { c.options.activation = -1; }, "activation");
  refused([](Call& c) { c.options.split_k = -3; }, "split_k is -3");
  refused([](Call& c) { c.options.reduction = 99; }, "reduction");
  refused([](Call& c) { c.options.reduction = GEMM_REDUCTION_STREAM_K, c.options.batch_invariant = 1; }, "invariant");
  refused([](Call& c) { c.options.max_sms = -4; }, "max_sms is -4");
  refused([](Call& c) { c.options.popcount = GEMM_POPCOUNT_OF_XOR; }, "popcount is for b1");
  refused([](Call& c) { c.options.fast_accumulation = 1; }, "fast_accumulation is for fp8");
  refused([](Call& c) { c.a.type = c.b.type = GEMM_F16, c.options.tf32 = 1; }, "tf32 is for f32");
  refused([](Call& c) { c.options.groups = GEMM_GROUPS_ALONG_K; }, "groups is along_k, but there are no ends");
  refused([&](Call& c) { c.options.ends = &misfit; }, "ends is given");
  refused([&](Call& c) { c.options.gather = &misfit; }, "gather is for groups");
  refused([](Call& c) { c.options.zero_ungrouped_rows = 1; }, "zero_ungrouped_rows is for groups");
  refused([](Call& c) { c.options.interleaved_gates = 1; }, "interleaved_gates is for a gated");
  refused([](Call& c) { c.a.data = &buffers[0][1], c.a.pointer_array = 1; }, "A's pointer");
}

TEST_CASE_FIXTURE(Call, "each type has its name") {
  const std::pair<gemm_type, std::string> types[] = {
      {GEMM_F16, "f16"}, {GEMM_BF16, "bf16"}, {GEMM_F32, "f32"},   {GEMM_F64, "f64"}, {GEMM_C32, "c32"},
      {GEMM_C64, "c64"}, {GEMM_E4M3, "e4m3"}, {GEMM_E5M2, "e5m2"}, {GEMM_S8, "s8"},   {GEMM_U8, "u8"},
      {GEMM_S32, "s32"}, {GEMM_S4, "s4"},     {GEMM_U4, "u4"},     {GEMM_B1, "b1"}};
  b.type = GEMM_S32; // which nothing multiplies
  for (const auto& [type, name] : types) {
    a.type = type;
    check_failure(matmul(), GEMM_UNSUPPORTED, ("A is " + name + " and").c_str());
  }
}

TEST_CASE_FIXTURE(Call, "weights are checked before they are packed") {
  const gemm_view codes = gemm_make_view(GEMM_S32, buffers[0], 8, 8, GEMM_ROW_MAJOR, 8);
  const gemm_view scales = gemm_make_view(GEMM_F16, buffers[1], 2, 8, GEMM_ROW_MAJOR, 8);
  gemm_stored_weights stored{};
  stored.size = sizeof stored;
  stored.type = GEMM_WEIGHTS_INT4;
  stored.format = GEMM_FORMAT_GPTQ;
  stored.codes = &codes;
  stored.scales = &scales;
  alignas(16) static char memory[4096];
  std::size_t bytes = 0;
  REQUIRE(gemm_packed_bytes(&stored, &bytes) == GEMM_OK);
  REQUIRE(bytes <= sizeof memory);
  check_failure(gemm_pack(&stored, memory, bytes, &b, nullptr), GEMM_NO_GPU, "GPU");
  check_invalid(gemm_pack(&stored, memory, bytes - 1, &b, nullptr), "the packed weights need");
  check_invalid(gemm_pack(&stored, memory + 8, bytes, &b, nullptr), "not aligned");
  check_invalid(gemm_pack(&stored, memory, bytes, nullptr, nullptr), "packed is NULL");
  check_invalid(gemm_dequantize(&b, &d, nullptr), "not a view that pack has made");
  stored.group_size = 128;
  check_invalid(gemm_packed_bytes(&stored, &bytes), "scales is 2 x 8, but must be 1 x 8");
  for (const std::uint64_t packing : {std::uint64_t{1}, ~std::uint64_t{0}}) {
    b.packing = packing;
    check_invalid(matmul(), "B's packing is not one");
  }
}

TEST_CASE_FIXTURE(Call, "earlier versions' structs stay valid") {
  a.size = 64;
  a.pointer_array = 1; // what lies past a struct's end is not read
  a.data = &buffers[0][1];
  options.groups = -1;
  for (const int size : {152, 192}) {
    options.size = size;
    CHECK(matmul() == GEMM_NO_GPU);
  }
}

TEST_CASE_FIXTURE(Call, "a later version's structs work until they use a new field") {
  Grown<gemm_view> grown_a(a);
  Grown<gemm_options> grown_options(options);
  const auto call = [&] { return gemm_matmul(&grown_a.known, &b, &d, &grown_options.known); };
  CHECK(call() == GEMM_NO_GPU);
  grown_options.added = 1;
  check_failure(call(), GEMM_UNSUPPORTED, "options sets a field past");
  grown_a.added = 1;
  check_failure(call(), GEMM_UNSUPPORTED, "A sets a field past");
}

TEST_CASE_FIXTURE(Call, "a size that was never set is refused") {
  options.size = 0;
  check_invalid(matmul(), "the size field of options is 0");
  d.size = UINT32_MAX;
  check_invalid(matmul(), "the size field of D is 4294967295");
}

TEST_CASE_FIXTURE(Call, "messages belong to a thread, and a success clears them") {
  check_invalid(gemm_matmul(nullptr, &b, &d, nullptr), "A is NULL");
  std::thread([&] {
    CHECK(std::string(gemm_last_error()).empty());
    check_invalid(gemm_matmul(&a, nullptr, &d, nullptr), "B is NULL");
  }).join();
  CHECK(std::string(gemm_last_error()) == "A is NULL");
  a.rows = d.rows = 0;
  CHECK(matmul() == GEMM_OK);
  CHECK(std::string(gemm_last_error()).empty());
}

TEST_CASE("gemm_blas takes any leading dimension for an input, and BLAS's for C") {
  for (const int plain : {int{'N'}, int{'n'}, 0}) {
    CHECK(blas(plain, plain, 2, 4, 2) == GEMM_NO_GPU);
    CHECK(blas(plain, plain, 1, 0, 2) == GEMM_NO_GPU);
    check_invalid(blas(plain, plain, -2, 4, 2), "A's pitch is -2: it cannot be negative, so copy");
    check_invalid(blas(plain, plain, 2, 4, 1), "D's pitch is 1, below its extent of 2");
    // A has four lines, and at this pitch its third is C.
    check_invalid(blas(plain, 'N', 64, 4, 2), "D overlaps A");
  }
  for (const int transposed : {int{'T'}, int{'t'}, int{'C'}, int{'c'}, 1, 2}) {
    CHECK(blas(transposed, transposed, 4, 6, 2) == GEMM_NO_GPU);
    CHECK(blas(transposed, 'N', 64, 4, 2) == GEMM_NO_GPU); // transposed, A has only two
  }
  check_invalid(blas('X', 'N', 2, 4, 2), "transpose_a is 88");
  check_invalid(blas('N', 3, 2, 4, 2), "transpose_b is 3");
  check_invalid(gemm_blas(nullptr, 'N', 'N', 0, 0, 0, nullptr, nullptr, GEMM_F32, 1, nullptr, GEMM_F32, 1, buffers[0],
                          nullptr, GEMM_F32, 1),
                "alpha is NULL");
}

TEST_CASE("gemm_blas_batched leaves its arrays to the GPU") {
  const auto batched = [](void* const* c, int ldc, int batches) {
    const float one = 1;
    const void* const* const unread = c;
    return gemm_blas_batched(nullptr, 'N', 'T', 2, 6, 4, &one, unread, GEMM_F32, 2, unread, GEMM_F32, 6, &one, c,
                             GEMM_F32, ldc, batches);
  };
  void* const nulls[3] = {};
  CHECK(batched(nulls, 2, 3) == GEMM_NO_GPU);
  CHECK(batched(nullptr, 2, 0) == GEMM_OK);
  check_invalid(batched(nullptr, 2, 3), "is a null pointer");
  check_invalid(batched(nulls, 1, 3), "D's pitch is 1, below its extent of 2");
  check_invalid(batched(nulls, 2, -1), "-1");
}
