// A target's OpenCL kernels, which follow the rendering within a launch.
#pragma once

#include <map>

#include "kernels/opencl/buffers.h"
#include "kernels/opencl/device_plan.h"
#include "kernels/targets/target.h"

namespace starfeed::opencl {

struct Commands;
class Launch;

// Thread-safe. It refers to nothing else, so a hung driver may keep it for ever.
class DeviceTarget {
 public:
  virtual ~DeviceTarget() = default;

  // Of its part of kResults, for each sample. Multiples of 4.
  struct ResultBytes {
    size_t least;  // These come first, and tell how much is used.
    size_t most;
  };
  virtual ResultBytes result_bytes() const = 0;
  // Adds what one more sample needs of its own buffers.
  virtual void add_sizes(const DevicePlan& sample, BufferSizes& sizes) const = 0;
  // Its part starts at that byte. A target that needs marks takes them off kLabels.
  virtual void enqueue(Commands& commands, size_t results_at) const = 0;
  // Both take its part, and throw DeviceFailure for results that cannot be right.
  virtual size_t used_bytes(const Launch& launch, Section results) const = 0;
  virtual PackedTarget collect(const Launch& launch, Section results, size_t sample) const = 0;
};

struct DeviceTargetMaker {
  // It takes its buffers and its tables' place from a launch without samples.
  std::shared_ptr<const DeviceTarget> (*make)(const Target&, Launch&);
  bool needs_doubles = false;  // Beside a device without them, the CPU makes the same bytes.
};

using DeviceTargetMakers = std::map<std::string_view, DeviceTargetMaker>;  // By the target's name.

}  // namespace starfeed::opencl
