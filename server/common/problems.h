// Where a search for faults puts what it finds: `starfeed check` wants all, and others the first.
#pragma once

#include <vector>

#include "kernels/base/mutex.h"
#include "server/common/errors.h"

namespace starfeed {

// Thread-safe.
class Problems {
 public:
  enum class Mode { kThrow, kCollect };

  explicit Problems(Mode mode = Mode::kThrow) : mode_(mode) {}

  // Returns whether `work` got through. Errors of kind kOther are never collected.
  template <class Work>
  bool attempt(const Work& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (mode_ == Mode::kThrow || error.kind() == ErrorKind::kOther) throw;
      const MutexLock lock(mutex_);
      found_.push_back(error);
      return false;
    }
  }

  template <ErrorKind kKind>
  void report(const ErrorOfKind<kKind>& error) {
    attempt([&] { throw ErrorOfKind<kKind>(error); });
  }

  // Once the search is over.
  const std::vector<Error>& found() const ABSL_NO_THREAD_SAFETY_ANALYSIS { return found_; }

 private:
  Mode mode_;
  Mutex mutex_;
  std::vector<Error> found_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed
