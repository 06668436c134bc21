// Compiled kernels on the disk. Any fault is a miss, so the folder can be damaged, read-only, shared or deleted.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gemm::detail {

class DiskCache {
public:
  // GEMM_CACHE_DIR, or else gemm/kernels in the user's cache folder. An empty path keeps nothing.
  static std::filesystem::path usual_folder();

  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  void keep(std::string_view key, std::string_view value) const;

private:
  std::filesystem::path folder_;
};

} // namespace gemm::detail
