// What all streams share: the config, the threads, the device and, once it is loaded, the data.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/backend.h"
#include "kernels/thread_pool.h"
#include "server/data/dataset.h"
#include "server/service/shared_slots.h"

namespace starfeed {

// Thread-safe.
class Engine {
 public:
  explicit Engine(Config config);

  // Loads the data and checks the config's recipe against it. Call it once, on a thread of the
  // pool. Throws Error.
  void load();

  // Null until load() has returned.
  const Dataset* data() const { return ready_ ? &data_ : nullptr; }
  std::string activity() const;

  const Config& config() const { return config_; }
  ThreadPool& pool() { return pool_; }
  Backend& backend() { return *backend_; }
  // Starts on first use. Throws RunError.
  TicketCounter& tickets();

 private:
  void report_progress(size_t loaded, size_t total);

  const Config config_;
  Dataset data_;
  std::atomic<bool> ready_ = false;

  mutable std::mutex mutex_;
  std::string activity_ = "looking for files";
  std::chrono::steady_clock::time_point last_report_ = std::chrono::steady_clock::now();
  std::unique_ptr<TicketCounter> tickets_;

  std::unique_ptr<Backend> backend_;
  ThreadPool pool_;  // Last, so that its tasks end before what they use.
};

}  // namespace starfeed
