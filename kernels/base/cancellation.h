// Ends work that nobody waits for any more. The flag goes with the thread, and the pool passes it
// on to those that join a loop, so a kernel needs no argument for it.
#pragma once

#include <atomic>
#include <stdexcept>
#include <utility>

namespace starfeed {

struct [[gnu::visibility("default")]] Cancelled
    : std::runtime_error{Cancelled() : std::runtime_error("the work was cancelled"){}};

// While it lives, this thread's work ends once the flag is set. A null flag never is.
class CancellationScope {
 public:
  using Flag = const std::atomic<bool>*;

  explicit CancellationScope(Flag flag) : before_(std::exchange(current_, flag)) {}
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope() { current_ = before_; }

  static Flag current() { return current_; }

 private:
  static inline thread_local Flag current_ = nullptr;
  Flag before_;
};

// Every range of a parallel loop starts with this. Call it in any other loop that may run long.
inline void throw_if_cancelled() {
  const CancellationScope::Flag flag = CancellationScope::current();
  if (flag != nullptr && flag->load(std::memory_order_relaxed)) throw Cancelled();
}

}  // namespace starfeed
