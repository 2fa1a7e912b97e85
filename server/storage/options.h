// How object storage is reached. One process has one such setting.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace starfeed {

struct StorageOptions {
  std::string s3_endpoint;
  std::string s3_region;
  bool is_anonymous = false;
  uint64_t cache_limit = uint64_t{20} << 30;
  double timeout_seconds = 120;
  std::filesystem::path cache_dir;
};

// Both are thread-safe.
void use_storage(StorageOptions options, const std::filesystem::path& cache_dir);
StorageOptions storage_options();

}  // namespace starfeed
