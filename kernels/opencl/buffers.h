// Memory that is kept from launch to launch.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>

#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// Page-locked host memory, which a GPU copies to and from while it computes. Drivers give it for a
// buffer that is made with CL_MEM_ALLOC_HOST_PTR and stays mapped.
class PinnedMemory {
 public:
  explicit PinnedMemory(cl::CommandQueue queue) : queue_(std::move(queue)) {}
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory() { release(); }

  // What it held is lost. No transfer may be under way.
  std::byte* reserve(size_t bytes) {
    if (bytes <= size_) return data_;
    release();
    const size_t size = bytes + bytes / 4;
    buffer_ = cl::Buffer(queue_.getInfo<CL_QUEUE_CONTEXT>(), CL_MEM_ALLOC_HOST_PTR, size);
    data_ = static_cast<std::byte*>(
        queue_.enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size));
    size_ = size;
    return data_;
  }

 private:
  void release() {
    if (size_ == 0) return;
    clEnqueueUnmapMemObject(queue_(), buffer_(), data_, 0, nullptr, nullptr);
    clFinish(queue_());
    size_ = 0;
  }

  cl::CommandQueue queue_;
  cl::Buffer buffer_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// The device buffers of one launch. The kernels' comments give their layouts.
enum BufferName {
  kTables,
  kUploads,
  kImages,
  kLabels,
  kMarks,
  kRanks,
  kCells,
  kCounts,
  kLowSteps,
  kHighSteps,
  kSquares,
  kRelaxed,
  kMaxima,
  kProb,
  kBufferCount
};

using BufferSizes = std::array<size_t, kBufferCount>;

inline size_t total(const BufferSizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), size_t{0});
}

class BufferSet {
 public:
  const cl::Buffer& operator[](BufferName name) const { return buffers_[name]; }

  // Grows to fit, and shrinks only to stay within the limit, so that streams with different recipes
  // settle on one set. Preconditions: total(needed) <= limit, and no command uses the buffers.
  void fit(const cl::Context& context, const BufferSizes& needed, size_t limit) {
    BufferSizes sizes{};
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = std::max(sizes_[i], needed[i]);
    if (total(sizes) > limit) sizes = needed;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] != sizes_[i]) buffers_[i] = cl::Buffer();
    }
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] != sizes_[i]) buffers_[i] = cl::Buffer(context, CL_MEM_READ_WRITE, sizes[i]);
    }
    sizes_ = sizes;
  }

 private:
  std::array<cl::Buffer, kBufferCount> buffers_;
  BufferSizes sizes_{};
};

}  // namespace starfeed::opencl
