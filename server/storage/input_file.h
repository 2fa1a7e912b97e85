// The bytes of a file, whether that is local or at an address. Each function throws DataError.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "server/common/file_descriptor.h"

namespace starfeed {

struct ByteRange {
  uint64_t offset;
  uint64_t bytes;
};

// A large remote file is fetched by the ranges that are read.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  uint64_t size() const { return size_; }
  // Returns fewer bytes only at the end.
  size_t read(uint64_t offset, void* to, size_t bytes);

  // These two make later reads of a remote file fast.
  void fetch(std::span<const ByteRange> ranges) const;
  void fetch_whole();

 private:
  std::filesystem::path path_;
  FileDescriptor file_;  // Invalid while it is read by ranges.
  uint64_t size_ = 0;
  uint64_t block_number_ = UINT64_MAX;
  std::string block_;
};

// A name under which a library can open the file, for as long as this lives.
class LocalName {
 public:
  explicit LocalName(const std::filesystem::path& path);

  const char* c_str() const { return name_.c_str(); }

 private:
  FileDescriptor copy_;
  std::string name_;
};

// Nothing if there is no such file. A longer file than `most_bytes` is cut, at some point after.
std::optional<std::string> read_if_present(const std::filesystem::path& path, size_t most_bytes);

// Empty unless it is a file that can be read.
std::string first_bytes_of(const std::filesystem::path& path, size_t count);

}  // namespace starfeed
