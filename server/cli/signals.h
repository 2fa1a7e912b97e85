// What the daemon's main thread sleeps on.
#pragma once

#include <chrono>

#include "server/common/file_descriptor.h"

namespace starfeed {

// There is one at most.
class Signals {
 public:
  // kStop is SIGINT, or the end of a watched stdin.
  enum class Kind { kNothing, kLoaded, kTerminate, kStop };

  // Throws RunError.
  explicit Signals(bool watch_stdin);

  // A driver's compiler may install handlers of its own, so this is repeated after loading.
  static void watch_signals();

  void report_loaded();
  Kind wait(std::chrono::milliseconds timeout = std::chrono::milliseconds(-1));

 private:
  FileDescriptor loaded_;
  bool watch_stdin_;
};

}  // namespace starfeed
