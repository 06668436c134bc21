// The figures of the cost model. gemm-fit-costs rewrites them from timings, which here are an H100's. It looks for
// the best choices, so a figure is not a measurement of the hardware.
#pragma once

namespace gemm::detail {

// Times are in microseconds, and rates in bytes a microsecond. A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 3.97e+06; // of f16, by the tensor cores
  double promoting = 1.14;         // times slower
  double copying = 1.68;           // times slower, with cp.async for TMA
  double shared_read_rate = 1.95e+05;
  double sm_load_rate = 1.74e+05;        // from L2
  double multicast_rate = 1.42e+05;      // the same, in a cluster
  double wide_multicast_rate = 1.57e+05; // and in one of four blocks
  double crowding = 0.0883;              // times slower, each time that a line's readers double
  double l2_rate = 9.01e+04;
  double unmerged = 1.29;       // neighbours' requests for a line that reach L2 apart, for each that is merged
  double drift = 0.00222;       // and as many more, for each k-tile that they have run
  double multicast = 0.584;     // requests that one counts as
  double split_lines = 1.91;    // the same, for a line that straddles two of L2's
  double slice_requests = 1.68; // and for a line of a parallel slice
  double load_latency = 1.13;
  double narrow_boxes = 0.386; // extra, for each further box that 128 bytes of a line take
  double overlap = 0.16;
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 1.57e+06;
  double powered_reads = 0.0416;
  double powered_memory = 0.0887;
  // Memory
  double memory_efficiency = 1.06;
  double memory_overlap = 0.138;
  double short_lines = 1.06; // times slower
  double idle_sms = 0.314;
  double rereads = 0.396; // when several workers ask for a line at about the same time
  double stream_misses = 0.282;
  double evictions = 0.224;
  // The epilogue
  double tile = 0.393;
  double result = 2.68e-05; // on the short way, like the next two
  double term = 4.33e-05;
  double activation = 4.55e-05;
  double step = 0.585; // of the long way
  double store_rate = 3.93e+04;
  double lone_stores = 1.82; // the time of one block's stores, for each that the whole GPU's add
  double unaligned_stores = 6.29;
  double transposed_stores = 1.5;
  double transposed_tile = 0.234;
  double irregular = 0.143;     // for a narrowed tile, whose last piece TMA cannot store
  double partial_piece = 0.313; // for a tile whose last piece overlaps the one before
  // Reductions
  double cluster_sum = 0.0342;
  double cluster_rate = 7.81e+04;
  double warp_rate = 1.02e+04; // from another block's shared memory
  double next_block = 2.23;    // a block that sums in a cluster has only one tile
  double handover = 0.914;
  double stream_handovers = 1.53;
  double partial_rate = 5.06e+04;
  double second_kernel = 1.48;
  double slice = 0.0481;
  double slice_store_rate = 2.84e+05;
  double slice_rate = 2.48e+04;
  // Launches
  double launch = 0.416;
  double first_stage_rate = 3.34e+05;
  double late_start = 0.068;   // of blocks that find no idle SM beside the previous kernel's
  double late_cluster = 0.408; // the same, in a cluster
  double cluster_exit = 0.146;
  double whole_sm = 0.355; // of blocks that leave no room for the reducing kernel's
};

} // namespace gemm::detail
