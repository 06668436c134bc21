// Barriers, fences and launch order. These wrappers and TMA's are our own because <cuda/ptx> has no cache hints or
// prefetches, and would add over a second to every kernel unit.
#pragma once

#include "../support/device.cuh"

namespace gemm::detail::ptx {

GEMM_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// True in one lane of a converged warp, and always in the same one.
GEMM_DEVICE bool elect() {
  std::uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// Dependent launch. Until this returns, the stream's previous kernel may still read and write any global memory.
GEMM_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

GEMM_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Warps may come to it from different places in the code.
GEMM_DEVICE void sync_threads(int barrier, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Over the cluster's threads that have not exited. It publishes no stores, which would mean waiting for global memory.
GEMM_DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

GEMM_DEVICE int cluster_rank() {
  int rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The same shared address in another block of the cluster.
GEMM_DEVICE std::uint32_t in_block(std::uint32_t address, int rank) {
  std::uint32_t remote = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  return remote;
}

// Orders ordinary accesses to shared memory before those of TMA and wgmma.
GEMM_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
GEMM_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

struct Mbarrier {
  std::uint32_t address;

  GEMM_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  // Until the phase of this parity has ended. On a fresh barrier, parity 1 has.
  GEMM_DEVICE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }
  [[nodiscard]] GEMM_DEVICE bool has_ended(int parity) const {
    std::uint32_t ended = 0;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(address), "r"(parity)
                 : "memory");
    return ended != 0;
  }
  GEMM_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  // Another block's barrier can be arrived at, or signalled by a push, but not waited for.
  [[nodiscard]] GEMM_DEVICE Mbarrier in_block(int rank) const { return {ptx::in_block(address, rank)}; }
  GEMM_DEVICE void arrive_in_cluster() const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
  }
  GEMM_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  GEMM_DEVICE void arrive_after_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
};

// Stores four values in another block's shared memory, and counts their bytes on its barrier. Accumulators keep their
// type, for the reason that wgmma.cuh gives.
template <class T> GEMM_DEVICE void push(std::uint32_t to, const Vector<T, 4>& quad, Mbarrier received) {
  const auto& v = quad.values;
  if constexpr (std::same_as<T, float>)
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
        "r"(received.address), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
        : "memory");
  else if constexpr (sizeof(T) == 8)
    for (int i = 0; i < 4; i += 2)
      push<float>(to + 8 * i, {v[i].real, v[i].imag, v[i + 1].real, v[i + 1].imag}, received);
  else if constexpr (sizeof(T) == 4)
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
        "r"(received.address), "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
        : "memory");
  else
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %2, [%1];" ::"r"(to),
                 "r"(received.address), "l"(reinterpret<std::uint64_t>(quad))
                 : "memory");
}

GEMM_DEVICE std::uint64_t load_acquire(const std::uint64_t* flag) {
  std::uint64_t value = 0;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

GEMM_DEVICE void store_release(std::uint64_t* flag, std::uint64_t value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}

template <int registers> GEMM_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}
template <int registers> GEMM_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

} // namespace gemm::detail::ptx
