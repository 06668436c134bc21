// The result of every call that can fail.
#pragma once

#include "../support/text.hpp"

#include <new>

namespace gemm {

enum class Code {
  ok = 0,
  invalid_argument = 1,
  unsupported = 2,
  workspace_too_small = 3,
  no_gpu = 4,
  wrong_architecture = 5,
  out_of_memory = 6,
  cuda_error = 7,
};

class [[nodiscard]] Status {
public:
  constexpr Status() = default;
  template <class... Parts>
  constexpr explicit Status(Code code, const Parts&... message) : code_(code), message_(detail::text(message...)) {}

  [[nodiscard]] constexpr Code code() const { return code_; }
  [[nodiscard]] constexpr bool ok() const { return code_ == Code::ok; }
  constexpr explicit operator bool() const { return ok(); }
  [[nodiscard]] constexpr std::string message() const { return ok() ? detail::text("ok") : message_; }

private:
  Code code_ = Code::ok;
  std::string message_;
};

namespace detail {
template <class... Parts> constexpr Status invalid(const Parts&... message) {
  return Status(Code::invalid_argument, message...);
}
template <class... Parts> constexpr Status unsupported(const Parts&... message) {
  return Status(Code::unsupported, message...);
}

// Runs `body`, which allocates host memory.
constexpr Status allocating(auto body) {
#if __cpp_exceptions
  try {
    body();
  } catch (const std::bad_alloc&) {
    return Status(Code::out_of_memory, "there is not enough host memory");
  }
#else
  body();
#endif
  return {};
}
} // namespace detail

} // namespace gemm

// Returns a failed Status to the caller.
#define GEMM_TRY(...)                                                                                                  \
  do {                                                                                                                 \
    if (::gemm::Status gemm_status = (__VA_ARGS__); !gemm_status.ok()) return gemm_status;                             \
  } while (false)
