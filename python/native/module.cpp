// gemm._native. Its functions take every argument by position, in the order of gemm/_native.pyi.
#include "options.hpp"
#include "product.hpp"
#include "quantize.hpp"
#include "square.hpp"
#include "weights.hpp"

namespace gemm::python {
namespace {

// A struct of arrays, from a tuple of them or from None.
template <class Arrays> Arrays read_tuple(const Framework& framework, PyObject* tuple, auto... names) {
  if (tuple == Py_None) return {};
  auto read = [&, index = 0](const char* name) mutable { return framework.read(name, item(tuple, index++)); };
  return {read(names)...};
}

Training read_training(const Framework& framework, PyObject* tuple) {
  return read_tuple<Training>(framework, tuple, "pre_activation", "gradient_at", "sums", "amax", "out_scale");
}

Object multiply(Arguments arguments, Object (Product::*action)(PyObject*)) {
  auto take = [position = arguments.begin()]() mutable { return *position++; };
  const Framework framework(take());
  Array out = framework.read("out", take());
  const Array workspace = framework.read("workspace", take());
  Training training = read_training(framework, take());
  auto groups = read_tuple<Groups>(framework, take(), "ends", "gather");
  PyObject* own = take();
  Array left = framework.read("a", take());
  Array right = read_operand(framework, "b", take());
  Array bias = framework.read("bias", take());
  gemm_options options = gemm_default_options();
  options.activation = read_activation(take());
  Array added_last = framework.read("residual", take());
  Array added = framework.read("c", take());
  Array left_scale = framework.read("a_scale", take());
  Array right_scale = framework.read("b_scale", take());
  read_scalar("alpha", take(), options.alpha, options.alpha_imaginary);
  read_scalar("beta", take(), options.beta, options.beta_imaginary);
  PyObject* dtype = take();
  read_precision(take(), options);
  options.split_k = read_count("split_k", take());
  options.reduction = read_reduction(take());
  options.batch_invariant = read_flag(take());
  options.max_sms = read_count("max_sms", take());
  options.fast_accumulation = read_flag(take());
  options.kernel = read_name("kernel", take());
  options.interleaved_gates = read_flag(take());
  if (workspace.given()) {
    if (workspace.dimensions() != 1 || !workspace.contiguous() || workspace.read_only ||
        workspace.device != left.device)
      raise(PyExc_ValueError, "workspace must be a writable, contiguous 1-D array on a's GPU");
    options.workspace = workspace.data;
    options.workspace_bytes = workspace.shape[0] * workspace.element_bytes;
  }

  Product product(framework, std::move(left), std::move(right), options, std::move(training), std::move(groups));
  product.add_matrix(d, std::move(out));
  product.add_matrix(c, std::move(added));
  product.add_matrix(residual, std::move(added_last));
  product.add_bias(std::move(bias));
  product.add_scales(std::move(left_scale), std::move(right_scale));
  if (own != Py_None) product.add_own(own);
  return (product.*action)(dtype);
}

template <Object (Product::*action)(PyObject*)> Object matmul(Arguments arguments) {
  return multiply(arguments, action);
}

Object count_sms(Arguments arguments) {
  return Object(PyLong_FromLong(device::count_sms(read_count("the device", arguments[0]))));
}

Object linear(Arguments arguments) {
  const Framework framework(arguments[0]);
  std::optional<Array> weight = PyTuple_CheckExact(arguments[2]) != 0 ? framework.read_stack("weight", arguments[2])
                                                                      : read_operand(framework, "weight", arguments[2]);
  std::optional<Array> bias = framework.read_stack("bias", arguments[3]);
  if (!weight || !bias) return share(Py_None);
  if (weight->dimensions() > 2) raise(PyExc_ValueError, "weight has shape ", weight->shape, ": it must be N x K");
  if (weight->dimensions() == 2 && read_flag(arguments[8]) == 0) weight->transpose();
  gemm_options options = gemm_default_options();
  options.activation = read_activation(arguments[4]);
  read_precision(arguments[6], options);
  Product product(framework, framework.read("x", arguments[1]), std::move(*weight), options,
                  read_training(framework, arguments[7]));
  product.add_bias(std::move(*bias));
  product.add_matrix(residual, framework.read("residual", arguments[5]));
  return product.run(Py_None);
}

Object outer_products(Arguments arguments) {
  const Framework framework(arguments[0]);
  Array left = framework.read("the gradient", arguments[1]);
  Array right = framework.read("x", arguments[2]);
  for (Array* array : {&left, &right}) {
    // A copy would have the object's shape, and not the matrix's.
    if (!array->given() || !array->contiguous() || framework.is_negated(*array)) return share(Py_None);
    if (array->dimensions() > 1) array->flatten_rows();
  }
  if (left.dimensions() == 2) left.transpose();
  gemm_options options = gemm_default_options();
  read_precision(arguments[3], options);
  return Product(framework, std::move(left), std::move(right), options, {}).run(Py_None);
}

template <Object (*function)(Arguments), Py_ssize_t count> PyMethodDef method(const char* name) {
  // The table's field has the type of the plainest calling convention, and the flag says which one is meant.
  const auto erased = reinterpret_cast<void (*)()>(entry_point<function, count>);
  return {name, reinterpret_cast<PyCFunction>(erased), METH_FASTCALL, nullptr};
}

constexpr int matmul_arguments = 25;
PyMethodDef methods[] = {method<matmul<&Product::run>, matmul_arguments>("matmul"),
                         method<matmul<&Product::explain>, matmul_arguments>("explain"),
                         method<matmul<&Product::time>, matmul_arguments>("time"),
                         method<plan, 1>("plan"),
                         method<compile, 1>("compile"),
                         method<count_sms, 1>("count_sms"),
                         method<linear, 9>("linear"),
                         method<outer_products, 4>("outer_products"),
                         method<quantize, 4>("quantize"),
                         method<pack, 11>("pack"),
                         method<dequantize, 3>("dequantize"),
                         method<upload_square, 2>("upload_square"),
                         method<download_square, 1>("download_square"),
                         {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "gemm._native", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr};

} // namespace
} // namespace gemm::python

PyMODINIT_FUNC PyInit__native() {
  PyObject* module = PyModule_Create(&gemm::python::definition);
  if (module != nullptr && PyModule_AddStringConstant(module, "DEVICE", gemm::python::device::name) != 0)
    Py_CLEAR(module);
  return module;
}
