// The C API's structs, of any version, in the library's own terms.
#pragma once

#include "../modules/core/api/library.hpp"

#include <optional>

#pragma GCC visibility push(default)
#include <gemm.h>
#pragma GCC visibility pop

namespace gemm::detail {

Status read_view(std::string_view label, const gemm_view* given, AnyView& out);
Status read_view(std::string_view label, const gemm_view* given, AnyMutableView& out);
Status read_stored_weights(const gemm_stored_weights* given, StoredWeights& out);

// Alpha or beta at an address, in the type that the epilogue computes in for `output`.
Scalar scalar_at(const void* address, Type output, Memory memory);

// A Problem, with the Config and the epilogue that its options may give as text.
struct Call {
  Problem problem;
  std::optional<Config> config;
  TextEpilogue epilogue;

  Status read(const gemm_view* a, const gemm_view* b, const gemm_view* d, const gemm_options* given);
};

// Whether the caller's struct can take a view of packed weights, and then that view.
Status require_room_for_packing(const gemm_view* packed);
void write_packed_view(const AnyView& made, gemm_view& packed);

} // namespace gemm::detail
