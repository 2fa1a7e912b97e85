// The Khronos C++ bindings, held to OpenCL 1.2.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <string>

namespace starfeed::opencl {

// "clCreateBuffer failed with error -4: the device is out of memory"
inline std::string describe(const cl::Error& error) {
  std::string text =
      std::string(error.what()) + " failed with error " + std::to_string(error.err());
  switch (error.err()) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
      return text + ": the device is out of memory";
    case CL_OUT_OF_RESOURCES:
      return text + ": the device is out of memory, or was lost";
    case CL_OUT_OF_HOST_MEMORY:
      return text + ": the host is out of memory";
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_DEVICE:
      return text + ": the device is gone, or another process has it in exclusive mode";
    default:
      return text;
  }
}

}  // namespace starfeed::opencl
