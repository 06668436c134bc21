// The figures of the cost model. gemm-fit-costs rewrites them from timings, which here are an H100's. It looks for
// the best choices, so a figure is not a measurement of the hardware.
#pragma once

namespace gemm::detail {

// Times are in microseconds, and rates in bytes a microsecond. A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 4.18e+06; // of f16, by the tensor cores
  double promoting = 1.14;       // times slower
  double copying = 1.57;          // times slower, with cp.async for TMA
  double shared_read_rate = 1.96e+05;
  double sm_load_rate = 3.61e+05;   // from L2
  double multicast_rate = 1.65e+05; // the same, in a cluster
  double l2_rate = 9.39e+04;
  double unmerged = 2.02;   // neighbours' requests for a line that reach L2 apart, for each that is merged
  double multicast = 1.16;  // requests that one counts as
  double split_lines = 2.27; // the same, for a line that straddles two of L2's
  double load_latency = 1.07;
  double narrow_boxes = 0.35; // extra, for each further box that 128 bytes of a line take
  double overlap = 0.284;
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 1.07e+06;
  double powered_reads = 0.0467;
  double powered_memory = 0.0556;
  // Memory
  double memory_efficiency = 1.07;
  double memory_overlap = 0.129;
  double short_lines = 1.06; // times slower
  double idle_sms = 0.277;
  double rereads = 0.64; // when several workers ask for a line at about the same time
  double stream_misses = 0.315;
  // The epilogue
  double tile = 0.434;
  double result = 2.32e-05; // on the short way, like the next two
  double term = 2.4e-05;
  double activation = 4e-05;
  double step = 0.585; // of the long way
  double store_rate = 4.46e+04;
  double unaligned_stores = 4.15;
  double transposed_stores = 1.6;
  double irregular = 0.145;     // for a narrowed tile, which TMA cannot store
  double partial_piece = 0.298; // for a tile whose last piece overlaps the one before
  // Reductions
  double cluster_sum = 0.0588;
  double cluster_rate = 6.38e+04;
  double warp_rate = 9.62e+03; // from another block's shared memory
  double next_block = 2.02;     // a block that sums in a cluster has only one tile
  double handover = 0.724;
  double partial_rate = 4.02e+04;
  double second_kernel = 1.12;
  double slice = 0.048;
  double slice_store_rate = 3.24e+05;
  double slice_rate = 1.69e+04;
  // Launches
  double launch = 0.368;
  double first_stage_rate = 2.59e+05;
  double late_start = 0.114; // of blocks that find no idle SM beside the previous kernel's
  double whole_sm = 0.0882;   // of blocks that leave no room for the next kernel's
  double cluster_launch = 0.234;
};

} // namespace gemm::detail
