// A B of packed weights. The GPU packs their codes and scales, and the reference gets what those stand for, as a plain
// matrix that is worked out here.
module;
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <list>
#include <optional>
#include <vector>
module harness;

namespace harness {
namespace {

// Every weight is below 1 for reals, and below 2 for integers, where it has so few bits that the sums are exact.
class RandomWeights {
public:
  RandomWeights(const Weights& weights, Index k, Values values, std::uint64_t seed)
      : weights_(weights), is_exact_(values == Values::integers), seed_(static_cast<Index>(seed)),
        group_of_(static_cast<std::size_t>(k)) {
    const Index size = weights.type == WeightType::mxfp4   ? 32
                       : weights.type == WeightType::nvfp4 ? 16
                       : weights.group_size < 0            ? k
                                                           : weights.group_size;
    groups = (k + size - 1) / size;
    Dice dice(seed_, -1);
    for (Index i = 0; i < k; ++i) group_of_[i] = i / size;
    for (Index i = 1; i < k && weights.act_order; ++i) std::swap(group_of_[i], group_of_[dice.below(i + 1)]);
  }

  Index groups = 0;

  [[nodiscard]] bool is_fp4() const { return weights_.type == WeightType::mxfp4 || weights_.type == WeightType::nvfp4; }
  [[nodiscard]] Type code_type() const {
    return weights_.type == WeightType::e4m3 ? Type::e4m3 : weights_.type == WeightType::int8 ? Type::u8 : Type::u4;
  }
  [[nodiscard]] Type scale_type() const {
    return !is_fp4() ? weights_.scale_type : weights_.type == WeightType::mxfp4 ? Type::u8 : Type::e4m3;
  }
  [[nodiscard]] double group_of(Index k) const { return static_cast<double>(group_of_[k]); }

  [[nodiscard]] double code(Index column, Index k, Index batch) const {
    Dice dice = dice_for(0, column, k, batch);
    if (weights_.type != WeightType::e4m3) return static_cast<double>(dice.below(range()));
    const auto magnitude = is_exact_ ? 64.0 * static_cast<double>(dice.below(8))
                                     : double{e4m3::from_bits(static_cast<std::uint8_t>(dice.below(127)))};
    return dice.percent(50) ? magnitude : -magnitude;
  }

  [[nodiscard]] double zero(Index column, Index group, Index batch) const {
    return static_cast<double>(weights_.zero_points ? dice_for(1, column, group, batch).below(range()) : range() / 2);
  }

  [[nodiscard]] double global_scale(Index column, Index batch) const {
    return std::ldexp(1, weights_.global_scale ? -4 - static_cast<int>(dice_for(2, column, 0, batch).below(2)) : 0);
  }

  // As it is stored.
  [[nodiscard]] double stored_scale(Index column, Index group, Index batch) const {
    const double value = scale(column, group, batch);
    return weights_.type == WeightType::mxfp4 ? std::ilogb(value) + 127 : value;
  }

  [[nodiscard]] double weight(Index k, Index column, Index batch) const {
    constexpr double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    const Index group = group_of_[k];
    const double stored = code(column, k, batch);
    const double value = is_fp4() ? e2m1[static_cast<int>(stored) % 8] * (stored < 8 ? 1 : -1)
                         : weights_.type == WeightType::e4m3 ? stored
                                                             : stored - zero(column, group, batch);
    return scale(column, group, batch) * value * global_scale(column, batch);
  }

private:
  Weights weights_;
  bool is_exact_;
  Index seed_;
  std::vector<Index> group_of_;

  [[nodiscard]] Index range() const { return weights_.type == WeightType::int8 ? 256 : 16; }

  [[nodiscard]] Dice dice_for(Index what, Index column, Index along, Index batch) const {
    return {seed_ * 4 + what, (batch << 44) + (column << 22) + along};
  }

  // Some kernels round a weight to A's type and others do not, so it must fit the 8 bits of a bf16.
  [[nodiscard]] double scale(Index column, Index group, Index batch) const {
    Dice dice = dice_for(3, column, group, batch);
    const int code_bits = is_fp4()                            ? 3
                          : weights_.type == WeightType::int4 ? 4
                          : weights_.type == WeightType::int8 ? 8
                                                              : 9;
    const double unit = std::ldexp(is_exact_ ? 2 : 1, (weights_.global_scale ? 4 : 0) - code_bits);
    if (is_exact_ || weights_.type == WeightType::int8 || weights_.type == WeightType::mxfp4)
      return unit * dice.one_of({1.0, 0.5});
    return unit * static_cast<double>(8 + dice.below(8)) / 16;
  }
};

} // namespace

void Trial::add_weights() {
  const Weights weights = test_.weights.value_or(Weights{});
  const Index k = host_.b.rows;
  const Index n = host_.b.columns;
  const Index batches = host_.b.batch_stride == 0 ? 1 : host_.b.batches;
  const RandomWeights random(weights, k, values_, test_.seed);
  Tensor& plain = add({.type = test_.a.type, .order = Order::column_major}, k, n, batches);
  fill(plain.host(), [&](Index row, Index column, Index batch) { return random.weight(row, column, batch); });
  host_.b = plain.host();

  const auto uploaded = [&](Type type, Index rows, Index columns, Index count, const Formula& formula) {
    Tensor& tensor = add({.type = type, .order = rows > 1 ? test_.b.order : Order::row_major}, rows, columns, count);
    fill(tensor.host(), formula);
    tensor.upload();
    return tensor.device();
  };
  const auto by_column = [&](Type type, Index columns, auto member) {
    return uploaded(type, n, columns, batches,
                    [&](Index column, Index along, Index batch) { return (random.*member)(column, along, batch); });
  };
  StoredWeights stored{.type = weights.type,
                       .codes = by_column(random.code_type(), k, &RandomWeights::code),
                       .scales = by_column(random.scale_type(), random.groups, &RandomWeights::stored_scale),
                       .group_size = random.is_fp4() ? 0 : weights.group_size};
  if (weights.zero_points) stored.zero_points = by_column(Type::u8, random.groups, &RandomWeights::zero);
  if (weights.act_order)
    stored.group_index = uploaded(Type::s32, 1, k, 1, [&](Index, Index at, Index) { return random.group_of(at); });
  if (weights.global_scale)
    stored.global_scale = uploaded(
        Type::f32, n, 1, batches, [&](Index column, Index, Index batch) { return random.global_scale(column, batch); });

  const std::size_t bytes = packed_bytes(stored);
  const Buffer& memory = packed_.emplace(std::max<std::size_t>(bytes, 1), test_.tight);
  must(cudaStreamSynchronize(stream()));
  const Turn turn(line_);
  packing_ = pack(stored, memory.data(), bytes, device_.b, stream());
  must(cudaStreamSynchronize(stream()));
}

} // namespace harness
