// Seeded draws for property tests. The engine's sequence is fixed by the standard, so a failure repeats anywhere.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

class Random {
public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  int between(int least, int most) { return least + static_cast<int>(bits() % (std::int64_t{most} - least + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T> T among(std::initializer_list<T> values) { return values.begin()[bits() % values.size()]; }

  // From 1 to 2^`max_log2`, with every order of magnitude as likely as any other.
  int size(int max_log2) { return between(1, 1 << between(0, max_log2)); }

private:
  std::mt19937_64 engine_;
};
