// The costly part of `cellpose`, `hover` and `unet`. Each gives a few floats for every pixel, which
// the target's packer takes from there.
#pragma once

#include "kernels/opencl/device_target.h"

namespace starfeed::opencl {

std::shared_ptr<const DeviceTarget> make_device_cellpose(const Target& target, Launch& empty);
std::shared_ptr<const DeviceTarget> make_device_hover(const Target& target, Launch& empty);
std::shared_ptr<const DeviceTarget> make_device_unet(const Target& target, Launch& empty);

}  // namespace starfeed::opencl
