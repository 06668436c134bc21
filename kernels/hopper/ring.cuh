// The ring of stages between the producer and the consumers, and a block's place in its cluster.
#pragma once

#include "../ptx/sync.cuh"

namespace gemm::detail {

// A worker's blocks have consecutive ranks in the cluster, M first. A cluster that splits K holds several workers.
struct BlockPlace {
  int worker;
  int rank; // in the worker
  int m;    // and along the worker's sides
  int n;
  int first_cluster_rank;

  GEMM_DEVICE explicit BlockPlace(const Params& params)
      : worker(static_cast<int>(blockIdx.x) / params.worker_blocks),
        rank(static_cast<int>(blockIdx.x) % params.worker_blocks), m(rank % params.cluster_m),
        n(rank / params.cluster_m), first_cluster_rank(ptx::cluster_rank() - rank) {}

  // The first element of D in this block's part of a worker's tile.
  [[nodiscard]] GEMM_DEVICE Position origin(const Params& params, int tile_rows, int tile) const {
    const TileIndex index = params.order.locate(tile);
    return {(index.m * params.cluster_m.value + m) * tile_rows, (index.n * params.cluster_n + n) * params.tile_columns,
            index.batch};
  }
};

// One side's position in the ring. Each stage has a barrier that says it is full, and one that says it is empty.
template <class P> class Ring {
  static constexpr int stages = P::plan.stages;
  static constexpr int barrier_offset = P::plan.shared.barrier_offset;
  static constexpr int stage_bytes = P::plan.shared.stage_bytes;

public:
  static constexpr bool pingpong = P::plan.schedule == Schedule::pingpong;
  static constexpr int warps_on_tile = pingpong ? 4 : 8;

  // By one thread. A stage is empty only when every block that receives a multicast has read it.
  static GEMM_DEVICE void init(int worker_blocks) {
#pragma unroll
    for (int stage = 0; stage < stages; ++stage) {
      barrier(stage).init(P::plan.loader == Loader::tma ? 2 : 128);
      barrier(stages + stage).init(warps_on_tile * worker_blocks);
    }
    if (pingpong) turn(0).init(4);
    if (pingpong) turn(1).init(4);
    ptx::fence_barrier_init();
  }

  // By each warp that uses the ring: until its barriers exist in every block of the worker. That leaves out the two
  // warps that only prefetch, which must still arrive in a cluster.
  static GEMM_DEVICE void wait_for_init(const Params& params) {
    if (params.worker_blocks.value > 1) ptx::sync_cluster_relaxed();
    else ptx::meet(2, P::plan.threads - (P::plan.loader == Loader::tma ? 64 : 0));
  }

  // Pingpong consumers take turns at the ring, so that neither waits on a stage more than one lap early.
  static GEMM_DEVICE ptx::Mbarrier turn(int consumer) { return barrier(2 * stages + consumer); }

  [[nodiscard]] GEMM_DEVICE char* stage() const { return shared_memory() + stage_ * stage_bytes; }
  [[nodiscard]] GEMM_DEVICE ptx::Mbarrier full() const { return barrier(stage_); }
  [[nodiscard]] GEMM_DEVICE ptx::Mbarrier empty() const { return barrier(stages + stage_); }
  [[nodiscard]] GEMM_DEVICE bool is_full() const { return full().has_ended(lap_); }
  GEMM_DEVICE void wait_until_full() const { full().wait(lap_); }
  GEMM_DEVICE void wait_until_empty() const { empty().wait(lap_ ^ 1); }

  GEMM_DEVICE void advance() {
    if (++stage_ < stages) return;
    stage_ = 0;
    lap_ ^= 1;
  }

  GEMM_DEVICE void skip(int count) {
    const auto ahead = static_cast<unsigned>(stage_ + count);
    stage_ = static_cast<int>(ahead % stages);
    lap_ ^= static_cast<int>(ahead / stages % 2);
  }

private:
  int stage_ = 0;
  int lap_ = 0;

  static GEMM_DEVICE ptx::Mbarrier barrier(int index) {
    return {ptx::shared_address(shared_memory()) + barrier_offset + 8 * index};
  }
};

} // namespace gemm::detail
