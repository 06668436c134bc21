// The kernels' headers, which cmake/embed_headers.cmake writes into the library.
#pragma once

namespace gemm::detail {

struct EmbeddedHeaders {
  int count;
  const char* const* names; // from the root of the sources
  const char* const* texts;
  const char* fingerprint;
};

extern const EmbeddedHeaders embedded_headers;

} // namespace gemm::detail
