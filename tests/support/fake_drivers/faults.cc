// Preloaded between the daemon and a real driver. FAULTS names a folder. A word in its file `fault`
// makes the device misbehave from then on, and `report` tells what the daemon has asked of it.
#include <CL/cl_icd.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <string>

namespace {

const cl_icd_dispatch& driver_of(const void* object) {
  return **static_cast<const cl_icd_dispatch* const*>(object);
}

std::string path(const char* name) { return std::string(std::getenv("FAULTS")) + "/" + name; }

bool fault_is(std::string_view name) {
  std::string word;
  std::ifstream(path("fault")) >> word;
  return word == name;
}

struct Tally {
  size_t bytes, peak_bytes, buffers, launches, uploaded, downloaded, compilations, transfers;
};

void tally(const std::function<void(Tally&)>& change) {
  static std::mutex mutex;
  static Tally all{};
  const std::lock_guard lock(mutex);
  change(all);
  all.peak_bytes = std::max(all.peak_bytes, all.bytes);
  std::ofstream(path("draft")) << all.peak_bytes << ' ' << all.buffers << ' ' << all.launches << ' '
                               << all.uploaded << ' ' << all.downloaded << ' ' << all.compilations
                               << ' ' << all.transfers;
  std::filesystem::rename(path("draft"), path("report"));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  const cl_icd_dispatch& driver = driver_of(context);
  cl_mem buffer = driver.clCreateBuffer(context, flags, size, host, error);
  tally([&](Tally& all) {
    all.bytes += size;
    ++all.buffers;
  });
  const auto forget = [](cl_mem /*buffer*/, void* bytes) {
    tally([&](Tally& all) { all.bytes -= *static_cast<size_t*>(bytes); });
    delete static_cast<size_t*>(bytes);
  };
  driver.clSetMemObjectDestructorCallback(buffer, forget, new size_t(size));
  return buffer;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings,
                                     const size_t* lengths, cl_int* error) {
  tally([](Tally& all) { ++all.compilations; });
  return driver_of(context).clCreateProgramWithSource(context, count, strings, lengths, error);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* range, const size_t* group,
                              cl_uint waits, const cl_event* wait_for, cl_event* event) {
  if (fault_is("memory")) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  while (fault_is("blocked")) sleep(1);
  tally([](Tally& all) { ++all.launches; });
  return driver_of(queue).clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, range, group,
                                                 waits, wait_for, event);
}

cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t room, void* to, size_t* size) {
  const cl_int result = driver_of(event).clGetEventInfo(event, what, room, to, size);
  if (what != CL_EVENT_COMMAND_EXECUTION_STATUS) return result;
  if (fault_is("lost")) *static_cast<cl_int*>(to) = CL_OUT_OF_RESOURCES;
  if (fault_is("endless")) *static_cast<cl_int*>(to) = CL_RUNNING;
  return result;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void* from, cl_uint waits, const cl_event* wait_for,
                            cl_event* event) {
  tally([&](Tally& all) {
    all.uploaded += size;
    ++all.transfers;
  });
  return driver_of(queue).clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, from, waits,
                                               wait_for, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void* to, cl_uint waits, const cl_event* wait_for,
                           cl_event* event) {
  tally([&](Tally& all) {
    all.downloaded += size;
    ++all.transfers;
  });
  const bool garbled = fault_is("garbled");
  const cl_int result = driver_of(queue).clEnqueueReadBuffer(
      queue, buffer, garbled ? CL_TRUE : blocking, offset, size, to, waits, wait_for, event);
  if (garbled) std::memset(to, 0, size);
  return result;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
