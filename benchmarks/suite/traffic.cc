// Preloaded between the daemon and a driver. The file that OPENCL_LOG names gets a line for each
// launch, and one with the size of each download.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include <cstdlib>
#include <fstream>

namespace {

const cl_icd_dispatch& driver_of(const void* object) {
  return **static_cast<const cl_icd_dispatch* const*>(object);
}

std::ofstream log_file() { return std::ofstream(std::getenv("OPENCL_LOG"), std::ios::app); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                         const size_t* offset, const size_t* range,
                                         const size_t* group, cl_uint waits, const cl_event* after,
                                         cl_event* event) {
  log_file() << "launch\n";
  return driver_of(queue).clEnqueueNDRangeKernel(queue, kernel, axes, offset, range, group, waits,
                                                 after, event);
}

extern "C" cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                      size_t offset, size_t size, void* to, cl_uint waits,
                                      const cl_event* after, cl_event* event) {
  log_file() << size << '\n';
  return driver_of(queue).clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, waits,
                                              after, event);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
