// When the subtiles of an epilogue's input are fetched. Asked for all at once, by every SM, they would hold up the
// operands' loads for microseconds. So they are spread over the mainloop's last k-tiles.
#pragma once

#include "../support/device.cuh"

namespace gemm::detail {

class Pace {
public:
  GEMM_DEVICE void start(int subtiles) { due_ = subtiles * k_tiles_apart; }

  // Calls `fetch` with how many subtiles are left, down to 1, for each that is due with `left` k-tiles to go.
  template <class Fetch> GEMM_DEVICE void keep(int left, Fetch&& fetch) {
    if (__builtin_expect(left > due_, true)) return;
#pragma unroll 1
    do fetch(static_cast<int>(static_cast<unsigned>(due_) / k_tiles_apart));
    while (left <= (due_ -= k_tiles_apart));
  }

private:
  static constexpr int k_tiles_apart = 2;
  int due_ = 0;
};

} // namespace gemm::detail
