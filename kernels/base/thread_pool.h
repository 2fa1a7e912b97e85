// The one pool that does all computing. Its idle threads sleep at once and never spin, because
// they share their cores with the training process.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "kernels/base/mutex.h"

namespace starfeed {

// Thread-safe.
class ThreadPool {
 public:
  using RangeBody = std::function<void(int64_t begin, int64_t end)>;

  explicit ThreadPool(int threads);
  // Waits for running tasks and drops those that have not started.
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()); }

  // Tasks start in the order of submission, and must not throw.
  void submit(std::function<void()> task);

  // Calls `body` on ranges of at most `grain` that cover [0, count). The caller does the work, and
  // threads that have no task join in, up to size() in all: a busy pool loses nothing to splitting,
  // and an idle one shares a single large job. May be nested. Rethrows the exception of the
  // earliest range, and throws Cancelled between ranges once the caller's work is.
  void parallel_for(int64_t count, int64_t grain, const RangeBody& body);

 private:
  struct Loop;

  void work();
  void stop();

  Mutex mutex_;
  std::condition_variable work_available_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<Loop*> loops_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> workers_;
};

}  // namespace starfeed
