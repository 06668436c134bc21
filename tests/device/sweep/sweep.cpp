// Every Config that check() accepts must give right results. generate.cpp draws a sample of them.
#include "swept.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

import harness;
using namespace harness;

TEST_SUITE("sweep") {
  TEST_CASE("drawn Configs") {
    Routes kernels = through_each<configs::swept>();
    for (std::size_t index = 0; index < kernels.size(); ++index)
      kernels[index].name.insert(0, "swept[" + std::to_string(index) + "] ");
    // After a fault or a hang, GEMM_TEST_FIRST resumes with a later Config.
    const Index first = setting("GEMM_TEST_FIRST", 0);
    const Index end = std::min<Index>(first + setting("GEMM_TEST_COUNT", std::ssize(kernels)), std::ssize(kernels));
    constexpr Index configs_at_a_time = 20;
    for (Index start = first; start < end; start += configs_at_a_time)
      expect_right(ragged_cases({kernels.begin() + start, kernels.begin() + std::min(end, start + configs_at_a_time)}));
  }
}
