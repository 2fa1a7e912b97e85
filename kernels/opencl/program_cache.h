// Compiles the kernels, or takes them from the disk.
#pragma once

#include "kernels/backend/opencl_module.h"
#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// A stale or damaged file is replaced, and a folder that cannot be written causes a warning.
cl::Program load_program(const cl::Context& context, const cl::Device& device,
                         const Options& options);

}  // namespace starfeed::opencl
