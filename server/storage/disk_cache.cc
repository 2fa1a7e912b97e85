#include "server/storage/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <set>
#include <vector>

#include "kernels/base/cancellation.h"
#include "kernels/base/mutex.h"
#include "server/common/atomic_write.h"
#include "server/common/errors.h"
#include "server/storage/options.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

fs::path fetched_folder() { return storage_options().cache_dir / kFetchedFolder; }

fs::path entry_for(const std::string& key) {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fetched_folder() / fmt::format("{:016x}{:016x}.fetched", hash.high64, hash.low64);
}

uint64_t checksum_of(std::string_view bytes, const std::string& version) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(),
                              XXH3_64bits(version.data(), version.size()));
}

void remove_oldest(uint64_t most_bytes) {
  std::vector<std::tuple<time_t, int64_t, uint64_t, fs::path>> entries;
  uint64_t total = 0;
  for (const fs::path& file : list_fetched(storage_options().cache_dir)) {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) continue;
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size, file);
    total += status.st_size;
  }
  std::ranges::sort(entries);
  for (const auto& [second, nanosecond, bytes, file] : entries) {
    if (total <= most_bytes) break;
    unlink(file.c_str());
    total -= bytes;
  }
}

// Other processes add entries too, so the folder is measured anew after each sixteenth.
void count_new_entry(uint64_t bytes) {
  static Mutex mutex;
  static std::optional<uint64_t> added;
  const uint64_t limit = storage_options().cache_limit;
  const MutexLock lock(mutex);
  if (added) *added += bytes;
  if (added && *added <= limit / 16) return;
  remove_oldest(limit - limit / 16);
  added = 0;
}

struct FetchesInFlight {
  Mutex mutex;
  std::condition_variable ended;
  std::set<std::string> keys ABSL_GUARDED_BY(mutex);
};

FetchesInFlight& fetches_in_flight() {
  static auto* const kAll = new FetchesInFlight;
  return *kAll;
}

}  // namespace

std::vector<fs::path> list_fetched(const fs::path& cache_dir) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(cache_dir / kFetchedFolder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".fetched") files.push_back(entry->path());
  }
  return files;
}

FileDescriptor open_cached(const std::string& key) {
  FileDescriptor entry(open(entry_for(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  struct stat status {};
  // Another user could have planted it.
  if (fstat(entry.get(), &status) != 0 || status.st_uid != geteuid()) return FileDescriptor();
  if (status.st_mtim.tv_sec != time(nullptr)) futimens(entry.get(), nullptr);
  return entry;
}

CacheDraft::CacheDraft(const std::string& key)
    : entry_(entry_for(key)), draft_(fs::path(entry_).replace_extension(".XXXXXX.fetched")) {
  std::error_code error;
  fs::create_directories(entry_.parent_path(), error);
  if (error) refuse_disk_cache(error.value());
  file_ = FileDescriptor(mkostemps(draft_.data(), sizeof ".fetched" - 1, O_CLOEXEC));
  if (!file_.valid()) refuse_disk_cache(errno);
}

CacheDraft::~CacheDraft() {
  if (file_.valid()) unlink(draft_.c_str());
}

uint64_t CacheDraft::append(std::string_view bytes) {
  if (!write_all(file_, bytes)) refuse_disk_cache(errno);
  return std::exchange(size_, size_ + bytes.size());
}

FileDescriptor CacheDraft::publish() {
  if (rename(draft_.c_str(), entry_.c_str()) != 0 && errno != ENOENT) refuse_disk_cache(errno);
  count_new_entry(size_of_open(file_));
  return std::move(file_);
}

std::optional<std::string> cached_bytes(const FileDescriptor& entry, const std::string& version) {
  uint64_t checksum = 0;
  std::string bytes(size_of_open(entry), '\0');
  if (bytes.size() < sizeof checksum ||
      pread(entry.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    return std::nullopt;
  std::memcpy(&checksum, &bytes[bytes.size() - sizeof checksum], sizeof checksum);
  bytes.resize(bytes.size() - sizeof checksum);
  if (checksum != checksum_of(bytes, version)) return std::nullopt;
  return bytes;
}

void cache_bytes(const std::string& key, const std::string& version, std::string_view bytes) {
  const uint64_t checksum = checksum_of(bytes, version);
  CacheDraft draft(key);
  draft.append(bytes);
  draft.append({reinterpret_cast<const char*>(&checksum), sizeof checksum});
  draft.publish();
}

FetchLock::FetchLock(std::string key) : key_(std::move(key)) {
  FetchesInFlight& all = fetches_in_flight();
  MutexLock lock(all.mutex);
  while (!all.keys.insert(key_).second) {
    all.ended.wait_for(lock, std::chrono::milliseconds(100));
    throw_if_cancelled();
  }
}

FetchLock::~FetchLock() {
  FetchesInFlight& all = fetches_in_flight();
  const MutexLock lock(all.mutex);
  all.keys.erase(key_);
  all.ended.notify_all();
}

uint64_t size_of_open(const FileDescriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

void refuse_disk_cache(int error) {
  throw DataError(
      "{} cannot be written ({}): make room there, lower cache_limit, or set cache_dir to another "
      "folder.",
      fetched_folder().string(), system_message(error));
}

}  // namespace starfeed
