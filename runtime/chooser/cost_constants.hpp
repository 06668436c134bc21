// The figures of the cost model. gemm-fit-costs rewrites them from the timings in bench/results. It looks for the best
// choices, so a figure is not a measurement of the hardware.
#pragma once

namespace gemm::detail {

// Times are in microseconds, and rates in bytes a microsecond. A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 3.89e+06; // of f16, by the tensor cores
  double promoting = 1.08;         // times slower
  double shared_read_rate = 1.93e+05;
  double sm_load_rate = 2.39e+05;        // from L2
  double multicast_rate = 1.35e+05;      // the same, in a cluster
  double wide_multicast_rate = 1.51e+05; // and in one of four blocks
  double crowding = 0.0849;              // times slower, each time that a line's readers double
  double l2_rate = 8.66e+04;
  double unmerged = 0.719;      // neighbours' requests for a line that reach L2 apart, for each that is merged
  double drift = 0.000254;      // and as many more, for each k-tile that they have run
  double multicast = 0.381;     // requests that one counts as
  double split_lines = 2.39;    // the same, for a line that straddles two of L2's
  double slice_requests = 2.02; // and for a line of a parallel slice
  double load_latency = 1.05;
  double multicast_latency = 1.13; // times longer
  double narrow_boxes = 0.805;     // extra, for each further box that 128 bytes of a line take
  double overlap = 0.173;
  double last_k_tile = 2.24; // the share of its multiplies that no load hides
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 1.46e+07;
  double powered_reads = 0.037;
  double powered_memory = 0.11;
  // Memory
  double memory_efficiency = 1.06;
  double memory_overlap = 0.151;
  double short_lines = 13.5; // bytes lost for each run that is read
  double idle_sms = 0.0859;
  double ragged_wave = 0.0515;
  double rereads = 0.117; // when several workers ask for a line at about the same time
  double stream_misses = 0.311;
  double evictions = 0.885;
  double writes = 0.834; // times dearer than reads
  // The epilogue
  double tile = 0.283;
  double register_epilogue = 0.258;
  double result = 2.17e-05; // in a register epilogue, like the next four
  double term = 0.000108;
  double activation = 1.78e-05;
  double derivative = 1.2e-04;
  double tally = 2e-05;
  double input_subtile = 0.3;
  double general_step = 0.585;  // for each tensor that 16 x 32 results of the general epilogue read or write
  double lone_warpgroup = 1.72; // times slower, in pingpong
  double store_rate = 3.99e+04;
  double lone_stores = 9.9; // the time of one block's stores, for each that the whole GPU's add
  double pingpong_stores = 1.49;
  double unaligned_stores = 3.85;
  double transposed_stores = 1.17;
  double transposed_tile = 0.269;
  double narrowed = 0.353;      // for a tile whose last subtile TMA cannot store
  double short_subtile = 0.413; // the same, for an odd width
  double epilogue_overlap = 0.191;
  double stagger = 0.129;      // the share of the leading k-tiles' time that hides an epilogue
  double last_stagger = 0.341; // and how much of that the last tile gains
  // Reductions
  double cluster_sum = 0.593;
  double cluster_slice = 0.0354;
  double cluster_rate = 7.52e+04;
  double warp_rate = 1.81e+04; // at which a warp adds up what was pushed to it
  double next_block = 2.23;    // a block that sums in a cluster has only one tile
  double handover = 1.51;
  double stream_handovers = 1.47;
  double partial_rate = 5.49e+04;
  double second_kernel = 1.47;
  double slice = 0.0428;
  double slice_store_rate = 3.4e+05;
  double slice_rate = 2.92e+04;
  // Launches
  double launch = 0.953;
  double first_stage_rate = 2.83e+05;
  double multicast_start = 0.202;
  double whole_sm = 0.0428; // of blocks that leave no room for the reducing kernel's
  // Only for the rough estimate
  double rough_load_rate = 1.58e+05;
  double rough_powered_rate = 1.9e+06;
  double rough_epilogue = 0.405;
  double rough_split = 1.43;
  double rough_stream = 1.03;
};

inline constexpr CostConstants fitted_costs;

} // namespace gemm::detail
