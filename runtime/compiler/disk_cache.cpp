// An entry is one file: a checksum of the rest, the whole key, a 0, and the value. So keys that share a file's name
// cannot be mistaken for each other.
#include "disk_cache.hpp"

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace gemm::detail {
namespace {

constexpr std::size_t hash_digits = 16;

// FNV-1a, in hexadecimal.
std::string hash_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string digits;
  for (; digits.size() < hash_digits; hash >>= 4) digits += "0123456789abcdef"[hash % 16];
  return digits;
}

} // namespace

std::filesystem::path DiskCache::usual_folder() {
  if (const char* given = std::getenv("GEMM_CACHE_DIR")) return given;
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "gemm/kernels"}, {"HOME", ".cache/gemm/kernels"}})
    if (const char* root = std::getenv(variable); root != nullptr && *root != '\0')
      return std::filesystem::path(root) / below;
  return {};
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return {};
  std::ostringstream contents;
  contents << std::ifstream(folder_ / hash_of(key), std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  if (entry.size() <= hash_digits + key.size()) return {};
  const std::string_view body = entry.substr(hash_digits);
  if (!entry.starts_with(hash_of(body)) || !body.starts_with(key) || body[key.size()] != '\0') return {};
  return std::string(body.substr(key.size() + 1));
}

// Renaming puts a whole entry in place at once, so readers and other writers need no lock that a killed process could
// leave held.
void DiskCache::keep(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  const std::string body = std::string(key).append(1, '\0').append(value);
  const std::string name = hash_of(key);
  const std::filesystem::path draft = folder_ / (name + "." + std::to_string(std::random_device{}()));
  std::ofstream file(draft, std::ios::binary);
  file << hash_of(body) << body;
  file.close();
  if (file) std::filesystem::rename(draft, folder_ / name, error);
  std::filesystem::remove(draft, error);
}

} // namespace gemm::detail
