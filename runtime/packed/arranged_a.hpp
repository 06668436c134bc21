// The copy of A that a product with packed weights may need. It starts the scratch memory.
#pragma once

#include "../context.hpp"

namespace gemm::detail {

// Weights in act-order always need A's columns in their own order. A kernel that widens them also needs its rows
// gathered, and aligned for TMA, which a 16-bit product does by itself if the weights are `expanded`.
class ArrangedA {
public:
  ArrangedA(const Problem& problem, bool expanded);

  [[nodiscard]] Index bytes() const { return bytes_; } // 0 if A is not copied

  // The problem with the copy in place of A.
  [[nodiscard]] Problem product(char* scratch) const;

  Status copy(const Context& context, char* scratch) const;

private:
  const Problem& whole_;
  bool gathers_ = false;
  Index bytes_ = 0;

  [[nodiscard]] AnyView view(char* scratch) const;
};

} // namespace gemm::detail
