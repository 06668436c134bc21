// f32 and c32 on the tensor cores. Each number is the sum of a high and a low piece in tf32, and a product is that of
// all pairs of pieces but the two low ones. The producer splits B where it lies, and the consumers A in registers.
//
// A complex product is a real one with twice the columns and twice the K. A step of K holds four real parts and then
// four imaginary ones, and blocks of 8 columns sum real and imaginary parts in turn.
#pragma once

#include "consumer.cuh"
#include "copy_producer.cuh"

namespace gemm::detail {

// The tensor cores drop the last bits of the low piece, which are at most the number's last one.
struct Pieces {
  std::uint32_t high;
  std::uint32_t low;

  // If `exactly`, the pieces add up to any number. Otherwise one that rounds to infinity, or is not finite, only gets a
  // low piece that is not finite.
  GEMM_DEVICE Pieces(float value, bool exactly) {
    constexpr float largest = 0x1.ffcp127F;
    high = (__float_as_uint(exactly ? fminf(fmaxf(value, -largest), largest) : value) + 0x1000) & 0xffffe000;
    low = __float_as_uint(value - __uint_as_float(high));
  }
};

// Each piece of B's tile is K-major, and the low one follows the high one.
constexpr TileLayout piece_layout(const Plan& plan) { return {true, 32, plan.instruction.n, 128, 128}; }

// By all of the producer's threads, each of which takes four k of a column at a time.
template <class P, bool k_major> GEMM_DEVICE void split_b(const ThreadLoads& arguments, char* tile) {
  using T = typename P::Sum;
  constexpr TileLayout loaded = tile_layout(P::plan, Side::b, k_major);
  constexpr TileLayout piece = piece_layout(P::plan);
  constexpr int n = P::plan.tile.n;
  constexpr int count = n * P::plan.tile.k / 4 / 128;
  constexpr int together = k_major ? 16 / sizeof(T) : 1;
  // The swizzle is linear in the bits of an offset, so each is the thread's own and a constant.
  const unsigned thread = thread_from_here_on();
  const int from = loaded.element_offset(thread % n, thread / n * 4);
  Vector<T, together> held[count][4 / together];
#pragma unroll
  for (int i = 0; i < 4 * count; i += together) {
    const int offset = loaded.element_offset(0, i / 4 * 128 / n * 4 + i % 4);
    held[i / 4][i % 4 / together] =
        *reinterpret_cast<Vector<T, together>*>(tile + (from ^ (offset & 1023)) + (offset & ~1023));
  }
  ptx::sync_threads(2, 128);

  constexpr int parts = IsComplex<T> ? 2 : 1;
  const int to = piece.offset(thread % n / 8 * 8 * parts + thread % 8, thread / n * 16 * parts);
#pragma unroll
  for (int i = 0; i < count; ++i) {
    Chunk pieces[parts][2];
    const auto numbers = reinterpret<Vector<float, 4 * parts>>(held[i]);
#pragma unroll
    for (int j = 0; j < 4 * parts; ++j) {
      const Pieces split(numbers.values[j], true);
      pieces[j % parts][0].values[j / parts] = split.high;
      pieces[j % parts][1].values[j / parts] = split.low;
    }
    const auto store = [&](int block, int chunk, int part, bool negates) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Chunk words = pieces[part][half];
#pragma unroll
        for (std::uint32_t& word : words.values) word ^= negates ? 0x80000000 : 0;
        *reinterpret_cast<Chunk*>(tile + (to ^ (i * 128 / n * parts + chunk) * 16) + half * piece.atom_bytes() +
                                  block * 1024) = words;
      }
    };
    store(0, 0, 0, false);
    if constexpr (IsComplex<T>) {
      store(0, 1, 1, arguments.a.conjugate == arguments.b.conjugate);
      store(1, 0, 1, arguments.b.conjugate);
      store(1, 1, 0, arguments.a.conjugate);
    }
  }
  ptx::fence_async_proxy();
}

// A stage is split while the next one loads.
template <class P, class Jobs, class Scheduler>
  requires(P::plan.split_precision)
GEMM_DEVICE void produce(const ThreadLoads& arguments, const Scheduler& scheduler, int /*warp_index*/) {
  Pipeline<P> loading(arguments);
  Pipeline<P> splitting(arguments);
  Barriers<P>::wait_until_initialised(1);
  ptx::wait_for_previous_kernel();
  Jobs jobs(scheduler);
  with_order<P, Side::b>(arguments, [&](auto b_k_major) {
    bool has_loaded = false;
    const auto split_previous = [&] {
      ptx::commit_cp_async();
      if (!std::exchange(has_loaded, true)) return;
      ptx::wait_for_cp_async<1>();
      ptx::sync_threads(2, 128);
      split_b<P, decltype(b_k_major)::value>(arguments, splitting.stage() + P::plan.stage[1].offset);
      splitting.full().arrive();
      splitting.advance();
    };
#pragma unroll 1
    for (int step = 0; const Job job = jobs.at(place_of_block(scheduler), step); ++step) {
      with_order<P, Side::a>(arguments, [&](auto a_k_major) {
        TileCopy<P, Side::a, decltype(a_k_major)::value, 128> a(arguments, job);
        TileCopy<P, Side::b, decltype(b_k_major)::value, 128> b(arguments, job);
#pragma unroll 1
        for (int left = job.k_tiles(); left > 0; --left, loading.advance()) {
          loading.wait_until_empty();
          a.start(loading.stage());
          b.start(loading.stage() + P::plan.stage[1].offset);
          split_previous();
        }
      });
    }
    ptx::let_next_kernel_start();
    split_previous();
  });
}

