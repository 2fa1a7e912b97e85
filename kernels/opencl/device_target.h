// A target's OpenCL kernels, which follow the rendering within a launch.
#pragma once

#include <map>

#include "kernels/opencl/buffers.h"
#include "kernels/opencl/device_plan.h"
#include "kernels/targets/target.h"

namespace starfeed::opencl {

struct Commands;
class DeviceStream;
class Launch;

// Thread-safe. It refers to nothing else, so a hung driver may keep it for ever.
class DeviceTarget {
 public:
  virtual ~DeviceTarget() = default;

  // Adds what one more sample needs.
  virtual void add_sizes(const DevicePlan& sample, BufferSizes& sizes) const = 0;
  // A target that needs cut marks takes them off kLabels.
  virtual void enqueue(Commands& commands) const = 0;
  // Results come in two rounds, since only the first tells how much foreground there is to fetch.
  virtual void fetch_counts(const Launch& launch, DeviceStream& stream) const = 0;
  virtual void fetch_values(const Launch& launch, DeviceStream& stream) const = 0;
  // Throws DeviceFailure, as both rounds may, for results that cannot be right.
  virtual PackedTarget collect(const Launch& launch, const DeviceStream& stream,
                               size_t sample) const = 0;
};

// By the target's name. Each takes its buffers and its tables' place from a launch without samples.
using DeviceTargetMakers =
    std::map<std::string_view, std::shared_ptr<const DeviceTarget> (*)(const Target&, Launch&)>;

}  // namespace starfeed::opencl
