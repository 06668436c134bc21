#include "array.hpp"

#include "device.hpp"

#include <algorithm>
#include <array>

namespace gemm::python {
namespace {

// Looking an attribute up by an interned name is several times faster than by a C string.
struct Names {
  static PyObject* intern(const char* name) { return Object(PyUnicode_InternFromString(name)).release(); }
  PyObject* array_type = intern("array_type");
  PyObject* table = intern("table");
  PyObject* capsule = intern("capsule");
  PyObject* is_conjugated = intern("is_conjugated");
  PyObject* is_negated = intern("is_negated");
  PyObject* empty = intern("empty");
  PyObject* copy = intern("copy");
  PyObject* assign = intern("assign");
  PyObject* stream = intern("stream");
};

const Names& names() {
  static const Names interned;
  return interned;
}

std::optional<gemm_type> element_type(dlpack::Type type) {
  using enum dlpack::Kind;
  static constexpr std::pair<dlpack::Type, gemm_type> types[] = {
      {{bfloat, 16}, GEMM_BF16},        {{ieee, 16}, GEMM_F16},    {{ieee, 32}, GEMM_F32},    {{ieee, 64}, GEMM_F64},
      {{e4m3, 8}, GEMM_E4M3},           {{e5m2, 8}, GEMM_E5M2},    {{integer, 8}, GEMM_S8},   {{integer, 32}, GEMM_S32},
      {{unsigned_integer, 8}, GEMM_U8}, {{complex, 64}, GEMM_C32}, {{complex, 128}, GEMM_C64}};
  for (const auto& [theirs, ours] : types)
    if (theirs == type) return ours;
  return {};
}

// CuPy divides a stride in bytes as an unsigned number, so a negative one arrives as a huge one. Multiplying it back
// restores the sign, and leaves any real stride as it is.
Index signed_stride(std::int64_t stride, Index element_bytes) {
  return static_cast<Index>(static_cast<std::uint64_t>(stride) * static_cast<std::uint64_t>(element_bytes)) /
         element_bytes;
}

void fill(Array& array, const dlpack::Tensor& tensor, Booleans booleans) {
  const bool is_mask = booleans == Booleans::as_bytes && tensor.type == dlpack::Type{dlpack::Kind::boolean, 8};
  const std::optional<gemm_type> type = is_mask ? GEMM_U8 : element_type(tensor.type);
  if (!type)
    raise(PyExc_TypeError, array.name, "'s dtype is ",
          Object(PyObject_GetAttrString(array.object.get(), "dtype")).get(), ", which gemm does not take");
  if (tensor.device.type != device::type && tensor.device.type != dlpack::DeviceType::cuda_managed)
    raise(PyExc_ValueError, array.name, " is not on a CUDA GPU: move it to one");
  if (tensor.dimensions > max_dimensions)
    raise(PyExc_ValueError, array.name, " has ", tensor.dimensions, " dimensions: the limit is ", max_dimensions);
  array.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  array.type = *type;
  array.element_bytes = tensor.type.bits / 8;
  array.device = tensor.device.id;
  for (int i = 0; i < tensor.dimensions; ++i) {
    array.shape.push_back(tensor.shape[i]);
    array.strides.push_back(tensor.strides != nullptr ? signed_stride(tensor.strides[i], array.element_bytes) : 1);
  }
  if (tensor.strides == nullptr)
    for (int i = tensor.dimensions - 1; i > 0; --i) array.strides[i - 1] = array.strides[i] * array.shape[i];
}

} // namespace

bool Array::contiguous() const {
  Index packed = 1;
  for (int i = dimensions() - 1; i >= 0; packed *= shape[i--])
    if (shape[i] != 1 && strides[i] != packed) return false;
  return true;
}

void Array::require_beside(const Array& other) const {
  if (device != other.device)
    raise(PyExc_ValueError, name, " is on GPU ", device, ", but ", other.name, " is on GPU ", other.device);
}

void Array::transpose() {
  std::swap(shape[0], shape[1]);
  std::swap(strides[0], strides[1]);
  transposed = !transposed;
}

void Array::flatten_rows() {
  const Index columns = shape[dimensions() - 1];
  Index rows = 1;
  for (int i = 0; i + 1 < dimensions(); ++i) rows *= shape[i];
  shape = strides = Numbers(2);
  shape[0] = rows;
  shape[1] = strides[0] = columns;
  strides[1] = 1;
}

const dlpack::Tensor& open_capsule(PyObject* capsule, bool& read_only) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return *static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  const auto* managed = static_cast<dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed == nullptr) throw Raised{};
  if (managed->version.major != 1) raise(PyExc_TypeError, "an array uses DLPack ", managed->version.major, ", not 1");
  read_only = (managed->flags & dlpack::VersionedTensor::read_only) != 0;
  return managed->tensor;
}

