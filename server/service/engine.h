// What all streams share: the config, the threads, the device and, once it is loaded, the data.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/backend.h"
#include "kernels/thread_pool.h"
#include "server/devices/data_device.h"
#include "server/pipeline/dataset.h"
#include "server/service/shared_slots.h"

namespace starfeed {

// Thread-safe.
class Engine {
 public:
  Engine(Config config, DataDevice device);

  // Opens the device, loads the data and tries the config's recipe on them. Call it once, on a
  // thread of the pool. Throws Error.
  void load();

  // Null until load() has returned.
  const Dataset* data() const { return ready_ ? &data_ : nullptr; }
  std::string activity() const;

  const Config& config() const { return config_; }
  ThreadPool& pool() { return pool_; }
  const DataDevice& device() const { return device_; }
  // One line that tells it apart from the training device.
  std::string describe_device() const;
  // Precondition: load() has returned.
  Backend& backend() { return *backend_; }
  std::optional<std::string> device_failure() const;
  // Starts on first use. Throws RunError.
  TicketCounter& tickets();

 private:
  void report(const std::string& activity);

  const Config config_;
  const DataDevice device_;
  Dataset data_;
  std::atomic<bool> ready_ = false;

  mutable std::mutex mutex_;
  std::string activity_ = "starting";
  std::unique_ptr<TicketCounter> tickets_;

  std::unique_ptr<Backend> backend_;
  ThreadPool pool_;  // Last, so that its tasks end before what they use.
};

}  // namespace starfeed
