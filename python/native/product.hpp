// One call from Python: its shapes, its result, the copies that it needs, and the calls of the library.
#pragma once

#include "device.hpp"
#include "own.hpp"

namespace gemm::python {

// The arrays of gemm._call.Training.
struct Training {
  Array pre_activation;
  Array gradient_at;
  Array sums;
  Array amax;
  Array out_scale;
};

// The arrays of gemm._groups.Groups. They divide M if B has a matrix for each, and otherwise K.
struct Groups {
  Array ends;
  Array gather;
};

// Raises the Python exception for a status other than GEMM_OK.
void require(gemm_status status);

// Runs `function` with the stream that the framework is using on the array's GPU.
void run_beside(const Framework& framework, const Array& array, auto function) {
  const std::optional<CUstream_st*> stream = framework.stream(array);
  const device::Guard guard(array.device);
  require(without_gil([&] { return function(stream.value_or(nullptr)); }));
  if (!stream) device::wait_for_default_stream();
}

// How many block scales cover an extent.
constexpr Index blocks_in(Index extent) { return (extent + 127) / 128; }

class Product {
public:
  // Raises ValueError unless the two can be multiplied.
  Product(const Framework& framework, Array left, Array right, const gemm_options& options, Training training,
          Groups groups = {});

  // Each of these ignores an array that was not given.
  void add_matrix(Role role, Array array); // an input like C, or an output like the caller's D
  void add_bias(Array array);
  void add_scales(Array of_a, Array of_b);
  void add_own(PyObject* tuple) { own_.emplace(framework_, tuple); }

  // `dtype` is that of a new result, or None for the default. Returns the result.
  Object run(PyObject* dtype);
  Object explain(PyObject* dtype);
  Object time(PyObject* dtype); // in microseconds, without the host's share

private:
  void divide_into_groups();
  void add(Role role, Array array);
  void add_scale(Role role, Array array);
  [[nodiscard]] bool are_in_blocks(const Array& of_a, const Array& of_b) const;
  void allocate_result(PyObject* dtype);
  void replace(Role role, const Numbers& batch);
  Layout arrange(PyObject* dtype);
  void check_training(const Layout& layout) const;
  gemm_status call(const Layout& layout, Index index, auto function) const;
  gemm_status launch(const Layout& layout, CUstream_st* stream);

  const Framework& framework_;
  gemm_options options_;
  Operands operands_;
  Numbers batch_;
  Array sums_;
  Array amax_;
  Groups groups_;
  std::optional<Own> own_;
  Array destination_;  // the caller's D, if a temporary stands in for it
  std::string copied_; // for explain
};

} // namespace gemm::python
