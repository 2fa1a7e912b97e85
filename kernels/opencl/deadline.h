// Any call into a driver may never return, and none can be interrupted. So they are made on a
// thread of their own, which can be left behind.
#pragma once

#include <chrono>
#include <cmath>
#include <future>
#include <string>
#include <thread>
#include <utility>

#include "kernels/device_failure.h"
#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// Returns what `work` does, which must own all that it uses. Throws DeviceFailure for an OpenCL
// error, or when the time is up.
template <class Work>
auto within(std::chrono::duration<double> limit, Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread thread(std::move(task));
  if (result.wait_for(limit) == std::future_status::timeout) {
    thread.detach();
    throw DeviceFailure("the driver has not answered for " +
                        std::to_string(std::llround(limit.count())) + " s");
  }
  thread.join();
  try {
    return result.get();
  } catch (const cl::Error& error) {
    throw DeviceFailure(describe(error));
  }
}

}  // namespace starfeed::opencl
