// The device that makes batches: chosen, but not yet opened.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/backend/backend.h"
#include "server/devices/policy.h"

namespace starfeed {

class DataDevice {
 public:
  // With `cpu` this touches no driver; otherwise it has the precondition of discover().
  // Throws DeviceError.
  explicit DataDevice(const DeviceConfig& config);
  DataDevice(DeviceConfig config, Inventory inventory);

  bool is_opencl() const { return index_.has_value(); }
  bool is_gpu() const { return is_opencl() && device().is_gpu(); }

  // As data_gen_device would name it: "cpu" or "opencl:1".
  std::string name() const;
  // "cpu (AVX2, 8 threads)" or "opencl:1 (NVIDIA L4, GPU-...)"
  std::string description(int threads) const;

  // May compile for a while. The pool must outlive the back end. Throws DeviceFailure.
  std::unique_ptr<Backend> open(ThreadPool& pool) const;

  // See conflict_with_client.
  std::optional<std::string> conflict(std::span<const std::string> client_ids) const;

 private:
  const Device& device() const { return inventory_.devices[*index_]; }

  DeviceConfig config_;
  Inventory inventory_;
  std::optional<int> index_;
};

}  // namespace starfeed
