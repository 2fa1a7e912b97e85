// What has been fetched is kept in cache_dir, up to cache_limit. What was used longest ago goes
// first. Safe for many threads and processes; an entry that is open stays readable.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "server/common/file_descriptor.h"

namespace starfeed {

inline constexpr std::string_view kFetchedFolder = "fetched";

std::vector<std::filesystem::path> list_fetched(const std::filesystem::path& cache_dir);

// Invalid if there is no such entry. A key is any text, and only its hash is stored.
FileDescriptor open_cached(const std::string& key);

// An entry while it is written. Each function throws DataError.
class CacheDraft {
 public:
  explicit CacheDraft(const std::string& key);
  CacheDraft(const CacheDraft&) = delete;
  CacheDraft& operator=(const CacheDraft&) = delete;
  ~CacheDraft();

  int descriptor() const { return file_.get(); }
  // Returns where they start.
  uint64_t append(std::string_view bytes);
  FileDescriptor publish();

 private:
  std::filesystem::path entry_;
  std::string draft_;
  FileDescriptor file_;
  uint64_t size_ = 0;
};

// These have a checksum, which also covers the version.
std::optional<std::string> cached_bytes(const FileDescriptor& entry, const std::string& version);
void cache_bytes(const std::string& key, const std::string& version, std::string_view bytes);

// While it lives, this process's other threads wait to fetch the same.
class FetchLock {
 public:
  explicit FetchLock(std::string key);
  FetchLock(const FetchLock&) = delete;
  FetchLock& operator=(const FetchLock&) = delete;
  ~FetchLock();

 private:
  std::string key_;
};

uint64_t size_of_open(const FileDescriptor& file);

// For an errno value.
[[noreturn]] void refuse_disk_cache(int error);

}  // namespace starfeed
