// Shares the pool among clients by the time that their batches take, so that neither a deep
// prefetch nor a large batch gains a client more than its share (start-time fair queueing).
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/base/mutex.h"

namespace starfeed {

// Thread-safe.
class FairQueue {
 public:
  // Returns the seconds that it took, and must not throw.
  using Task = std::function<double()>;

  // One client's tasks, which start in their order.
  class Client {
    friend class FairQueue;
    std::deque<Task> tasks_;
    double charged_ = 0;
    double last_cost_ = 1e-3;
  };

  enum class Place { kFront, kBack };

  // Drops the tasks that have not started, as they may own their client.
  ~FairQueue();

  // Each push must be followed by one run_next(), on any thread.
  void push(const std::shared_ptr<Client>& client, Task task, Place place = Place::kBack);
  void run_next();

  size_t waiting() const;

 private:
  mutable Mutex mutex_;
  std::vector<std::shared_ptr<Client>> busy_ ABSL_GUARDED_BY(mutex_);
  double clock_ ABSL_GUARDED_BY(mutex_) = 0;  // What the latest task's client had been charged.
  size_t waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace starfeed
