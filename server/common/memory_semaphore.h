// Lets threads take turns with a budget of memory.
#pragma once

#include <condition_variable>
#include <memory>

#include "kernels/base/cancellation.h"
#include "kernels/base/mutex.h"

namespace starfeed {

// Lets in only as much work at once as its bytes hold, and larger work alone. Thread-safe.
class MemorySemaphore {
 public:
  explicit MemorySemaphore(double bytes) : bytes_(bytes) {}

  double bytes() const { return bytes_; }

  // Waits for room, which is free again when the result is gone. Throws Cancelled.
  std::shared_ptr<void> acquire(double bytes) {
    MutexLock lock(mutex_);
    while (inside_ > 0 && taken_ + bytes > bytes_) {
      freed_.wait_for(lock, std::chrono::milliseconds(100));
      throw_if_cancelled();
    }
    taken_ += bytes;
    ++inside_;
    lock.unlock();
    return {nullptr, [this, bytes](void* /*nothing*/) {
              const MutexLock leaving(mutex_);
              taken_ -= bytes;
              --inside_;
              freed_.notify_all();
            }};
  }

 private:
  const double bytes_;
  Mutex mutex_;
  std::condition_variable freed_;
  double taken_ ABSL_GUARDED_BY(mutex_) = 0;
  int inside_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace starfeed
