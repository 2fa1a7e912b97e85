// Holds a back end against the CPU's.
#pragma once

#include <functional>
#include <string>

#include "server/devices/data_device.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

struct Deviation {
  double image = 0;  // In units of the patch's largest value, or of 1 if that is more.
  double prob = 0;   // Or any other float of a target.
};

// Makes a batch without steps, a sample with the geometric ones, and a sample for each intensity
// step, on `backend` and on the CPU. A step is checked alone because some magnify the rounding of
// those before them. Throws a DeviceError if they differ by more than docs/opencl.md allows.
Deviation check_recipe(const Dataset& data, const Recipe& recipe, Backend& backend,
                       ThreadPool& pool);

// Checks whole recipes, on small generated cases that reach every path of the kernels.
void run_conformance_suite(const DataDevice& device, ThreadPool& pool,
                           const std::function<void(std::string_view, const Deviation&)>& passed);

}  // namespace starfeed
