// Remote files, through the disk cache. A process keeps to the first version of each that it sees.
// Each function is thread-safe, and throws DataError, also if an object has changed since.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/common/file_descriptor.h"

namespace starfeed {

struct ObjectInfo {
  std::optional<uint64_t> size;
  std::string version;  // Its ETag or its time; or else a text that no other process has.
  bool takes_ranges = true;
  bool is_version_now = false;  // It is the time of the request, and so says nothing.
};

// With the size, as a time alone may stay the same.
std::string full_version(const ObjectInfo& info);

inline constexpr uint64_t kBlockBytes = 256 << 10;

// These two give nothing if the store says that it does not exist.
std::optional<ObjectInfo> find_object(const std::filesystem::path& address);
std::optional<std::string> read_object(const std::filesystem::path& address, size_t most_bytes);

// Precondition: the object takes ranges, and has that block.
std::string read_block(const std::filesystem::path& address, uint64_t number);

FileDescriptor download_object(const std::filesystem::path& address);

// For what a listing has shown.
void note_object(const std::filesystem::path& address, uint64_t size, const std::string& etag);

// Asks the server again, whose answer must be what the caller has relied on. After a difference,
// all that was missing is asked for anew.
void confirm_object(const std::filesystem::path& address, bool exists);

// For what has no version that another process could check.
const std::string& version_of_this_process();

}  // namespace starfeed
