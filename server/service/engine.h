// What all streams share: the config, the threads, the device and, once it is loaded, the data.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "kernels/backend/backend.h"
#include "kernels/base/mutex.h"
#include "kernels/base/thread_pool.h"
#include "server/common/process_identity.h"
#include "server/config/config.h"
#include "server/dataset/dataset.h"
#include "server/devices/data_device.h"
#include "server/service/admission.h"
#include "server/service/counters.h"
#include "server/service/fair_queue.h"
#include "server/service/shared_slots.h"
#include "starfeed/v1/starfeed.pb.h"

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
  Backend& backend() const { return *backend_; }
  v1::TargetStatus status_of(const Target& target) const;
  std::optional<std::string> device_failure() const;
  // Starts on first use. Throws RunError.
  DescriptorServer& descriptor_server();
  // Without the streams.
  v1::GetStatusResponse status() const;
  std::chrono::duration<double> uptime() const { return std::chrono::steady_clock::now() - born_; }

  void start_draining() { draining_ = true; }
  bool is_draining() const { return draining_; }

  // `wanted` is a prefetch, or 0 for the usual one. Throws ConfigError and BusyError.
  MemoryBudget::Grant admit(const Recipe& recipe, StreamOptions shape, uint32_t wanted);
  double granted_bytes() const { return budget_.granted(); }

  void submit(const std::shared_ptr<FairQueue::Client>& client, FairQueue::Task task,
              FairQueue::Place place);
  size_t queued() const { return queue_.waiting(); }

  Counters& counters() const { return counters_; }

 private:
  void report(const std::string& activity);

  const Config config_;
  const DataDevice device_;
  const std::string instance_ = random_id();
  const std::chrono::steady_clock::time_point born_ = std::chrono::steady_clock::now();
  Dataset data_;
  Targets targets_;  // Of the config's recipe.
  v1::DataSummary data_summary_;
  std::string recipe_fingerprint_;
  double stream_memory_ = 0;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> draining_ = false;
  mutable Counters counters_;
  MemoryBudget budget_;

  mutable Mutex mutex_;
  std::string activity_ ABSL_GUARDED_BY(mutex_) = "starting";
  std::unique_ptr<DescriptorServer> descriptor_server_ ABSL_GUARDED_BY(mutex_);

  std::unique_ptr<Backend> backend_;
  // Last, so that their tasks end before what they use.
  FairQueue queue_;
  ThreadPool pool_;
};

}  // namespace starfeed
