// What one launch has to itself. While one lane's results cross the bus, the device computes the
// other's.
#pragma once

#include <array>
#include <vector>

#include "kernels/backend.h"
#include "kernels/opencl/launch.h"

namespace starfeed::opencl {

// Not thread-safe.
class Lane {
 public:
  Lane(const cl::Context& context, const cl::Device& device);

  // Waits for `computed`, and fetches the launch's samples.
  void download(const Launch& launch, const cl::Event& computed, std::vector<SampleBuffers>& out);

  // The events of the launch, for a stage's time and for its errors.
  std::vector<cl::Event>& events(Stage stage) { return events_[static_cast<size_t>(stage)]; }
  // Checks and forgets them, and returns the device's time for each stage.
  StageTimes settle_events();

  const cl::CommandQueue& queue() const { return transfers_; }
  BufferSet& buffers() { return buffers_; }

 private:
  template <class T>
  std::span<const T> fetch(BufferName name, size_t first, size_t count);
  void await_downloads();

  cl::CommandQueue transfers_;
  BufferSet buffers_{transfers_};
  std::array<std::vector<cl::Event>, kStageCount> events_;
};

}  // namespace starfeed::opencl
