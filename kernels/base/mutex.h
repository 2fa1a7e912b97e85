// The standard mutex and lock, annotated so that Clang checks ABSL_GUARDED_BY (`./run lint`).
// Abseil's own mutex would spin, and ThreadSanitizer cannot see into its prebuilt library.
#pragma once

#include <absl/base/thread_annotations.h>

#include <mutex>

namespace starfeed {

class ABSL_LOCKABLE Mutex : public std::mutex {};

class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : unique_lock(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { unique_lock::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { unique_lock::unlock(); }
};

}  // namespace starfeed
