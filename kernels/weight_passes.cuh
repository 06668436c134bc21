// The kernels that pack weights, and those that prepare the operands of a product with packed ones. They run on every
// architecture.
#pragma once

#include "../modules/core/contract/weights/pack.hpp"
#include "../modules/core/contract/weights/passes.hpp"
#include "ptx/sync.cuh"

namespace gemm::detail {

// Calls `body` with each index below `count`, in one thread of the grid.
template <class Body> GEMM_DEVICE void for_each_index(Index count, Body&& body) {
  ptx::wait_for_previous_kernel();
#pragma unroll 1
  for (Index index = Index{blockIdx.x} * weight_pass_threads + threadIdx.x; index < count;
       index += Index{gridDim.x} * weight_pass_threads)
    body(index);
}

__global__ void __launch_bounds__(weight_pass_threads)
    pack_scales_kernel(const __grid_constant__ Packer packer, int batches) {
  const int columns = packer.layout().strips * strip_columns;
  for_each_index(Index{columns} * batches, [&](Index index) {
    packer.of_batch(static_cast<int>(index / columns)).pack_scales(static_cast<int>(index % columns));
  });
}

__global__ void __launch_bounds__(weight_pass_threads)
    pack_codes_kernel(const __grid_constant__ Packer packer, int batches) {
  const int columns = packer.layout().strips * strip_columns;
  const int k_tiles = packer.layout().k_tiles;
  for_each_index(Index{4} * columns * k_tiles * batches, [&](Index index) {
    const Index k_tile = index / 4 / columns;
    packer.of_batch(static_cast<int>(k_tile / k_tiles))
        .pack_codes(static_cast<int>(index / 4 % columns), static_cast<int>(k_tile % k_tiles),
                    static_cast<int>(index % 4));
  });
}

__global__ void __launch_bounds__(weight_pass_threads)
    dequantize_kernel(const __grid_constant__ Dequantizer dequantizer) {
  const PackedLayout& layout = dequantizer.layout;
  for_each_index(dequantizer.to.size(), [&](Index index) {
    const Index column = index / layout.k;
    dequantizer.write(static_cast<int>(index % layout.k), static_cast<int>(column % layout.n),
                      static_cast<int>(column / layout.n));
  });
}

// A thread writes 8 weights in each of a few k-tiles of one column.
template <class T, WeightType type>
GEMM_DEVICE void expand_run(const PackedMatrix& matrix, int column, int first_k, T* to) {
  constexpr int count = ExpandArguments::k_tiles_at_once;
  const PackedLayout& layout = matrix.layout;
  const CodePlace place(code_bits(type), first_k % packed_k & ~7);
  std::uint32_t words[count][4];
  float scales[count];
  unsigned zeros[count];
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int k = min(first_k / packed_k + i, layout.k_tiles - 1) * packed_k + first_k % packed_k;
    const std::uint8_t* codes = matrix.k_tile(k) + layout.codes_of(column) + place.byte;
#pragma unroll
    for (int j = 0; j < 4; ++j) words[i][j] = read_packed<std::uint32_t>(codes + 16 * j);
    scales[i] = matrix.scale(k, column);
    zeros[i] = matrix.zero(k, column);
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    Vector<T, 8> weights;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      CodePlace at = place;
      at.half = j % 2;
      weights.values[j] = T(scales[i] * code_value(type, at.extract(type, words[i][j / 2]), zeros[i]));
    }
    if (first_k / packed_k + i < layout.k_tiles)
      *reinterpret_cast<Vector<T, 8>*>(to + first_k + i * packed_k) = weights;
  }
}

GEMM_DEVICE void expand_vectors(const ExpandArguments& arguments) {
  for_each_index(Index{arguments.vector_batches} * arguments.columns, [&](Index index) {
    const auto batch = static_cast<int>(index / arguments.columns);
    const int column = arguments.column(static_cast<int>(index % arguments.columns));
    const auto read = [&](const Term& term) {
      float value = 1;
      visit(OutputsOf<float>{}, term ? term.type : Type::automatic,
            [&]<class T>(T) { value = convert<float>(term.matrix<T>(batch)[Index{column} * term.column_stride]); });
      return value;
    };
    const PackedMatrix matrix{arguments.layout, arguments.packed + batch * arguments.packed_stride};
    arguments.scales[index] = matrix.factor(column) * read(arguments.column_scale);
    if (arguments.biases != nullptr) arguments.biases[index] = read(arguments.bias);
  });
}

// A block takes 16 columns at a time.
__global__ void __launch_bounds__(weight_pass_threads)
    expand_kernel(const __grid_constant__ ExpandArguments arguments) {
  const PackedLayout& layout = arguments.layout;
  const unsigned runs = ceil_div(layout.k_tiles, ExpandArguments::k_tiles_at_once);
  const unsigned strips = ceil_div(arguments.columns, strip_columns);
  ptx::let_next_kernel_start();
  expand_vectors(arguments);
#pragma unroll 1
  for (unsigned item = blockIdx.x; item < runs * strips * arguments.batches; item += gridDim.x) {
    const auto batch = static_cast<int>(item / runs / strips);
    const auto index = static_cast<int>(item / runs % strips * strip_columns + threadIdx.x / 16);
    const auto first_k =
        static_cast<int>(item % runs * ExpandArguments::k_tiles_at_once * packed_k + threadIdx.x % 16 * 8);
    if (index >= arguments.columns) continue;
    const int column = arguments.column(index);
    const Index line = Index{batch} * arguments.columns + index;
    const PackedMatrix matrix{layout, arguments.packed + batch * arguments.packed_stride};
    visit(TypeList<f16, bf16>{}, arguments.type, [&]<class T>(T) {
      dispatch<5>(static_cast<int>(layout.type) - 1, [&](auto known) {
        expand_run<T, static_cast<WeightType>(known + 1)>(
            matrix, column, first_k, reinterpret_cast<T*>(arguments.expanded) + line * layout.k_tiles * packed_k);
      });
    });
  }
}

// A thread writes 8 elements. Those of a row that A does not have are 0.
__global__ void __launch_bounds__(weight_pass_threads)
    arrange_kernel(const __grid_constant__ ArrangeArguments arguments) {
  const int chunks = ceil_div(arguments.k, 8);
  ptx::let_next_kernel_start();
  for_each_index(Index{chunks} * arguments.m * arguments.batches, [&](Index index) {
    const Index line = index / chunks;
    const auto first = static_cast<int>(index - line * chunks) * 8;
    const auto batch = static_cast<int>(line / arguments.m);
    const auto row = static_cast<int>(line - Index{batch} * arguments.m);
    const int source = arguments.rows != nullptr ? arguments.rows[row] : row;
    Vector<std::uint16_t, 8> chunk{};
    if (source >= 0 && source < arguments.source_rows) {
      const auto* from = reinterpret_cast<const std::uint16_t*>(arguments.from[batch]) + source * arguments.row_stride;
      if (arguments.columns == nullptr && arguments.column_stride == 1 && first + 8 <= arguments.k &&
          reinterpret_cast<std::uintptr_t>(from) % 16 == 0) {
        chunk = *reinterpret_cast<const Vector<std::uint16_t, 8>*>(from + first);
      } else {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int k = min(first + i, arguments.k - 1);
          chunk.values[i] = from[(arguments.columns != nullptr ? arguments.columns[k] : k) * arguments.column_stride];
        }
      }
    }
    *reinterpret_cast<Vector<std::uint16_t, 8>*>(arguments.to + line * arguments.to_pitch_bytes + 2 * first) = chunk;
  });
}

} // namespace gemm::detail
