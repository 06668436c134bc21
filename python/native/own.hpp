// A Config and an epilogue's text, from gemm._own.Own to the fields of gemm_options.
#pragma once

#include "layout.hpp"

#include <vector>

namespace gemm::python {

class Own {
public:
  // The texts last as long as `tuple`.
  Own(const Framework& framework, PyObject* tuple);

  [[nodiscard]] bool has_epilogue() const { return epilogue_ != nullptr; }

  // Broadcasts the epilogue's arrays to the result, and copies those that no view can describe.
  void spread(const Framework& framework, const Operand& result, const Numbers& batch);
  void add_to(gemm_options& options) const;

private:
  const char* config_;
  const char* epilogue_;
  std::vector<gemm_argument> arguments_;
  std::vector<Array> arrays_; // one for each argument, which a number does not give
  std::vector<gemm_view> views_;
};

// gemm_plan and gemm_compile, of a Config's words.
Object plan(Arguments arguments);
Object compile(Arguments arguments);

} // namespace gemm::python
