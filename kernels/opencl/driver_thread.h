// Any call into a driver may never return, and none can be interrupted. So they are made on a
// thread of their own, which can be left behind.
#pragma once

#include <chrono>
#include <cmath>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "kernels/base/failures.h"
#include "kernels/base/thread_pool.h"
#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// For one caller at a time.
class DriverThread {
 public:
  // Returns what `work` does, which must own all that it uses. Throws DeviceFailure for an OpenCL
  // error, or when the time is up; after that, this must not be called again.
  template <class Work>
  auto within(std::chrono::duration<double> limit, Work work) {
    const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    thread_->submit([task] { (*task)(); });
    if (result.wait_for(limit) == std::future_status::timeout) {
      [[maybe_unused]] const ThreadPool* left_behind = thread_.release();
      throw DeviceFailure("the driver has not answered for " +
                          std::to_string(std::llround(limit.count())) + " s");
    }
    try {
      return result.get();
    } catch (const cl::Error& error) {
      throw DeviceFailure(describe(error));
    }
  }

 private:
  std::unique_ptr<ThreadPool> thread_ = std::make_unique<ThreadPool>(1);
};

}  // namespace starfeed::opencl
