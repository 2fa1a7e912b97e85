#pragma once

#include "kernels/backend/opencl_module.h"

namespace starfeed::opencl {

Listing list_devices();

}  // namespace starfeed::opencl
