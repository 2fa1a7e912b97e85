// Measures one recipe on one device.
#pragma once

#include "server/devices/data_device.h"
#include "server/self_test/conformance.h"

namespace starfeed {

struct Measurement {
  double warm_up_seconds = 0;  // Opening the device, compiling, checking, and the first batch.
  Deviation deviation;         // From the CPU's results.
  // Seconds per patch, one batch at a time: of one thread on the CPU, or by the device's clock.
  StageTimes stages{};
  double expansion = 0;  // Of one thread, to write the dense arrays.
  // With all threads, transfers and the dense arrays.
  double patches_per_second = 0;
};

// The stages and the rate take about `seconds` each. Throws DeviceError and DeviceFailure.
Measurement measure(const DataDevice& device, const Dataset& data, const Recipe& recipe,
                    ThreadPool& pool, double seconds);

}  // namespace starfeed
