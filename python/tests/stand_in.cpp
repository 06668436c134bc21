// Makes a second copy of the extension multiply in host memory, so that the package is tested without a GPU.
// The dynamic linker finds these entry points here before it looks in libgemm.so, so the C API calls them.
#include "../../modules/core/api/library.hpp"
#include "../../modules/core/api/validate.hpp"
#include "../native/device.hpp"

#include <cstring>
#include <stdexcept>
import gemm;

namespace gemm::detail {

Status matmul(const Problem& problem, const Choice* /*forced*/) {
  return gemm::reference(problem.a, problem.b, problem.d, problem.options);
}

Status quantize(const AnyView& x, const AnyMutableView& values, const AnyMutableView& scales, CUstream_st* /*stream*/) {
  return gemm::reference_quantize(x, values, scales);
}

Choice choose(const Problem& problem, const Gpu* /*gpu*/) {
  return {.status = validate(problem), .why = "the reference multiplies on the host"};
}

Status pack(const StoredWeights& stored, void* memory, std::size_t bytes, AnyView& packed, CUstream_st* /*stream*/) {
  return gemm::reference_pack(stored, static_cast<std::uint8_t*>(memory), bytes, packed);
}

Status dequantize(const AnyView& packed, const AnyMutableView& to, CUstream_st* /*stream*/) {
  return gemm::reference_dequantize(packed, to);
}

} // namespace gemm::detail

namespace gemm::python::device {

const dlpack::DeviceType type = dlpack::DeviceType::cpu;
const char* const name = "cpu";

int current() { return 0; }
void wait_for_default_stream() {}
void* allocate(std::size_t bytes) { return ::operator new(bytes); }
void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
int enter(int id) { return id; }
int count_sms(int /*id*/) { return 1; }
double microseconds(const std::function<void(CUstream_st*)>& /*queue*/) {
  throw std::runtime_error("timing needs a GPU");
}
void leave(int /*id*/, int /*previous*/) noexcept {}
void release(void* memory) noexcept { ::operator delete(memory); }

} // namespace gemm::python::device
