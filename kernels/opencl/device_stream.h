// What one launch has to itself. While one stream's results cross the bus, the device computes the
// other's.
#pragma once

#include <array>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/base/buffer.h"
#include "kernels/opencl/launch.h"

namespace starfeed::opencl {

struct DownloadedSample {
  Buffer<float> image;
  Buffer<int32_t> labels;
  std::vector<PackedTarget> targets;
};

// It sleeps: NVIDIA's blocking waits spin a core that the trainer needs. Throws cl::Error.
void await(const cl::Event& event);

// Throws DeviceFailure, since the host looks ids and classes up by them.
void check_labels(std::span<const int32_t> labels, const SourceView& source);

template <class T>
void copy_to(std::span<const T> from, Buffer<T>& to) {
  to.resize(from.size());
  std::copy(from.begin(), from.end(), to.begin());
}

// Not thread-safe.
class DeviceStream {
 public:
  DeviceStream(const cl::Context& context, const cl::Device& device)
      : transfers_(context, device, CL_QUEUE_PROFILING_ENABLE) {}

  // Waits for `computed`, and fetches the launch's samples.
  void download(const Launch& launch, const cl::Event& computed,
                std::vector<DownloadedSample>& out);

  // The events of the launch, for a stage's time and for its errors.
  std::vector<cl::Event>& events(Stage stage) { return events_[static_cast<size_t>(stage)]; }
  // Checks and forgets them, and returns the device's time for each stage.
  StageTimes settle_events();

  const cl::CommandQueue& queue() const { return transfers_; }
  BufferSet& buffers() { return buffers_; }

 private:
  // Brings those bytes of kResults to the same place of its staging.
  void fetch(size_t begin, size_t end, const cl::Event& computed);
  Section fetch_results(const Launch& launch, const cl::Event& computed);

  cl::CommandQueue transfers_;
  BufferSet buffers_{transfers_};
  std::array<std::vector<cl::Event>, kStageCount> events_;
};

}  // namespace starfeed::opencl
