#include "server/storage/options.h"

#include "kernels/base/mutex.h"

namespace starfeed {
namespace {

Mutex options_mutex;
StorageOptions current_options ABSL_GUARDED_BY(options_mutex);

}  // namespace

void use_storage(StorageOptions options, const std::filesystem::path& cache_dir) {
  const MutexLock lock(options_mutex);
  current_options = std::move(options);
  current_options.cache_dir = cache_dir;
}

StorageOptions storage_options() {
  const MutexLock lock(options_mutex);
  return current_options;
}

}  // namespace starfeed
