#include "repack.hpp"

#include "../modules/core/contract/repack.hpp"
#include "../modules/core/contract/tiling.hpp"

namespace gemm::detail {

AnyView copy_view(const AnyView& source, const Repacking& how, char* memory) {
  const Index pitch = how.pitch_bytes(source.rows, source.columns) * 8 / bits(how.type);
  AnyView copy(how.type, memory, source.rows, source.columns, how.k_major ? Order::row_major : Order::column_major,
               pitch);
  copy.conjugate = source.conjugate;
  return copy.batched(source.batch_stride == 0 ? 1 : source.batches, copy.capacity());
}

Status repack(const Context& context, const Options& options, const AnyView& source, const AnyView& copy) {
  const bool transposes = source.order != copy.order;
  const Index chunks_in_line = ceil_div(copy.line_length() * bits(source.type), 128);
  // When it transposes, a warp reads 4 neighbours in the source, and writes 8 chunks in each of 4 lines.
  const Index run = transposes ? min(8, chunks_in_line) : chunks_in_line;
  const Index chunks = round_up(chunks_in_line, run) * copy.lines() * copy.batches;
  if (chunks > max_work_items) return unsupported("an operand's panel is over the limit of 16 GiB for repacking");
  const RepackParams params{.from = static_cast<const char*>(source.data()),
                            .first_element = source.first_element,
                            .line_stride = transposes ? 1 : source.pitch,
                            .element_stride = transposes ? source.pitch : 1,
                            .batch_stride = source.batch_stride,
                            .past_pointers_bytes = source.past_pointers * bytes(source.type),
                            .to = static_cast<char*>(const_cast<void*>(copy.data())),
                            .to_pitch_bytes = copy.pitch * bits(copy.type) / 8,
                            .length = static_cast<int>(copy.line_length()),
                            .element_bits = bits(source.type),
                            .widened = source.type != copy.type ? source.type : Type::automatic,
                            .run = Divisor(static_cast<int>(run)),
                            .lines = Divisor(static_cast<int>(copy.lines())),
                            .runs_in_line = Divisor(static_cast<int>(ceil_div(chunks_in_line, run))),
                            .chunks = static_cast<int>(chunks)};
  const int blocks = striding_blocks(context, options, ceil_div(chunks, repack_threads), 64);
  return launch_kernel(context, repack_kernel_address(), {blocks, repack_threads}, options, {&params});
}

} // namespace gemm::detail
