// The figures of the cost model. gemm-fit-costs rewrites them from the timings in bench/results. It looks for the best
// choices, so a figure is not a measurement of the hardware.
#pragma once

namespace gemm::detail {

// Times are in microseconds, and rates in bytes a microsecond. A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 3.93e+06; // of f16, by the tensor cores
  double promoting = 1.1;          // times slower
  double shared_read_rate = 1.95e+05;
  double sm_load_rate = 2.28e+05;        // from L2
  double multicast_rate = 1.35e+05;      // the same, in a cluster
  double wide_multicast_rate = 1.54e+05; // and in one of four blocks
  double crowding = 0.106;               // times slower, each time that a line's readers double
  double l2_rate = 8.4e+04;
  double unmerged = 0.705;      // neighbours' requests for a line that reach L2 apart, for each that is merged
  double drift = 0.000409;      // and as many more, for each k-tile that they have run
  double multicast = 0.347;     // requests that one counts as
  double split_lines = 2.21;    // the same, for a line that straddles two of L2's
  double slice_requests = 2.22; // and for a line of a parallel slice
  double load_latency = 1.05;
  double multicast_latency = 1.13; // times longer
  double narrow_boxes = 0.546;     // extra, for each further box that 128 bytes of a line take
  double overlap = 0.138;
  double last_k_tile = 2.77; // the share of its multiplies that no load hides
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 1.5e+07;
  double powered_reads = 0.0436;
  double powered_memory = 0.124;
  // Memory
  double memory_efficiency = 1.02;
  double memory_overlap = 0.126;
  double short_lines = 5.11; // bytes lost for each run that is read
  double idle_sms = 0.0385;
  double ragged_wave = 0.051;
  double rereads = 0.0961; // when several workers ask for a line at about the same time
  double stream_misses = 0.298;
  double evictions = 0.757;
  double writes = 0.992; // times dearer than reads
  // The epilogue
  double tile = 0.321;
  double register_epilogue = 0.385;
  double result = 1.63e-05; // in a register epilogue, like the next two
  double term = 0.000112;
  double activation = 1.78e-05;
  double lone_warpgroup = 1.67; // times slower, in pingpong
  double store_rate = 4.23e+04;
  double lone_stores = 7.56; // the time of one block's stores, for each that the whole GPU's add
  double pingpong_stores = 1.52;
  double unaligned_stores = 4.07;
  double transposed_stores = 1.23;
  double transposed_tile = 0.369;
  double narrowed = 0.305;      // for a tile whose last subtile TMA cannot store
  double short_subtile = 0.434; // the same, for an odd width
  double epilogue_overlap = 0.187;
  double stagger = 0.121;      // the share of the leading k-tiles' time that hides an epilogue
  double last_stagger = 0.344; // and how much of that the last tile gains
  // Reductions
  double cluster_sum = 0.588;
  double cluster_slice = 0.0324;
  double cluster_rate = 6.44e+04;
  double warp_rate = 2.03e+04; // at which a warp adds up what was pushed to it
  double next_block = 2.23;    // a block that sums in a cluster has only one tile
  double handover = 1.41;
  double stream_handovers = 1.43;
  double partial_rate = 5.07e+04;
  double second_kernel = 1.51;
  double slice = 0.0419;
  double slice_store_rate = 6.4e+05;
  double slice_rate = 2.62e+04;
  // Launches
  double launch = 0.838;
  double first_stage_rate = 2.78e+05;
  double multicast_start = 0.176;
  double whole_sm = 0.0249; // of blocks that leave no room for the reducing kernel's
  // Only for the rough estimate
  double rough_load_rate = 1.53e+05;
  double rough_powered_rate = 1.63e+06;
  double rough_epilogue = 0.445;
  double rough_split = 1.26;
  double rough_stream = 1.03;
};

inline constexpr CostConstants fitted_costs;

} // namespace gemm::detail
