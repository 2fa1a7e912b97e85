// Holds a back end against the CPU's.
#pragma once

#include <functional>
#include <string>

#include "server/devices/data_device.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

// Labels, foreground and step counts must be equal. These may differ, as a device's division, root,
// logarithm and sine need not round as the CPU's do.
inline constexpr double kProbTolerance = 1e-6;
inline constexpr double kImageTolerance = 1e-5;  // Of the patch's largest value, or of 1 if more.

struct Deviation {
  double image = 0;
  double prob = 0;
};

// Makes the first batches on `backend` and on the CPU. Throws a DeviceError if they differ by more
// than is allowed.
Deviation check_against_cpu(const Dataset& data, const Recipe& recipe, Backend& backend,
                            ThreadPool& pool, uint64_t batches);

// The same on small generated cases that reach every path of the kernels.
void run_conformance_suite(const DataDevice& device, ThreadPool& pool,
                           const std::function<void(std::string_view, const Deviation&)>& passed);

}  // namespace starfeed
