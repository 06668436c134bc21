// A tensor amid junk, in host memory and in device memory alike.
module;
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>
export module harness:tensor;
import :cases;
import :machine;

export namespace harness {

using Bytes = std::vector<std::byte>;
bool same(const Bytes& first, const Bytes& second);

// NaN in every floating-point format, and not the NaN that a GPU computes.
inline constexpr std::byte poison{0xff};

// The view of a tensor whose buffer starts at `origin`.
AnyMutableView place(const Layout& layout, Index rows, Index columns, Index batches, std::byte* origin = nullptr);

// `view` as a pointer array, whose pointers are at `pointers`.
AnyMutableView behind(const void* pointers, const AnyMutableView& view);

// The random values of a tensor.
struct Spread {
  double largest = 1; // magnitude, of a real number or of either part of a complex one
  bool small_integers = false;
};

Spread spread(Type type, Values values, int largest_small_integer = 3);

// An element's value depends on the seed and its coordinates, and not on the view's size or layout.
void fill(const AnyMutableView& view, Spread spread, std::uint64_t seed);
void fill(const AnyMutableView& view, const Formula& formula);
void set(const AnyMutableView& view, Index row, Index column, c64 value);
c64 get(const AnyMutableView& view, Index row, Index column, Index batch);

// A real number as an output type holds it.
double rounded(Type type, double value);

// A number that is read from the first element of `view`.
Scalar scalar_at(const AnyMutableView& view);

// A result is right if it is within absolute + relative * |expected|, or within `each` if there is one.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  Formula each{};
};

// The elements of `got` that are not right; empty if there are none. Where poison is expected it must have stayed, and
// where another NaN is, it must have been replaced by a NaN.
std::string wrong_elements(const AnyMutableView& got, const AnyMutableView& expected, const Tolerance& tolerance);

class Tensor {
public:
  Tensor(const Layout& layout, Index rows, Index columns, Index batches, bool tight = false, std::byte junk = poison);

  [[nodiscard]] AnyMutableView in(Bytes& copy) const { return at(copy.data()); }
  [[nodiscard]] AnyMutableView host() { return in(image_); }
  [[nodiscard]] AnyMutableView device() const { return at(buffer_.data()); }
  [[nodiscard]] const Bytes& image() const { return image_; }

  void upload() const;
  [[nodiscard]] Bytes download() const;

  // How two copies of the image differ, in the elements and around them; empty if they agree.
  [[nodiscard]] std::string difference(Bytes got, Bytes& expected, const Tolerance& tolerance) const;
  // The same, for what lies around the elements.
  [[nodiscard]] std::string stray_writes(Bytes got) const;

private:
  Layout layout_;
  Index rows_;
  Index columns_;
  Index batches_;
  std::size_t guard_bytes_;
  Bytes image_;
  Buffer buffer_;

  [[nodiscard]] AnyMutableView at(std::byte* start) const {
    return place(layout_, rows_, columns_, batches_, start + guard_bytes_);
  }
};

} // namespace harness
