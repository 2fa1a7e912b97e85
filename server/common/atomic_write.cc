#include "server/common/atomic_write.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>

#include "server/common/errors.h"
#include "server/common/process_identity.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_and_sync(const FileDescriptor& file, std::string_view bytes) {
  if (!file.valid() || !write_all(file, bytes)) return last_error();
  // A network's file system tells only now that it is full. A pipe has nothing to sync.
  return fsync(file.get()) == 0 || errno == EINVAL ? std::error_code() : last_error();
}

}  // namespace

bool write_all(const FileDescriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count <= 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

std::error_code write_new_file(const fs::path& file, std::string_view bytes, mode_t mode) {
  const FileDescriptor out(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  const std::error_code error = write_and_sync(out, bytes);
  if (error && out.valid()) unlink(file.c_str());
  return error;
}

std::error_code replace_file(const fs::path& file, std::string_view bytes) {
  std::error_code ignored;
  const fs::file_status old = fs::status(file, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old))
    return write_and_sync(FileDescriptor(open(file.c_str(), O_WRONLY | O_CLOEXEC)), bytes);
  if (fs::exists(old) && access(file.c_str(), W_OK) != 0) return last_error();
  std::error_code error;
  const fs::path target = fs::weakly_canonical(file, error);  // A link stays one.
  const fs::path draft = target.parent_path() / (".starfeed-" + random_id());
  if (!error) error = write_new_file(draft, bytes);
  if (error) return error;
  if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  fs::rename(draft, target, error);
  if (error) unlink(draft.c_str());
  return error;
}

void flush_stdout() {
  errno = EIO;  // Where an earlier write has failed, its reason is gone.
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  throw RunError("the output cannot be written ({}): make room, or send it elsewhere.",
                 system_message(errno));
}

}  // namespace starfeed
