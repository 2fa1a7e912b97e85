// StarDist's target on an OpenCL device.
#pragma once

#include "kernels/opencl/device_target.h"
#include "kernels/targets/stardist/stardist_target.h"

namespace starfeed::opencl {

std::shared_ptr<const DeviceTarget> make_device_stardist(const Target& target, Launch& empty);

}  // namespace starfeed::opencl
