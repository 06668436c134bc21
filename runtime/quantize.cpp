// quantize: it turns the matrix so that its lines are rows, and launches one kernel.
#include "../modules/core/contract/quantize.hpp"

#include "../modules/core/api/formula_of.hpp"
#include "../modules/core/api/library.hpp"
#include "../modules/core/api/quantization.hpp"
#include "call.hpp"

namespace gemm::detail {
namespace {

// `call.x` is row-major.
Status launch_quantize(const Context& context, const Quantization& call, CUstream_st* stream) {
  const auto& [x, values, scales] = call;
  const bool tall = call.tall() && (x.rows > 1 || !call.wide());
  const Index runs_in_row = scale_blocks(x.columns);
  const Index bands = tall ? scale_blocks(x.rows) : x.rows;
  if (runs_in_row * bands > max_work_items / x.batches)
    return invalid("x has more than the limit of ", max_work_items, " blocks");
  const QuantizeArguments arguments{.from = term_of(x, Term::Use::c),
                                    .values = term_of(values, Term::Use::kept),
                                    .scales = term_of(scales, Term::Use::kept),
                                    .rows = static_cast<int>(x.rows),
                                    .columns = static_cast<int>(x.columns),
                                    .runs_in_row = Divisor(static_cast<int>(runs_in_row)),
                                    .bands = Divisor(static_cast<int>(bands)),
                                    .items = static_cast<int>(runs_in_row * bands * x.batches),
                                    .wide = call.wide(),
                                    .in_chunks = alignment_bits(x) == 128 && values.order == Order::row_major &&
                                                 alignment_bits(values) >= 64};
  const int blocks = tall ? arguments.items : ceil_div(arguments.items, QuantizeArguments::runs_in_pass);
  return launch_kernel(context, quantize_kernel_address(x.type, tall), {blocks, QuantizeArguments::threads},
                       {.stream = stream}, {&arguments});
}

} // namespace

Status quantize(const AnyView& x, const AnyMutableView& values, const AnyMutableView& scales, CUstream_st* stream) {
  const NvtxRange range("gemm::quantize");
  const Quantization call{x, values, scales};
  GEMM_TRY(validate(call));
  if (x.empty()) return {};
  const Context* context = nullptr;
  GEMM_TRY(begin_call(lacks_memory(x), [&] { return validate_addresses(call, Memory::device); }, context));
  return launch_quantize(*context, x.order == Order::row_major ? call : call.transposed(), stream);
}

} // namespace gemm::detail