Framework::Framework(PyObject* adapter)
    : adapter_(adapter), array_type_(PyObject_GetAttr(adapter, names().array_type)) {
  const Object table(PyObject_GetAttr(adapter, names().table));
  if (table.get() == Py_None) return;
  table_ = static_cast<const dlpack::ExchangeTable*>(PyCapsule_GetPointer(table.get(), "dlpack_exchange_api"));
  if (table_ == nullptr) throw Raised{};
  if (table_->version.major != 1)
    raise(PyExc_TypeError, "the framework uses DLPack ", table_->version.major, ", not 1");
}

Array Framework::read(const char* name, PyObject* object, Booleans booleans) const {
  Array array;
  array.name = name;
  if (object == Py_None) return array;
  if (PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(array_type_.get())) == 0)
    raise(PyExc_TypeError, name, " is a ", reinterpret_cast<PyObject*>(Py_TYPE(object)),
          ", but the first operand is a ", array_type_.get());
  array.object = share(object);
  if (table_ != nullptr) {
    dlpack::Tensor tensor{};
    if (table_->describe(object, &tensor) != 0) throw Raised{};
    fill(array, tensor, booleans);
  } else {
    array.capsule = call_method(adapter_, names().capsule, object);
    fill(array, open_capsule(array.capsule.get(), array.read_only), booleans);
  }
  if (array.type == GEMM_C32 || array.type == GEMM_C64)
    array.conjugated = call_method(adapter_, names().is_conjugated, object).get() == Py_True;
  return array;
}

std::optional<Array> Framework::read_stack(const char* name, PyObject* object) const {
  if (PyTuple_CheckExact(object) == 0) return read(name, object);
  Array stack;
  for (Py_ssize_t i = 0; i < PyTuple_Size(object); ++i) {
    Array part = read(name, PyTuple_GetItem(object, i));
    if (part.dimensions() == 0 || !part.contiguous() || part.conjugated || is_negated(part)) return {};
    if (i == 0) {
      stack = std::move(part);
      continue;
    }
    const auto row_shape = [](const Array& array) { return std::span<const Index>(array.shape).subspan(1); };
    Index row_length = 1;
    for (const Index extent : row_shape(stack)) row_length *= extent;
    if (part.type != stack.type || !std::ranges::equal(row_shape(part), row_shape(stack)) ||
        part.data != stack.data + stack.shape[0] * row_length * stack.element_bytes)
      return {};
    stack.shape[0] += part.shape[0];
    stack.strides[0] = row_length;
  }
  return stack;
}

Array Framework::empty(const char* name, const Array& like, const Numbers& shape, PyObject* dtype) const {
  return read(name, call_method(adapter_, names().empty, like.object.get(), tuple_of(shape).get(), dtype).get());
}

Array Framework::copy(const Array& array, const Numbers& shape) const {
  const Object wanted = array.transposed ? tuple_of(std::array{shape[1], shape[0]}) : tuple_of(shape);
  Array copied =
      read(array.name, call_method(adapter_, names().copy, array.object.get(), wanted.get()).get(), Booleans::as_bytes);
  if (array.transposed) copied.transpose();
  return copied;
}

bool Framework::is_negated(const Array& array) const {
  return call_method(adapter_, names().is_negated, array.object.get()).get() == Py_True;
}

void Framework::assign(const Array& to, const Array& from) const {
  call_method(adapter_, names().assign, to.object.get(), from.object.get());
}

std::optional<CUstream_st*> Framework::stream(const Array& array) const {
  void* stream = nullptr;
  if (table_ != nullptr) {
    if (table_->current_stream(device::type, array.device, &stream) != 0) throw Raised{};
  } else {
    const Object address = call_method(adapter_, names().stream, array.object.get());
    if (address.get() == Py_None) return {};
    stream = PyLong_AsVoidPtr(address.get());
    if (PyErr_Occurred() != nullptr) throw Raised{};
  }
  return static_cast<CUstream_st*>(stream);
}

} // namespace gemm::python
