// How one launch covers a product. A worker is a block, or the blocks of a cluster that share their loads, and a tile
// here is what one worker computes at a time.
#pragma once

#include "../api/config.hpp"
#include "../api/modes.hpp"

namespace gemm::detail {

enum class Sums { none, of_columns, of_rows };

// What tiling and timing need to know of a product, as a kernel sees it.
struct Shape {
  Index m = 0;
  Index n = 0; // with the up columns, when gated
  Index k = 0;
  Index batches = 1;
  bool a_k_major = true;
  bool b_k_major = true;
  bool a_batched = false; // not one matrix for all batches
  bool b_batched = false;
  bool a_splits_lines = false; // its pitch is no multiple of L2's 128 bytes
  bool b_splits_lines = false;
  bool d_row_major = true;
  bool d_aligned = true; // its lines start on 16 bytes
  bool scaled = false;   // the Factor may be other than 1
  bool only_vectors = true;
  bool batch_invariant = false;
  Type d_type = Type::f16;
  Activation activation = Activation::none;
  int terms = 0; // tensors that the epilogue reads
  int max_sms = 0;
  // The options for training
  bool keeps = false;
  bool differentiates = false;
  bool amax = false;
  Sums sums = Sums::none;
  // Of the tensors that have an element for each result: C, the residual and gradient_at
  int whole_inputs = 0;
  bool adds_tile = false; // there is only one, which is added before any activation, and which TMA can load by rows
  bool in_plain_tiles =
      false; // all of them, D and pre_activation are row-major in one type, in lines that TMA moves whole
  bool adds_in_place = false; // the only one is an f32 D itself, added last and as it is, in lines that TMA moves whole
  bool interleaved_gates = false;
  Groups groups = Groups::none;
  int group_count = 0;
  int gathered_from = 0; // A's rows, if they are gathered
  // The rows of A and the columns of B that share a block scale: 1 or 128, and 0 without them
  int scale_rows = 0;
  int scale_columns = 0;
  bool quantizes = false;
  bool has_text_epilogue = false; // so the kernel will be a Config's, and not a flexible one

  [[nodiscard]] constexpr bool gated() const { return is_gated(activation) && !differentiates; }
  [[nodiscard]] constexpr int halves_of_d() const { return is_gated(activation) && differentiates ? 2 : 1; }
  [[nodiscard]] constexpr bool tallies() const { return amax || sums != Sums::none; }
  [[nodiscard]] constexpr bool trains() const { return keeps || differentiates || tallies(); }

  constexpr bool operator==(const Shape&) const = default;
};

// The reduction that a launch makes. The public Reduction has no word for none, only `automatic`.
enum class Split { none, parallel, serial, cluster, stream_k };

// The choices that a kernel leaves to its launch.
struct Strategy {
  Cluster cluster{1, 1};
  int slices = 1;
  Split split = Split::none;
  int tile_columns = 0; // if fewer than the kernel's tile has
};

inline constexpr Index max_work_items = Index{1} << 30;

// How tiles, and slices of their K, are dealt out to workers.
struct Deal {
  Split split = Split::none;
  int tiles = 0;
  int k_tiles = 1; // of a whole tile
  int slices = 1;
  int workers = 1;
  int items = 0;            // (tile, slice) pairs that are dealt out in turn. Stream-K shares out the other tiles.
  bool tiles_first = false; // neighbours have the same slice of different tiles, and so read the same operands

  constexpr Deal() = default;

  // `resident` workers fit on the GPU at a time. There are no more slices than k-tiles.
  constexpr Deal(int tile_count, int k_tile_count, int slice_count, Split how, int resident)
      : split(how), tiles(tile_count), k_tiles(k_tile_count), slices(slice_count), items(tiles * slices) {
    if (split == Split::stream_k) {
      // Only the ragged last wave and the one before it are cut, so a tile has few pieces.
      items = max(tiles / resident - 1, 0) * resident;
      workers = min(resident, streamed_k_tiles());
    } else if (split == Split::cluster) {
      workers = items; // the accumulators overwrite the stages, so a block has one tile
    } else {
      // A tile's serial slices run in the same wave. The fewest workers that need no more waves do as well.
      const int together = split == Split::serial ? slices : 1;
      const int groups = split == Split::serial ? tiles : items;
      const int room = together == 1 ? resident : max(resident / together, 1);
      workers = together * (groups <= room ? groups : ceil_div(groups, ceil_div(groups, room)));
      tiles_first = slices > 1 && (split == Split::parallel || workers == items);
    }
  }

  [[nodiscard]] constexpr int streamed_k_tiles() const { return (tiles - items) * k_tiles; }

  // The tiles of accumulators that one worker hands to another through the workspace.
  [[nodiscard]] constexpr int slots() const {
    return split == Split::stream_k ? workers - 1 : split == Split::serial ? items - tiles : 0;
  }
};

inline constexpr int flags_per_slot = 16; // one for each warp of a block

struct Tiling {
  Cluster cluster{1, 1};
  bool gates = false;   // the kernel multiplies gate and up itself; otherwise the reducing kernel does
  int tile_columns = 0; // of D: fewer than the tile's when it is narrowed, or holds gate and up columns
  int rows = 0;         // of workers' tiles; with groups along M, the most that there can be
  int columns = 0;
  int resident_workers = 1;
  int blocks = 0;
  int blocks_in_cluster = 1;
  Deal deal{};
  int reduced_slices = 0; // that the reducing kernel sums; 0 if it does not run
  Index batch_elements = 0;
  // The workspace holds flags, then slots, then the slices, then what the warps tally.
  Index slots_offset = 0;
  Index slices_offset = 0;
  Index tally_offset = 0;
  Index workspace_bytes = 0;
};

} // namespace gemm::detail
