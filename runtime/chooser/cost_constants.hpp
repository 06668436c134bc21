// The figures of the cost model. gemm-fit-costs rewrites them from the timings in bench/results. It looks for the best
// choices, so a figure is not a measurement of the hardware.
#pragma once

namespace gemm::detail {

// Times are in microseconds, and rates in bytes a microsecond. A rate is one SM's, or its share of the GPU's.
struct CostConstants {
  // The mainloop
  double multiply_adds = 4.01e+06; // of f16, by the tensor cores
  double promoting = 1.08;         // times slower
  double tall_tile = 1.03;         // the same, for over 128 rows
  double shared_read_rate = 2.13e+05;
  double sm_load_rate = 2.04e+05;       // from L2
  double multicast_rate = 1.3e+05;      // the same, in a cluster
  double wide_multicast_rate = 1.8e+05; // and in one of four blocks
  double crowding = 0.0847;             // times slower, each time that a line's readers double
  double l2_rate = 8.16e+04;
  double unmerged = 0.405;        // neighbours' requests for a line that reach L2 apart, for each that is merged
  double drift = 0.00023;         // and as many more, for each k-tile that they have run
  double tile_drift = 0.00416;    // and for each tile
  double pingpong_drift = 0.0222; // the same, in pingpong
  double tensor_drift = 4.04;     // times more, if the epilogue moves another tensor than D
  double streamed_apart = 0.202;  // the share of stream-K's requests that cannot merge
  double multicast = 0.301;       // requests that one counts as
  double split_lines = 2.59;      // the same, for a line that straddles two of L2's
  double slice_requests = 2.38;   // and for a line of a parallel slice
  double load_latency = 1.05;
  double multicast_latency = 1.18; // times longer
  double narrow_boxes = 0.808;     // extra, for each further box that 128 bytes of a line take
  double overlap = 0.17;
  double last_k_tile = 3.26; // the share of its multiplies that no load hides
  // Moving data draws power, which lowers the clock
  double powered_l2_rate = 1.87e+07;
  double powered_reads = 0.0336;
  double powered_memory = 0.139;
  // Memory
  double memory_efficiency = 1.09;
  double memory_overlap = 0.144;
  double short_lines = 12.6; // bytes lost for each run that is read
  double idle_sms = 0.143;
  double ragged_wave = 0.0541;
  double rereads = 0.123; // when several workers ask for a line at about the same time
  double stream_misses = 0.32;
  double evictions = 1.74;
  double writes = 1; // times dearer than reads
  // The epilogue
  double tile = 0.447;
  double register_epilogue = 0.102;
  double result = 1.49e-05; // in a register epilogue, like the next four
  double term = 0.000118;
  double activation = 1.02e-05;
  double derivative = 3.04e-05;
  double tally = 1.62e-05;
  double input_subtile = 0.739;
  double general_step = 1.13;   // for each tensor that 16 x 32 results of the general epilogue read or write
  double lone_warpgroup = 1.56; // times slower, in pingpong
  double store_rate = 5.18e+04;
  double lone_stores = 19.4; // the time of one block's stores, for each that the whole GPU's add
  double pingpong_stores = 1.58;
  double unaligned_stores = 4.8;
  double added_stores = 1.5; // that TMA adds to D
  double transposed_stores = 1.17;
  double transposed_tile = 0.493;
  double narrowed = 0.417;     // for a tile whose last subtile TMA cannot store
  double short_subtile = 0.36; // the same, for an odd width
  double epilogue_overlap = 0.176;
  double stagger = 0.128;     // the share of the leading k-tiles' time that hides an epilogue
  double last_stagger = 0.33; // and how much of that the last tile gains
  // Reductions
  double cluster_sum = 0.708;
  double cluster_slice = 0.0218;
  double cluster_rate = 7.5e+04;
  double warp_rate = 1.61e+04; // at which a warp adds up what was pushed to it
  double next_block = 2.23;    // a block that sums in a cluster has only one tile
  double handover = 1.78;
  double stream_handovers = 1.68;
  double partial_rate = 6.21e+04;
  double second_kernel = 1.47;
  double slice = 0.0523;
  double slice_store_rate = 5.23e+04;
  double slice_rate = 3.97e+04;
  // Launches
  double launch = 0.704;
  double first_stage_rate = 4.82e+05;
  double multicast_start = 0.249;
  double whole_sm = 0.0277; // of blocks that leave no room for the reducing kernel's
  // The multistage model. An SM's time for each:
  double simt_multiply_add = 4.39e-06;
  double f64_multiply_add = 3.55e-06;
  double half_multiply_add = 6.6e-07;
  double simt_operand = 2.41e-06; // byte that a warp reads from a stage, like the next
  double mma_operand = 1.76e-07;
  double simt_copy = 5.81e-05; // chunk that a thread loads, like the next two
  double transposing_copy = 0.000111;
  double mma_copy = 7.22e-05;
  double warp_k_tile = 0.00158;
  double warp_job = 0.0259;
  double unstaged_byte = 1.1e-05;
  double staged_result = 0.000139;
  // And its other figures
  double edge_copies = 1.07;     // times dearer
  double lone_warps = 1.26;      // times slower, when a scheduler has one
  double stage_latency = 0.633;  // from memory
  double job_latency = 1.78;     // of its first loads and last stores
  double chain_overlap = 0.659;  // of that latency with the SM's work
  double copied_rate = 1.55e+05; // from L2
  double copied_memory = 1.3;    // times the memory's least time
  double copied_overlap = 0.311; // of that with the rest
  double copied_short_lines = 5.28;
  double column_stores = 1.98; // times the work for a row-major D
  double wide_column_stores = 0.307;
  double straight_stores = 0.296; // the same, for whole tiles of a column-major D
  double straight_latency = 0.84; // and their share of a block's time for its stores
  double ragged_stores = 7.89;    // bytes more for each result, in lines that start anywhere
  double block_store_rate = 3.73e+04;
  double multistage_launch = 1.72;
  double multistage_handover = 1.06;
  double multistage_partial = 5.1e-05; // for each byte that is handed over
  double multistage_reducing = 1.64;
  double multistage_slice = 0.0456;
  double multistage_slice_rate = 1.99e+04;
  // Only for the rough estimate
  double rough_load_rate = 1.56e+05;
  double rough_powered_rate = 1.41e+06;
  double rough_epilogue = 0.409;
  double rough_split = 1.47;
  double rough_stream = 1.01;
};

inline constexpr CostConstants fitted_costs;

} // namespace gemm::detail
