// Lends out scratch objects and takes them back with their capacity, so that the steady state
// allocates no large block. It holds as many as were ever in use at once.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace starfeed {

// Thread-safe. Must outlive its leases.
template <class T>
class Recycler {
 public:
  struct GiveBack {
    Recycler* owner = nullptr;
    void operator()(T* object) const {
      const std::lock_guard lock(owner->mutex_);
      owner->spare_.emplace_back(object);
    }
  };
  using Lease = std::unique_ptr<T, GiveBack>;

  Lease lease() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return Lease(new T(), GiveBack{this});
    Lease lease(spare_.back().release(), GiveBack{this});
    spare_.pop_back();
    return lease;
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> spare_;
};

}  // namespace starfeed
