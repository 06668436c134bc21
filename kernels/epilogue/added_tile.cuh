// Adds C or a residual to all of a warp's accumulators. TMA loads it through the staging buffers before they are needed
// for the results: the first subtiles during the mainloop, and each later one as soon as a buffer has been read.
#pragma once

#include "../support/barriers.cuh"
#include "pace.cuh"
#include "staging.cuh"

namespace gemm::detail {

template <class P> class AddedTile {
  using S = Accumulators<P>;
  static constexpr int buffers = Staging<P>::buffers;
  // Bits of the state, above each buffer's phase. They share a register, since the accumulators leave few.
  static constexpr int pending = 1 << buffers;
  static constexpr int active = 2 << buffers;

  template <class T> static constexpr int width = subtile_columns(P::plan, sizeof(T));
  template <class T> static constexpr int subtile_bytes = 16 * width<T> * sizeof(T);
  template <class T> static constexpr int in_block = ceil_div(S::columns, width<T>);
  template <class T> static constexpr int subtiles = S::blocks * in_block<T>;

public:
  GEMM_DEVICE AddedTile(const VectorEpilogue& arguments, int warp_index) : arguments_(arguments), warp_(warp_index) {
    if (arguments.vectors == arguments.formula.term_count || weight() == 0) return;
    state_ = active;
    if (ptx::elect()) {
#pragma unroll
      for (int buffer = 0; buffer < buffers; ++buffer) loaded(buffer).init(1);
      ptx::fence_barrier_init();
    }
  }

  GEMM_DEVICE void prepare(bool has_rows) {
    if ((state_ & active) == 0 || !has_rows) return;
    drop();
    if (!arguments_.adds_to_d) state_ |= pending;
    pace_.start(count());
  }

  // The subtiles that find no buffer yet get as far as L2.
  GEMM_DEVICE void meanwhile(Position at, int left) {
    pace_.keep(left, [&](int subtiles_left) {
      const int index = count() - subtiles_left;
      if (index == 0) {
        ptx::wait_for_tma_reads<0>();
        ptx::fence_async_proxy();
        __syncwarp();
      }
      const bool is_f32 = P::type(arguments_.d) == Type::f32;
      const Box first = is_f32 ? box<float>(at, index) : box<f16>(at, index);
      if (!ptx::elect()) return;
      if (index < buffers && !arguments_.adds_to_d)
        request(first, index, is_f32 ? subtile_bytes<float> : subtile_bytes<f16>);
      else if (arguments_.d.contains({first.line, first.along_line, 0})) ptx::tma_prefetch(arguments_.added, first);
    });
  }

  GEMM_DEVICE void add_to(S& accumulators, Position at) {
    const Type type = (state_ & pending) == 0 ? Type::automatic : P::type(arguments_.d);
    add_as<bf16>(type, accumulators, at);
    add_as<f16>(type, accumulators, at);
    add_as<float>(type, accumulators, at);
    state_ &= ~pending;
  }

  // Waits for loads that nothing will read, as when another warp finishes the tile.
  GEMM_DEVICE void drop() {
    if ((state_ & pending) == 0) return;
#pragma unroll
    for (int buffer = 0; buffer < buffers; ++buffer)
      if (buffer < count()) wait(buffer);
    state_ &= ~pending;
  }

private:
  const VectorEpilogue& arguments_;
  int warp_;
  int state_ = 0;
  Pace pace_;

  [[nodiscard]] GEMM_DEVICE int count() const {
    return P::type(arguments_.d) == Type::f32 ? subtiles<float> : subtiles<f16>;
  }
  [[nodiscard]] GEMM_DEVICE const Term& term() const { return arguments_.formula.terms[arguments_.vectors]; }
  [[nodiscard]] GEMM_DEVICE float weight() const { return arguments_.formula.template weight_of<float>(term()); }
  [[nodiscard]] GEMM_DEVICE ptx::Mbarrier loaded(int buffer) const { return Barriers<P>::of_epilogue(warp_, buffer); }

  [[nodiscard]] GEMM_DEVICE char* memory(int buffer) const {
    return shared_memory() + P::plan.shared.staging_offset + (warp_ * buffers + buffer) * staging_buffer_bytes;
  }

  template <class T> [[nodiscard]] GEMM_DEVICE Box box(Position at, unsigned index) const {
    return {at.column + static_cast<int>(index % in_block<T>) * width<T>,
            at.row + static_cast<int>(index / in_block<T>) * S::row_step, term().batch_stride != 0 ? at.batch : 0};
  }

  // By one lane. TMA fills what lies beyond the edge with zeros.
  GEMM_DEVICE void request(Box first, int buffer, int bytes) const {
    loaded(buffer).arrive_expecting(bytes);
    ptx::tma_load(ptx::shared_address(memory(buffer)), arguments_.added, first, loaded(buffer), 0, ptx::evict_normal);
  }

  GEMM_DEVICE void wait(int buffer) {
    loaded(buffer).wait(state_ >> buffer & 1);
    state_ ^= 1 << buffer;
  }

  template <class T> GEMM_DEVICE void add_as(Type type, S& accumulators, Position at) {
    if constexpr (P::flexible || P::fixed_output == type_of<T>)
      update_in_place_if(type == type_of<T>, [&] {
        const float by = weight();
#pragma unroll
        for (int index = 0; index < subtiles<T>; ++index) {
          wait(index % buffers);
          const LoadedSubtile<T, width<T>> subtile(memory(index % buffers));
          if (index + buffers < subtiles<T>) {
            ptx::fence_async_proxy(); // those reads must be over
            __syncwarp();
            if (ptx::elect()) request(box<T>(at, index + buffers), index % buffers, subtile_bytes<T>);
          }
          const int first = index % in_block<T> * width<T> / 2;
#pragma unroll
          for (int i = 0; i < width<T> / 2; ++i) {
            if (first + i >= S::in_block) continue;
            float& value = accumulators.at(index / in_block<T>, first + i);
            value = multiply_add(by, subtile[i], value);
          }
        }
      });
  }
};

// Stands in for it in a kernel that cannot add a tensor.
struct NoAddedTile {
  template <class Arguments> GEMM_DEVICE NoAddedTile(const Arguments& /*arguments*/, int /*warp_index*/) {}
  GEMM_DEVICE void prepare(bool /*has_rows*/) const {}
  GEMM_DEVICE void meanwhile(Position /*at*/, int /*left*/) const {}
  template <class S> GEMM_DEVICE void add_to(S& /*accumulators*/, Position /*at*/) const {}
  GEMM_DEVICE void drop() const {}
};

} // namespace gemm::detail
