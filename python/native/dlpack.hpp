// The part of DLPack 1's binary interface that the extension reads.
#pragma once

#include <cstdint>

namespace gemm::python::dlpack {

enum class DeviceType : std::int32_t { unknown = 0, cpu = 1, cuda = 2, cuda_managed = 13 };

struct Device {
  DeviceType type;
  std::int32_t id;
};

enum class Kind : std::uint8_t {
  integer = 0,
  unsigned_integer = 1,
  ieee = 2,
  bfloat = 4,
  complex = 5,
  boolean = 6,
  e4m3 = 10,
  e5m2 = 12
};

struct Type {
  Kind kind;
  std::uint8_t bits;
  std::uint16_t lanes = 1;
  bool operator==(const Type&) const = default;
};

struct Tensor {
  void* data;
  Device device;
  std::int32_t dimensions;
  Type type;
  const std::int64_t* shape;
  const std::int64_t* strides; // in elements; null means packed rows
  std::uint64_t byte_offset;
};

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

// What a capsule named "dltensor_versioned" holds. One named "dltensor" starts with the Tensor.
struct VersionedTensor {
  static constexpr std::uint64_t read_only = 1;
  Version version;
  void* owner;
  void* deleter;
  std::uint64_t flags;
  Tensor tensor;
};

// What a type's __dlpack_c_exchange_api__ holds. The functions return 0, or else set Python's error indicator.
struct ExchangeTable {
  Version version;
  const void* older_table;
  const void* owning_conversions[3];
  int (*describe)(void* array, Tensor* tensor);
  int (*current_stream)(DeviceType type, std::int32_t id, void** stream);
};

} // namespace gemm::python::dlpack
