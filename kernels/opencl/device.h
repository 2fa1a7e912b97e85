// A context with its kernels and resident data. All kernels go through one in-order queue.
#pragma once

#include <map>
#include <string>

#include "kernels/backend/opencl_module.h"
#include "kernels/base/mutex.h"
#include "kernels/opencl/device_stream.h"
#include "kernels/opencl/fourier.h"
#include "kernels/opencl/matrix_products.h"

namespace starfeed::opencl {

// Thread-safe, with one thread to a stream. Throws cl::Error and DeviceFailure, and is of no use
// after.
class Device {
 public:
  static constexpr size_t kStreams = 2;

  Device(const DeviceInfo& info, const Options& options);

  bool has_doubles() const { return has_doubles_; }
  size_t launch_bytes() const { return stream_bytes_; }
  // Whether one launch can have these buffers, and the cache its tiles.
  bool can_hold(const BufferSizes& sizes, bool is_one_patch) const;
  // The memory limit under which it could, if no single buffer is too large for the device.
  static size_t memory_for(const BufferSizes& sizes);
  size_t largest_buffer() const { return largest_buffer_; }

  // The libraries compile what a launch needs of them, which can take minutes, before it runs.
  bool is_prepared(const Launch& launch) const;
  void prepare(const Launch& launch, size_t stream);

  StageTimes run(const Launch& launch, size_t stream, std::vector<DownloadedSample>& out);

 private:
  void fit(BufferSet& buffers, const Launch& launch) const;

  cl::Context context_;
  cl::Device device_;
  bool has_doubles_;
  size_t largest_buffer_;
  size_t stream_bytes_;
  size_t one_patch_bytes_;
  std::array<DeviceStream, kStreams> streams_;
  Fourier fourier_;
  MatrixProducts products_;

  Mutex mutex_;  // For the rest: a kernel's arguments are not thread-safe.
  cl::CommandQueue queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, cl::Kernel> kernels_ ABSL_GUARDED_BY(mutex_);
  TileCache tiles_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed::opencl
