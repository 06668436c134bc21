// Random choices that repeat on any machine, which the standard library's distributions do not promise.
module;
#include <cstdint>
#include <vector>
export module harness:dice;
import :cases;

export namespace harness {

// A well-mixed function of its argument: the finaliser of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

// The choices for one item of a seeded sequence. They do not depend on the items before it.
class Dice {
public:
  Dice(Index seed, Index item) : state_(scramble(scramble(seed) + item)) {}

  Index below(Index limit) { return static_cast<Index>(scramble(state_ += 0x9e3779b97f4a7c15) % limit); }
  bool percent(int chance) { return below(100) < chance; }
  template <class T> T one_of(const std::vector<T>& values) { return values[below(std::ssize(values))]; }
  template <class T> T one_of(std::initializer_list<T> values) { return values.begin()[below(std::ssize(values))]; }

private:
  std::uint64_t state_;
};

} // namespace harness