// Pieces do not multiply as infinities do, nor overflow as their sum would. So a warp whose k-tile gave anything near
// those takes it again with f32's own multiply-adds.
template <class P, bool a_k_major, int count>
GEMM_DEVICE void add_k_tile_natively(const char* stage, unsigned row, float (&sums)[count]) {
  constexpr TileLayout layout = tile_layout(P::plan, Side::a, a_k_major);
  constexpr TileLayout piece = piece_layout(P::plan);
  constexpr int parts = words(P::plan.a.type);
  const auto at = [&](int offset) { return *reinterpret_cast<const float*>(stage + offset); };
#pragma unroll 1
  for (unsigned k = 0; k < 32; ++k) {
    const auto a = [&](int down) {
      return at(layout.element_offset(row + down, k / 4 / parts * 4 + k % 4) + k / 4 % parts * 4);
    };
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int b = P::plan.stage[1].offset + piece.element_offset(lane() % 4 * 2 + i % 2, k) + i / 4 * 1024;
      sums[i] += a(LaneLayout::row_offset(i)) * (at(b) + at(b + piece.atom_bytes()));
    }
  }
}

// The tensor cores truncate as they add. So each k-tile starts from 0 with its small products, and its sum is added in
// f32 registers. One warpgroup does that, and splits its next A, while the other's multiplies run.
template <class P, bool a_k_major>
GEMM_DEVICE void split_mainloop(Consumer<P>& consumer, int k_tiles, Accumulators<P>& accumulators) {
  using T = typename P::Sum;
  constexpr TileLayout layout = tile_layout(P::plan, Side::a, a_k_major);
  constexpr TileLayout piece = piece_layout(P::plan);
  constexpr Variant variant{Type::tf32, Type::tf32};
  constexpr int steps = 4;
  constexpr int parts = IsComplex<T> ? 2 : 1;
  const unsigned thread = threadIdx.x;
  const unsigned row = consumer.group * 64 + row_in_instruction(thread);
  const int first = layout.element_offset(row, thread % 4);
  constexpr int count = P::plan.instruction.n / 2;
  float sums[count] = {};
#pragma unroll 1
  for (int left = k_tiles; left > 0; --left, consumer.pipeline.advance()) {
    consumer.pipeline.wait_until_full();
    std::uint32_t high[steps][4];
    std::uint32_t low[steps][4];
#pragma unroll
    for (int i = 0; i < 4 * steps / parts; ++i) { // rows 8 apart take turns, and k goes on by 4
      const int offset = layout.element_offset(i % 2 * 8, i / 2 * 4);
      const auto number = *reinterpret_cast<const Vector<float, parts>*>(consumer.pipeline.stage() +
                                                                         (first ^ (offset & 1023)) + (offset & ~1023));
#pragma unroll
      for (int part = 0; part < parts; ++part) {
        const int index = (i / 2 * parts + part) * 2 + i % 2;
        const Pieces pieces(number.values[part], false);
        high[index / 4][index % 4] = pieces.high;
        low[index / 4][index % 4] = pieces.low;
      }
    }
    const std::uint32_t b = consumer.template locate_stage<variant>().b;
    float run[count];
#pragma unroll
    for (int step = 0; step < steps; ++step) ptx::pin(high[step]), ptx::pin(low[step]);
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < 3 * steps; ++i) {
      const std::uint32_t further = 2 * (i % steps) + (i / steps == 1 ? piece.atom_bytes() / 16 : 0);
      ptx::wgmma<ptx::WgmmaName<P::plan.instruction.n, Type::f32, variant>, ptx::WgmmaFlags<Type::f32, variant>>(
          run, (i < steps ? low : high)[i % steps], descriptor_at(piece.descriptor(), b, further), i > 0);
    }
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin(run);
    float doubled[4] = {};
#pragma unroll
    for (int i = 0; i < count; ++i) doubled[i % 4] += 2 * fabsf(run[i]);
    const bool is_ordinary = __all_sync(~0U, doubled[0] + doubled[1] + (doubled[2] + doubled[3]) < INFINITY);
    update_in_place_if(!is_ordinary, [&] { add_k_tile_natively<P, a_k_major>(consumer.pipeline.stage(), row, sums); });
    consumer.release_together(consumer.pipeline.index());
#pragma unroll
    for (int i = 0; i < count; ++i)
      if (is_ordinary) sums[i] += run[i];
  }
#pragma unroll
  for (int i = 0; i < Accumulators<P>::in_block; ++i) {
    if constexpr (IsComplex<T>) accumulators.at(0, i) = {sums[i + i / 4 * 4], sums[i + i / 4 * 4 + 4]};
    else accumulators.at(0, i) = sums[i];
  }
}

template <class P, class Meanwhile>
  requires(P::plan.split_precision)
GEMM_DEVICE void multiply(Consumer<P>& consumer, int variant, int k_tiles, Accumulators<P>& accumulators,
                          Meanwhile /*meanwhile*/) {
  constexpr int per_order = ceil_div(P::variants.count, 2); // B's order makes no difference here
  dispatch<P::variants.count / per_order>(variant / per_order, [&](auto index) {
    split_mainloop<P, P::variants.list[index * per_order].a_k_major>(consumer, k_tiles, accumulators);
  });
}

} // namespace gemm::detail
