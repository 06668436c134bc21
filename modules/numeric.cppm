// Element types.
module;
#include "core/api/names.hpp"
export module gemm:numeric;

export namespace gemm {
using gemm::b1, gemm::bf16, gemm::c32, gemm::c64, gemm::e4m3, gemm::e5m2, gemm::f16, gemm::s4, gemm::u4;
using gemm::bits, gemm::Element, gemm::Type, gemm::type_of;
} // namespace gemm
