// A seeded draw of problems from all over the space of products, to find where the library is slow.
module;
#include "kernels.hpp"

#include <array>
#include <cmath>
#include <format>
#include <random>
#include <string>
#include <vector>
export module bench.survey;

import bench.shape;
import gemm;

namespace bench {

// The types that cuBLASLt multiplies too.
constexpr std::array inputs{"f16", "bf16", "tf32", "f32", "f64", "c32", "c64", "s8", "e4m3"};
constexpr double largest_size = 1 << 22;
constexpr double largest_batch = 1 << 17;
// Larger problems are drawn again, so that each takes a few milliseconds at most.
constexpr double most_bytes = 1 << 28;
constexpr double most_operations = 0x1p36;

// Each type is a group. Half of the problems are batched. In half, the sizes from 16 on are multiples of 16. A
// quarter of those in tf32, f32 and f64 add to D.
export std::vector<Shape> draw_survey(int count, std::uint64_t seed) {
  std::mt19937_64 random(seed); // the standard fixes its numbers, unlike those of the distributions
  const auto coin = [&] { return random() % 2 == 0; };
  const auto log_uniform = [&](double most) {
    return static_cast<std::int64_t>(std::pow(most + 1, std::ldexp(static_cast<double>(random() >> 11), -53)));
  };
  std::vector<Shape> shapes;
  while (std::ssize(shapes) < count) {
    const char* const input = inputs.at(shapes.size() % inputs.size());
    std::string layouts;
    while (layouts.size() < 3) layouts += coin() ? 'T' : 'N';
    ShapeText text;
    text.group = text.input = input;
    text.layouts = layouts;
    Shape shape = parse_formats(text);
    const bool rounds = coin();
    const bool batched = coin();
    const bool adds = random() % 4 == 0 && (shape.output == Type::f32 || shape.output == Type::f64);
    if (adds) shape.mode = Mode::accumulate;
    const auto bytes = [&] {
      const auto elements = [&](std::int64_t matrix) { return static_cast<double>(matrix * shape.batch); };
      return (elements((shape.m + shape.n) * shape.k) * bits(shape.a) +
              elements(shape.m * shape.n) * bits(shape.output)) /
             8;
    };
    do {
      for (std::int64_t* size : {&shape.m, &shape.n, &shape.k}) {
        *size = log_uniform(largest_size);
        if (rounds && *size >= 16) *size -= *size % 16;
      }
      shape.batch = batched ? log_uniform(largest_batch) : 1;
    } while (bytes() > most_bytes || shape.operations() > most_operations);
    shape.name = std::format("{}-{}x{}x{}{}{}", layouts, shape.m, shape.n, shape.k,
                             batched ? std::format("-of-{}", shape.batch) : "", adds ? "-adding" : "");
    shapes.push_back(shape);
  }
  return shapes;
}

} // namespace bench
