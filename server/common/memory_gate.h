#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "kernels/cancellation.h"

namespace starfeed {

// Lets in only as much work at once as its bytes hold, and larger work alone. Thread-safe.
class MemoryGate {
 public:
  explicit MemoryGate(double bytes) : bytes_(bytes) {}

  double bytes() const { return bytes_; }

  // Waits for room, which is free again when the result is gone. Throws Cancelled.
  std::shared_ptr<void> enter(double bytes) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] { return inside_ == 0 || taken_ + bytes <= bytes_; };
    while (!freed_.wait_for(lock, std::chrono::milliseconds(100), has_room)) throw_if_cancelled();
    taken_ += bytes;
    ++inside_;
    lock.unlock();
    return {nullptr, [this, bytes](void* /*nothing*/) {
              const std::lock_guard leaving(mutex_);
              taken_ -= bytes;
              --inside_;
              freed_.notify_all();
            }};
  }

 private:
  const double bytes_;
  std::mutex mutex_;
  std::condition_variable freed_;
  double taken_ = 0;
  int inside_ = 0;
};

}  // namespace starfeed
