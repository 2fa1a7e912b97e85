// Scratch objects that are used again with their capacity, so that the steady state allocates no
// large block. The pool holds as many as were ever in use at once.
#pragma once

#include <memory>
#include <vector>

#include "kernels/base/mutex.h"

namespace starfeed {

// Thread-safe. An object may outlive its pool.
template <class T>
class ObjectPool {
 public:
  std::shared_ptr<T> acquire() const {
    std::unique_ptr<T> object = free_->pop();
    return {object ? object.release() : new T(), [free = free_](T* used) { free->push(used); }};
  }

 private:
  class FreeList {
   public:
    void push(T* object) {
      const MutexLock lock(mutex_);
      objects_.emplace_back(object);
    }
    std::unique_ptr<T> pop() {
      const MutexLock lock(mutex_);
      if (objects_.empty()) return nullptr;
      std::unique_ptr<T> object = std::move(objects_.back());
      objects_.pop_back();
      return object;
    }

   private:
    Mutex mutex_;
    std::vector<std::unique_ptr<T>> objects_ ABSL_GUARDED_BY(mutex_);
  };

  std::shared_ptr<FreeList> free_ = std::make_shared<FreeList>();
};

}  // namespace starfeed
