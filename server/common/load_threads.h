// Lets a pool's idle threads help to load one large file. The pool goes with the thread, as its
// memory resource does, so a reader needs no argument for it.
#pragma once

#include <utility>

#include "kernels/base/buffer.h"
#include "kernels/base/thread_pool.h"

namespace starfeed {

class LoadThreads {
 public:
  // Less is not worth sharing out.
  static constexpr int64_t kValuesPerTask = 1 << 20;

  explicit LoadThreads(ThreadPool* pool, std::pmr::memory_resource* resource = bulk_resource)
      : pool_before_(std::exchange(pool_, pool)),
        resource_before_(std::exchange(bulk_resource, resource)) {}
  LoadThreads(const LoadThreads&) = delete;
  LoadThreads& operator=(const LoadThreads&) = delete;
  ~LoadThreads() {
    pool_ = pool_before_;
    bulk_resource = resource_before_;
  }

  // As ThreadPool::parallel_for. Where none lives, it does the ranges in turn.
  static void share(int64_t count, int64_t grain, const ThreadPool::RangeBody& body) {
    if (pool_ == nullptr) {
      for (int64_t i = 0; i < count; i += grain) body(i, std::min(i + grain, count));
      return;
    }
    pool_->parallel_for(count, grain,
                        [&, pool = pool_, resource = bulk_resource](int64_t begin, int64_t end) {
                          const LoadThreads same(pool, resource);
                          body(begin, end);
                        });
  }

  // If both throw, the first's exception wins.
  static void side_by_side(const std::function<void()>& first,
                           const std::function<void()>& second) {
    share(2, 1, [&](int64_t i, int64_t /*end*/) { i == 0 ? first() : second(); });
  }

 private:
  static inline thread_local ThreadPool* pool_ = nullptr;
  ThreadPool* pool_before_;
  std::pmr::memory_resource* resource_before_;
};

}  // namespace starfeed
