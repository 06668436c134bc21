// The scheduler for groups along K: each batch of D has the same tiles, and its own range of K.
#pragma once

#include "whole_tiles.hpp"

namespace gemm::detail {

class GroupsAlongK : public WholeTiles {
public:
  constexpr explicit GroupsAlongK(const Launch& launch)
      : WholeTiles(launch), ends_(launch.ends), tile_k_(launch.build.plan.tile.k) {}

  // An empty group has one k-tile, of zeros.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): a kernel knows its scheduler's own type
  [[nodiscard]] constexpr Job job(const BlockPlace& place, int step) const {
    const Job whole = WholeTiles::job(place, step);
    if (!whole) return {};
    const Range k = ends_.range(whole.origin.batch);
    return {whole.origin, 0, max(k.size() - 1, 0) / tile_k_ + 1, k};
  }

private:
  GroupEnds ends_;
  Divisor tile_k_;
};

} // namespace gemm::detail
