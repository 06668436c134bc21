#include "../repack.cuh"

const void* gemm::detail::repack_kernel_address() { return reinterpret_cast<const void*>(repack_kernel); }
