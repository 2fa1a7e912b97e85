// What Module asks for.
#pragma once

#include "kernels/backend/opencl_module.h"
#include "kernels/opencl/device_target.h"

namespace starfeed::opencl {

Listing list_devices();  // In discovery.cc.

std::unique_ptr<Backend> make_backend(const DeviceInfo& info, const Options& options,
                                      ThreadPool& pool, DeviceTargetMakers makers);

}  // namespace starfeed::opencl
