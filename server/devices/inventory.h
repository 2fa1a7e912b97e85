// Makes the list of devices. CUDA, NVML and OpenCL each number them differently, and one GPU
// can be on two OpenCL platforms, so they are matched by UUID or PCI address. All of this is pure.
#pragma once

#include "server/devices/device.h"
#include "server/devices/discovery.h"

namespace starfeed {

Inventory make_inventory(const DriverReport& findings);

}  // namespace starfeed
