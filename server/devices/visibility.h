// Which GPUs the *_VISIBLE_DEVICES variables and Intel's leave to this process. A scheduler's
// allocation is stated in them, so a hidden GPU is never used, whether or not OpenCL shows it.
#pragma once

#include "server/devices/device.h"
#include "server/devices/discovery.h"
namespace starfeed {

// Sets each device's `visible_as` and `selector`. Where CUDA itself was asked, its answer stands.
void settle_visibility(const DriverReport& findings, Inventory& inventory);

}  // namespace starfeed
