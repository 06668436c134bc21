// gemm::quantize against its reference.
module;
#include <cuda_runtime_api.h>

#include <cmath>
#include <format>
#include <string>
module harness;

namespace harness {

void expect_quantizes(const QuantizeCase& test) {
  const std::string line = std::format("quantize {} of {}x{} {} {} align={} into {}, blocks of {}x{}", test.batches,
                                       test.rows, test.columns, name(test.x.type), name(test.x.order), test.x.alignment,
                                       name(test.values.order), test.block_rows, test.block_columns);
  Tensor x(test.x, test.rows, test.columns, test.batches, test.tight);
  const Tensor values(test.values, test.rows, test.columns, test.batches, test.tight);
  const Tensor scales(test.scales, (test.rows + test.block_rows - 1) / test.block_rows,
                      (test.columns + test.block_columns - 1) / test.block_columns, test.batches, test.tight);
  // Magnitudes differ from block to block, and the first 128 x 128 of the last batch but one are zeros.
  fill(x.host(), [&](Index row, Index column, Index batch) {
    Dice dice(batch, row << 23 ^ column);
    if (batch == test.batches - 2 && row < 128 && column < 128) return 0.0;
    return std::ldexp(static_cast<double>(dice.below(2001) - 1000), static_cast<int>(row % 5 + column / 50 % 7) - 12);
  });
  for (const Tensor* tensor : {static_cast<const Tensor*>(&x), &values, &scales}) tensor->upload();
  Status status = quantize(x.device(), values.device(), scales.device(), stream());
  must(cudaStreamSynchronize(stream()));
  Bytes expected[] = {values.image(), scales.image()};
  if (status) status = reference_quantize(x.host(), values.in(expected[0]), scales.in(expected[1]));
  expect_no_fault(line, status ? values.difference(values.download(), expected[0], {}) +
                                     scales.difference(scales.download(), expected[1], {})
                               : "REFUSED: " + status.message());
}

} // namespace harness
