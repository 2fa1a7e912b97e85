#pragma once

#include "kernels/opencl/module.h"

namespace starfeed::opencl {

Listing list_devices();

}  // namespace starfeed::opencl
