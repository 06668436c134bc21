// The direct kernels. A block copies a stretch of K into shared memory, and multiplies from there. It has no pipeline:
// the SM's other blocks keep the memory busy meanwhile.
#pragma once

#include "mainloop/runs.cuh"
#include "patch.cuh"

namespace gemm::detail {

// One thread's part of a block's jobs. Its rows lie m_lanes apart, and its columns n_lanes.
template <Type sum_type, int patch_m, int patch_n> class DirectThread {
  using Sum = ElementOf<sum_type>;
  static constexpr int count = patch_m * patch_n;
  static constexpr DirectVariants variants{sum_type};

public:
  GEMM_DEVICE explicit DirectThread(const DirectArguments& arguments) : p_(arguments) {
    int index = static_cast<int>(threadIdx.x);
    k_lane_ = next_digit(index, p_.inner_k_lanes);
    lane_.column = opaque(next_digit(index, p_.n_lanes));
    lane_.row = opaque(next_digit(index, p_.m_lanes));
    k_lane_ = opaque(k_lane_ + next_digit(index, p_.outer_k_lanes));
    lane_.batch = opaque(index);
  }

  GEMM_DEVICE void begin(int job) {
    tile_.column = next_digit(job, p_.column_tiles) * patch_n * p_.n_lanes.value;
    tile_.row = next_digit(job, p_.row_tiles) * patch_m * p_.m_lanes.value;
    slice_ = next_digit(job, p_.slices);
    tile_.batch = job * p_.tile_batches;
#pragma unroll
    for (Sum& sum : sums_) sum = {};
  }

  GEMM_DEVICE void multiply() {
    const int k_end = min((slice_ + 1) * p_.slice_k, p_.k);
#pragma unroll 1
    for (int k = slice_ * p_.slice_k; k < k_end; k += p_.step_k) {
      const int depth = min(p_.step_k, k_end - k);
      const TileOfRuns a(p_.a, {tile_.row, k, tile_.batch}, rows(), depth, batches());
      const TileOfRuns b(p_.b, {tile_.column, k, tile_.batch}, columns(), depth, batches());
      ptx::wait_for_previous_kernel();
      a.start_loading();
      b.start_loading();
      const int batch = min(lane_.batch, batches() - 1);
      const char* const from_a = a.element(lane_.row, k_lane_, batch);
      const char* const from_b = b.element(lane_.column, k_lane_, batch);
      TileOfRuns::finish_loading();
      dispatch<variants.count>(p_.variant, [&](auto index) {
        multiply_step<variants.list[index][0], variants.list[index][1]>(from_a, from_b, depth - k_lane_);
      });
      __syncthreads();
    }
  }

  // Leaves each patch's whole sums with its first thread.
  GEMM_DEVICE void sum_across_lanes() {
    auto* const mine = reinterpret_cast<Sum*>(shared_memory()) + threadIdx.x;
    const int apart = p_.inner_k_lanes.value > 1 ? 1 : p_.m_lanes.value * p_.n_lanes.value;
#pragma unroll 1
    for (int half = k_lanes() / 2; half > 0; half /= 2) {
      if (k_lane_ >= half && k_lane_ < 2 * half) {
#pragma unroll
        for (int i = 0; i < count; ++i) mine[i * direct_threads] = sums_[i];
      }
      __syncthreads();
      if (k_lane_ < half && lane_.batch < batches()) {
#pragma unroll
        for (int i = 0; i < count; ++i) sums_[i] = add(sums_[i], mine[i * direct_threads + half * apart]);
      }
    }
    if (k_lanes() > 1) __syncthreads();
  }

  GEMM_DEVICE void store() const {
    const TileOfRuns d(p_.d, {tile_.row, tile_.column, tile_.batch + slice_ * p_.batches}, rows(), columns(),
                       batches());
    if (k_lane_ == 0 && lane_.batch < batches())
      with_value_type<Sum, Type::automatic>(p_.d_type, [&]<class Value>(Value) {
        Value values[count];
        evaluate(values);
        char* const first = d.element(lane_.row, lane_.column, lane_.batch);
        visit(OutputsOf<Value>{}, p_.d_type, [&]<class T>(T) {
#pragma unroll
          for (int i = 0; i < count; ++i) {
            const int row = i / patch_n * p_.m_lanes.value;
            const int column = i % patch_n * p_.n_lanes.value;
            if (row < rows() - lane_.row && column < columns() - lane_.column)
              *reinterpret_cast<T*>(first + row * p_.d.shared.row + column * p_.d.shared.column) =
                  convert<T>(values[i]);
          }
        });
      });
    __syncthreads();
    d.store();
  }

private:
  const DirectArguments& p_;
  Position lane_;
  Position tile_;
  int k_lane_;
  int slice_;
  Sum sums_[count];

  static GEMM_DEVICE int next_digit(int& index, const Divisor& base) {
    return std::exchange(index, index / base) % base;
  }
  [[nodiscard]] GEMM_DEVICE int k_lanes() const { return p_.inner_k_lanes.value * p_.outer_k_lanes.value; }
  [[nodiscard]] GEMM_DEVICE int rows() const { return min(patch_m * p_.m_lanes.value, p_.m - tile_.row); }
  [[nodiscard]] GEMM_DEVICE int columns() const { return min(patch_n * p_.n_lanes.value, p_.n - tile_.column); }
  [[nodiscard]] GEMM_DEVICE int batches() const { return min(p_.tile_batches, p_.batches - tile_.batch); }

  template <Type a_type, Type b_type>
  GEMM_DEVICE void multiply_step(const char* from_a, const char* from_b, int k_left) {
    const int a_apart = p_.m_lanes.value * p_.a.shared.row;
    const int b_apart = p_.n_lanes.value * p_.b.shared.row;
    const auto take = [&](auto together) {
      Sum a[together][patch_m];
      Sum b[together][patch_n];
#pragma unroll
      for (int k = 0; k < together; ++k) {
#pragma unroll
        for (int i = 0; i < patch_m; ++i) a[k][i] = load_element<a_type, Sum>(from_a + i * a_apart, p_.a.conjugate);
#pragma unroll
        for (int i = 0; i < patch_n; ++i) b[k][i] = load_element<b_type, Sum>(from_b + i * b_apart, p_.b.conjugate);
        from_a += k_lanes() * p_.a.shared.column;
        from_b += k_lanes() * p_.b.shared.column;
      }
#pragma unroll
      for (int i = 0; i < together * count; ++i)
        sums_[i % count] = multiply_add(a[i / count][i % count / patch_n], b[i / count][i % patch_n], sums_[i % count]);
      k_left -= together * k_lanes();
    };
    constexpr int most = sizeof(Sum) * count <= 32 ? 4 : 2;
#pragma unroll 1
    while (k_left > (most - 1) * k_lanes()) take(Constant<most>{});
#pragma unroll 1
    while (k_left > 0) take(Constant<1>{});
  }

  template <class Value> GEMM_DEVICE void evaluate(Value (&values)[count]) const {
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = convert<Value>(sums_[i]);
    if (p_.leaves_sums) return;
    evaluate_patch(p_.formula, values, [&](int i) {
      return Position{min(tile_.row + lane_.row + i / patch_n * p_.m_lanes.value, p_.m - 1),
                      min(tile_.column + lane_.column + i % patch_n * p_.n_lanes.value, p_.n - 1),
                      tile_.batch + lane_.batch};
    });
  }
};

template <Type sum_type, int patch_m, int patch_n>
__global__ void __launch_bounds__(direct_threads, direct_blocks_per_sm(sum_type, {patch_m, patch_n}))
    direct_kernel(const __grid_constant__ DirectArguments arguments) {
  ptx::let_next_kernel_start();
  DirectThread<sum_type, patch_m, patch_n> thread(arguments);
#pragma unroll 1
  for (int job = static_cast<int>(blockIdx.x); job < arguments.jobs; job += static_cast<int>(gridDim.x)) {
    thread.begin(job);
    thread.multiply();
    thread.sum_across_lanes();
    thread.store();
    __syncthreads();
  }
}

// The lanes that share a result take turns at its slices, and then add their sums in a tree.
template <class Sum> GEMM_DEVICE Sum sum_of_slices(const DirectSumArguments& arguments, int element) {
  const int lanes = 1 << arguments.lanes_log2;
  const Sum* const first = static_cast<const Sum*>(arguments.sums) + element;
  Sum sum = {};
#pragma unroll 1
  for (int slice = lane() >> (5 - arguments.lanes_log2); slice < arguments.slices;) {
    Sum loaded[sizeof(Sum) > 8 ? 8 : 16] = {}; // the time goes to latency, so load far ahead
#pragma unroll
    for (Sum& value : loaded) {
      if (slice < arguments.slices) value = first[slice * arguments.slice_elements];
      slice += lanes;
    }
#pragma unroll
    for (const Sum value : loaded) sum = add(sum, value);
  }
#pragma unroll 1
  for (int apart = 32 / lanes; apart < 32; apart *= 2) {
    auto other = reinterpret<Vector<std::uint32_t, sizeof(Sum) / 4>>(sum);
#pragma unroll
    for (std::uint32_t& word : other.values) word = __shfl_down_sync(~0U, word, apart);
    sum = add(sum, reinterpret<Sum>(other));
  }
  return sum;
}

template <class Sum>
__global__ void __launch_bounds__(direct_threads, 1)
    direct_sum_kernel(const __grid_constant__ DirectSumArguments arguments) {
  const Formula& formula = arguments.formula;
  const int in_warp = 32 >> arguments.lanes_log2;
  constexpr int warps = direct_threads / 32;
  ptx::let_next_kernel_start();
#pragma unroll 1
  for (int first = (static_cast<int>(blockIdx.x) * warps + warp()) * in_warp; first < arguments.results;
       first += static_cast<int>(gridDim.x) * warps * in_warp) {
    const int result = min(first + (lane() & (in_warp - 1)), arguments.results - 1);
    const int line = result / arguments.columns;
    const Position at{line % arguments.rows, result % arguments.columns, line / arguments.rows};
    const int element = line * arguments.sums_in_row + at.column * formula.gate_step;
    ptx::wait_for_previous_kernel();
    const Sum sum = sum_of_slices<Sum>(arguments, element);
    Sum up_sum = {};
    if constexpr (std::floating_point<Sum> || std::integral<Sum>) {
      if (formula.up_offset != 0) up_sum = sum_of_slices<Sum>(arguments, element + formula.up_offset);
    }
    if (lane() >= min(in_warp, arguments.results - first)) continue;
    with_value_type<Sum, Type::automatic>(arguments.d.type, [&]<class Value>(Value) {
      Value values[1];
      formula.evaluate<true>(
          values, formula.factor.read<Value>(),
          [&](Value(&to)[1], bool up) { to[0] = convert<Value>(up ? up_sum : sum); }, [&](int) { return at; });
      arguments.d.store(at, values[0]);
    });
  }
}

} // namespace gemm::detail
