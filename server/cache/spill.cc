#include "server/cache/spill.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "kernels/base/buffer.h"
#include "server/common/errors.h"
#include "server/common/file_descriptor.h"

namespace starfeed {

Spill::Spill(std::filesystem::path folder, size_t least_bytes)
    : folder_(std::move(folder)),
      least_bytes_(least_bytes),
      before_(std::exchange(bulk_resource, this)) {}

Spill::~Spill() { bulk_resource = before_; }

void* Spill::do_allocate(size_t bytes, size_t alignment) {
  if (bytes < least_bytes_) return before_->allocate(bytes, alignment);
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);  // It is safe to delete at any time.
  std::string name = folder_ / "XXXXXX.draft";
  const FileDescriptor file(mkostemps(name.data(), 6, O_CLOEXEC));
  if (!file.valid()) refuse_cache_folder(folder_, errno);
  unlink(name.c_str());
  // A write to a mapping that finds the disk full would kill the process.
  if (const int error = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes)))
    refuse_cache_folder(folder_, error);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) refuse_cache_folder(folder_, errno);
  return data;
}

void Spill::do_deallocate(void* data, size_t bytes, size_t alignment) {
  if (bytes < least_bytes_) return before_->deallocate(data, bytes, alignment);
  munmap(data, bytes);
}

void refuse_cache_folder(const std::filesystem::path& folder, int error) {
  if (error == EMFILE || error == ENFILE) {
    throw BusyError(
        "the cache in {} cannot be opened ({}): close some clients, or raise the limit on open "
        "files (ulimit -n).",
        folder.string(), system_message(error));
  }
  throw DataError(
      "the data does not fit memory_limit, and its cache in {} cannot be written ({}): {}set "
      "cache_dir to another folder, or raise memory_limit.",
      folder.string(), system_message(error),
      error == ENOSPC || error == EDQUOT ? "make room (see `starfeed cache`), " : "");
}

}  // namespace starfeed
