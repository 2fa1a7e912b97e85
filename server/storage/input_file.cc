#include "server/storage/input_file.h"

#include <fcntl.h>

#include <set>

#include "server/common/errors.h"
#include "server/storage/disk_cache.h"
#include "server/storage/objects.h"
#include "server/storage/paths.h"
#include "server/storage/s3_folders.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_unreadable(const fs::path& path, int error) {
  throw DataError("{} cannot be read ({}): restore it, or check its permissions.", path.string(),
                  system_message(error));
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  constexpr uint64_t kLargestFetchedWhole = 4 << 20;
  if (is_remote(path_)) {
    const std::optional<ObjectInfo> found = find_object(path_);
    size_ = found && found->takes_ranges ? found->size.value_or(0) : 0;
    if (size_ <= kLargestFetchedWhole) fetch_whole();
    return;
  }
  // Opening a pipe would wait for ever.
  file_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file_.valid()) refuse_unreadable(path_, errno);
  size_ = size_of_open(file_);
}

size_t InputFile::read(uint64_t offset, void* to, size_t bytes) {
  bytes = std::min(bytes, size_ - std::min(offset, size_));
  if (bytes > kBlockBytes) fetch(std::array{ByteRange{offset, bytes}});
  size_t done = 0;
  for (ssize_t count = 1; done < bytes && count > 0; done += count) {
    char* next = static_cast<char*>(to) + done;
    const uint64_t at = offset + done;
    if (file_.valid()) {
      count = pread(file_.get(), next, bytes - done, static_cast<off_t>(at));
      if (count < 0) refuse_unreadable(path_, errno);
      continue;
    }
    if (at / kBlockBytes != block_number_) block_ = read_block(path_, at / kBlockBytes);
    block_number_ = at / kBlockBytes;
    count = static_cast<ssize_t>(block_.copy(next, bytes - done, at % kBlockBytes));
  }
  return done;
}

void InputFile::fetch(std::span<const ByteRange> ranges) const {
  if (file_.valid()) return;
  std::set<uint64_t> wanted;
  for (const auto& [offset, bytes] : ranges) {
    if (offset >= size_ || bytes == 0) continue;
    const uint64_t last = offset + std::min(bytes, size_ - offset) - 1;
    for (uint64_t i = offset / kBlockBytes; i <= last / kBlockBytes; ++i) wanted.insert(i);
  }
  const std::vector blocks(wanted.begin(), wanted.end());
  read_in_parallel(path_, std::ssize(blocks), [&](int64_t i) { read_block(path_, blocks[i]); });
}

void InputFile::fetch_whole() {
  if (file_.valid()) return;
  file_ = download_object(path_);
  size_ = size_of_open(file_);
}

LocalName::LocalName(const fs::path& path) : name_(path) {
  if (!is_remote(path)) return;
  copy_ = download_object(path);
  name_ = fmt::format("/proc/{}/fd/{}", getpid(), copy_.get());
}

std::optional<std::string> read_if_present(const fs::path& path, size_t most_bytes) {
  if (is_on_s3(path) && is_listed_on_s3(path, false) == false) return std::nullopt;
  if (is_remote(path)) return read_object(path, most_bytes);
  if (!is_present(path)) return std::nullopt;
  InputFile file(path);
  std::string bytes(std::min<uint64_t>(file.size(), most_bytes + 1), '\0');
  bytes.resize(file.read(0, bytes.data(), bytes.size()));
  return bytes;
}

std::string first_bytes_of(const fs::path& path, size_t count) {
  if (!is_file(path) || (!is_remote(path) && access(path.c_str(), R_OK) != 0)) return "";
  std::string bytes(count, '\0');
  bytes.resize(InputFile(path).read(0, bytes.data(), count));
  return bytes;
}

}  // namespace starfeed
