// Moving data: TMA, cp.async, and 8 x 8 matrices between shared memory and registers.
#pragma once

#include "../../modules/core/contract/launch.hpp"
#include "sync.cuh"

namespace gemm::detail::ptx {

GEMM_DEVICE void prefetch(const void* global) { asm volatile("prefetch.global.L1 [%0];" ::"l"(global)); }
GEMM_DEVICE void prefetch_to_l2(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }
GEMM_DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// A box that lies wholly outside the tensor holds up the SM's TMA unit for about 0.35 us.
GEMM_DEVICE void tma_prefetch(const TensorMap& map, Box box) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(box.along_line),
               "r"(box.line), "r"(box.batch));
}

// The L2 policies that `createpolicy` would make.
inline constexpr std::uint64_t evict_normal = 0x1000000000000000;
inline constexpr std::uint64_t evict_first = 0x12F0000000000000;

// `receivers` is a mask of cluster ranks, each of which gets the data and the signal, or 0 for this block alone.
GEMM_DEVICE void tma_load(std::uint32_t shared, const TensorMap& map, Box box, Mbarrier full, std::uint16_t receivers,
                          std::uint64_t cache_policy) {
  if (receivers == 0)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared),
                 "l"(&map), "r"(box.along_line), "r"(box.line), "r"(box.batch), "r"(full.address), "l"(cache_policy)
                 : "memory");
  else
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(shared),
                 "l"(&map), "r"(box.along_line), "r"(box.line), "r"(box.batch), "r"(full.address), "h"(receivers),
                 "l"(cache_policy)
                 : "memory");
}

// Contiguous bytes, which need no tensor map. Their count and both addresses are multiples of 16.
GEMM_DEVICE void bulk_load(std::uint32_t shared, const void* global, int bytes, Mbarrier full,
                           std::uint64_t cache_policy) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3],"
               " %4;" ::"r"(shared),
               "l"(global), "r"(bytes), "r"(full.address), "l"(cache_policy)
               : "memory");
}
GEMM_DEVICE void bulk_prefetch(const void* global, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

GEMM_DEVICE void tma_store(const TensorMap& map, Box box, const void* shared) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(box.along_line), "r"(box.line), "r"(box.batch), "r"(shared_address(shared))
               : "memory");
}
GEMM_DEVICE void tma_add(const TensorMap& map, Box box, const void* shared) {
  asm volatile("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(box.along_line), "r"(box.line), "r"(box.batch), "r"(shared_address(shared))
               : "memory");
}
GEMM_DEVICE void commit_tma_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until all but the newest `pending` groups of this thread have read their shared memory.
template <int pending> GEMM_DEVICE void wait_for_tma_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

// Copies `present_bytes`, and fills the rest of the chunk with zeros. Only 16-byte chunks can bypass L1.
template <int bytes> GEMM_DEVICE void cp_async(void* shared, const void* global, int present_bytes = bytes) {
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(present_bytes)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %3, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(present_bytes), "n"(bytes)
                 : "memory");
}
GEMM_DEVICE void commit_cp_async() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending> GEMM_DEVICE void wait_for_cp_async() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// Four matrices. Lanes 8j to 8j + 7 point at the rows of matrix j.
template <bool transpose> GEMM_DEVICE void load_matrices(std::uint32_t (&to)[4], const void* row) {
  if constexpr (transpose)
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// A predicate chooses the form. It costs a cycle where a branch would cost thirty, and keeps the caller in one copy.
GEMM_DEVICE void store_matrices(bool transpose, std::uint32_t row, const std::uint32_t (&from)[4]) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0;"
               "@p stmatrix.sync.aligned.x4.m8n8.trans.shared.b16 [%0], {%1, %2, %3, %4};"
               "@!p stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4}; }" ::"r"(row),
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]), "r"(int{transpose})
               : "memory");
}

} // namespace gemm::detail::ptx
